"""A triple's explanation, with the repairs that were proposed for it."""

from dataclasses import dataclass, field, replace

import pyarrow as pa

from aeke.evidence.kinds import DESCRIPTIONS
from aeke.evidence.text.excerpts import Excerpt, list_excerpts
from aeke.graph.dictionaries import encode_triples
from aeke.graph.lookups import lookup_rows
from aeke.graph.stored import StoredGraph
from aeke.scoring.explanations import explain_triples, get_terms
from aeke.scoring.loader import has_detector, load_scorer
from aeke.store.manifest import Manifest
from aeke.workflows.curation.new_facts import score_with_verdicts
from aeke.workflows.name_lookup import describe_nearest_names
from aeke.workflows.repairs import Repair, list_repairs

Triple = tuple[str, str, str]


@dataclass(frozen=True)
class Explanation:
    """Triples are in the user's own ids. `labels` has the display names of those that have one."""

    triple: Triple
    in_graph: bool
    confidence: float | None  # None if the graph lacks one of the names
    flagged: bool
    kind: str | None  # None for a trusted triple
    reasons: list[str]  # against it, by weight
    triples_for: list[Triple] = field(default_factory=list)
    triples_against: list[Triple] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    repairs: list[Repair] = field(default_factory=list)  # the likeliest first
    judged: str | None = None  # the verdict on the triple itself, not on its group
    diagnosis: str | None = None  # what `kind` means, as a sentence
    terms: dict[str, float] = field(default_factory=dict)  # their sum is the log odds of an error
    passages: list[Excerpt] = field(default_factory=list)  # lists of (text, "head"|"tail"|None)


def explain_triple(manifest: Manifest, head: str, relation: str, tail: str) -> Explanation:
    scores = score_with_verdicts(
        manifest, pa.table({"head": [head], "relation": [relation], "tail": [tail]})
    )
    [score] = scores.to_pylist()
    graph = StoredGraph(manifest)
    triple = (head, relation, tail)
    ids = encode_triples(graph, scores)
    rows = lookup_rows(graph, ids)
    result = Explanation(
        triple,
        bool(rows[0] >= 0),
        score["confidence"],
        score["flagged"],
        score["kind"],
        reasons=[*filter(None, [score["reason"]])],
        judged=score.get("judged"),
        diagnosis=DESCRIPTIONS.get(score["kind"]),
        terms=get_terms(score),
    )
    if (ids < 0).any():
        column = int((ids[0] < 0).argmax())
        dictionary = "relations" if column == 1 else "entities"
        result.reasons.append(describe_nearest_names(graph, dictionary, triple[column]))
        return result
    if result.in_graph and result.flagged:
        result.repairs.extend(list_repairs(manifest, graph.triple_ids[rows[0]]))
    if not has_detector(manifest):
        return result
    scorer = load_scorer(manifest)
    [explanation] = explain_triples(scorer, ids, rows, scores)
    names = scorer.context.names
    cited = explanation.supporting_rows, explanation.opposing_rows
    supporting, opposing = (graph.incidence.triples[indices].tolist() for indices in cited)
    return replace(
        result,
        reasons=explanation.list_reasons(),
        triples_for=[names.decode_triple(*cited_ids) for cited_ids in supporting],
        triples_against=[names.decode_triple(*cited_ids) for cited_ids in opposing],
        passages=list_excerpts(graph, rows)[0],
        labels=names.collect_labels([*ids.tolist(), *supporting, *opposing]),
    )
