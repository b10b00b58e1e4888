"""Match an ontology's terms to a graph's names by label, where their IRIs are not in the graph."""

import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.vocabulary import LABEL_RULE
from aeke.graph.stored import StoredGraph
from aeke.graph.words import get_display_names, strip_accents
from aeke.ontology.rules import RELATION, ROLES, TYPE
from aeke.store.schemas import TEXT

_DICTIONARIES = {RELATION: "relations", TYPE: "type_names"}


def separate_labels(rules: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Return the rules proper, and the rows in which `object` is a label of `subject`."""
    is_label = pc.field("rule") == LABEL_RULE
    return rules.filter(~is_label), rules.filter(is_label)


def rename_by_labels(rules: pa.Table, labels: pa.Table, graph: StoredGraph) -> pa.Table:
    """Return `rules` in the graph's names. A term that matches several has a rule for each."""
    for role, table in _DICTIONARIES.items() if len(labels) else ():
        entries = graph.load_table(table).filter(pc.field("present"))
        own = labels.filter(~pc.field("subject").isin(entries["name"].combine_chunks()))
        terms = pa.table(
            {"term": own["subject"], "key": _fold_names(own["object"].combine_chunks())}
        )
        names = pa.table({"name": entries["name"], "key": _fold_names(get_display_names(entries))})
        matches = terms.join(names.filter(pc.field("key") != ""), "key", join_type="inner")
        matches = matches.group_by(["term", "name"]).aggregate([])
        for index, column in enumerate(("subject", "object")):
            kinds = [kind for kind, roles in ROLES.items() if roles[index : index + 1] == (role,)]
            has_role = pc.field("rule").isin(kinds)
            joined = rules.filter(has_role).join(matches, column, "term")
            renamed = {column: pc.coalesce(joined["name"], joined[column])}
            changed = pa.table({n: renamed.get(n, joined[n]) for n in rules.column_names})
            rules = pa.concat_tables([rules.filter(~has_role), changed])
        rules = rules.sort_by([(name, "ascending") for name in ("rule", "subject", "object")])
    return rules


def _fold_names(names: pa.Array) -> pa.Array:
    """Normalise `names`, so that `Date of birth`, `date_of_birth` and `dateOfBirth` match."""
    folded = pc.utf8_lower(strip_accents(names))
    return pc.replace_substring_regex(folded, r"[^\pL\pN]", "").cast(TEXT)
