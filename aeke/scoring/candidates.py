"""Check new facts against a scored version, without training again."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.evidence.kinds import UNKNOWN_ENTITY, UNKNOWN_RELATION
from aeke.graph.dictionaries import encode_triples
from aeke.graph.lookups import lookup_rows, read_stored_scores
from aeke.graph.shards import iterate_batches
from aeke.graph.stored import StoredGraph
from aeke.store.manifest import Manifest
from aeke.store.schemas import SCORES, TRIPLE_COLUMNS

RESULTS = pa.schema(list(SCORES)[1:])
# From (n, 3) ids and their rows, or -1, to a table of scores.
type ScoreFunction = Callable[[np.ndarray, np.ndarray], pa.Table]


def score_candidates(
    manifest: Manifest,
    triples: pa.Table,
    score: ScoreFunction,
    uses_stored_scores: bool,
    extended: StoredGraph | None = None,
) -> pa.Table:
    """Return head, relation, tail and the score columns for each row of `triples`.

    `score` takes ids and rows in `extended`, the graph with `triples` added, or else in the graph
    of `manifest`. A row with an unknown name has a null confidence. With `uses_stored_scores`, a
    triple of the graph has its stored scores.
    """
    graph = StoredGraph(manifest)
    triples = triples.select(TRIPLE_COLUMNS)
    ids = stored_ids = encode_triples(graph, triples)
    rows = stored_rows = lookup_rows(graph, ids)
    if extended:
        ids = encode_triples(extended, triples)
        rows = lookup_rows(extended, ids)
    is_stored = (stored_rows >= 0) & uses_stored_scores
    is_unknown = (ids < 0).any(axis=1)
    unknown, stored, new = map(np.flatnonzero, (is_unknown, is_stored, ~is_unknown & ~is_stored))
    parts = [_describe_unknown(triples.take(unknown), ids[unknown])]
    if len(stored):
        parts.append(read_stored_scores(graph, stored_rows[stored]).drop_columns("triple"))
    parts += (score(ids[new[batch]], rows[new[batch]]) for batch in iterate_batches(len(new)))
    results = pa.concat_tables(parts, promote_options="permissive")
    results = results.take(np.argsort(np.concatenate([unknown, stored, new])))
    columns = {name: results[name] for name in results.column_names}
    # A new name may be a misspelling, so its row reports that unless it has a stronger reason.
    has_new_name = pa.array((stored_ids < 0).any(axis=1) & ~results["flagged"].to_numpy())
    notes = _describe_unknown(triples, stored_ids)
    columns |= {n: pc.if_else(has_new_name, notes[n], results[n]) for n in ("kind", "reason")}
    return pa.table({part: triples[part] for part in TRIPLE_COLUMNS} | columns)


def _describe_unknown(triples: pa.Table, ids: np.ndarray) -> pa.Table:
    column = np.argmax(ids < 0, axis=1)
    name = pc.choose(column, *(values.cast(pa.string()) for values in triples.columns))
    opening = np.where(column == 1, "The graph has no relation ", "The graph has no entity ")
    columns = {
        "confidence": pa.nulls(len(ids), pa.float64()),
        "flagged": np.zeros(len(ids), bool),
        "kind": np.where(column == 1, UNKNOWN_RELATION, UNKNOWN_ENTITY),
        "reason": pc.binary_join_element_wise(
            pa.array(opening, pa.string()), name.fill_null(""), ".", ""
        ),
    }
    return pa.table(columns, RESULTS)
