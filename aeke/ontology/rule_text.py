"""Format rules with the user's names."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.extensions import RULES
from aeke.ontology.rules import ROLES, Ontology
from aeke.store.schemas import TEXT


def concatenate_text(*pieces: str | pa.Array | pa.ChunkedArray) -> pa.Array:
    """Concatenate `pieces` elementwise. The result is null where any piece is."""
    text = pc.binary_join_element_wise(*pieces, "")
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def build_rule_table(ontology: Ontology) -> pa.Table:
    """Return the columns `rule`, `subject` and `object`, as names."""
    rules, names = ontology.rules, ontology.names
    all_names = pa.chunked_array(
        [chunk for role_names in names.values() for chunk in role_names.chunks], TEXT
    )
    role_offsets = dict(zip(names, np.cumsum([0, *map(len, names.values())]), strict=False))
    offsets = np.array(
        [[role_offsets[ROLES[kind][position]] for kind in RULES] for position in (0, -1)]
    )[:, rules.kind]
    return pa.table(
        {
            "rule": pa.array(RULES).take(rules.kind),
            "subject": all_names.take(offsets[0] + rules.subject),
            "object": all_names.take(pa.array(offsets[1] + rules.object, mask=rules.object < 0)),
        }
    )


def format_rules(ontology: Ontology) -> pa.Array:
    """Return texts such as "range(born_in, City)" and "mined functional(born_in)"."""
    table = build_rule_table(ontology)
    mined = pc.if_else(ontology.rules.mined, "mined ", "")
    object_text = concatenate_text(", ", table["object"]).fill_null("")
    return concatenate_text(mined, table["rule"], "(", table["subject"], object_text, ")")
