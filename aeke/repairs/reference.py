"""Put the reference's value first among the repairs of a triple that it contradicts."""

import numpy as np
import pyarrow as pa

from aeke.evidence.reference.index import Outcome
from aeke.evidence.reference.schema import INDEX_TABLE
from aeke.evidence.source import SourceContext
from aeke.graph.incidence import find_rows
from aeke.graph.segments import get_run_positions
from aeke.repairs.repairer import PROPOSAL_COUNT
from aeke.repairs.schema import REPAIRS
from aeke.store.schemas import TRIPLE_COLUMNS

MAX_VALUES_PER_ENTITY = 2  # in a role with more, another value is no replacement for this one


def prepend_reference_repairs(context: SourceContext, repairs: pa.Table) -> pa.Table:
    """A value is proposed if it is an entity of the graph, and the graph lacks that triple."""
    if not (graph := context.graph).manifest.get_files(INDEX_TABLE):
        return repairs
    index = context.reference_index
    ids = np.unique(repairs["triple"].to_numpy())
    suspects = graph.incidence.triples[graph.get_rows(pa.chunked_array([ids]))].astype(np.int64)
    comparison = index.compare_triples(suspects)
    positions = np.flatnonzero(comparison.outcome > Outcome.SILENT)
    sides = index.select_conflict_sides(suspects, comparison)[positions]
    values = index.implied.triples[comparison.conflict_row[positions, sides]].astype(np.int64)
    value_counts = index.values_per_entity[2 * values[:, 1] + sides]
    is_usable = index.is_linked[values[:, ::2]].all(axis=1) & (value_counts < MAX_VALUES_PER_ENTITY)
    is_usable[is_usable] = find_rows(graph.incidence, values[is_usable]) < 0
    # The probability is 1 / the number of values that the role has, typically or for this entity.
    probability = 1 / np.maximum(value_counts, comparison.conflict_count[positions, sides])
    columns = [
        ids[positions],
        np.zeros(len(sides), int),
        np.where(sides, "head", "tail"),
        probability,
    ]
    first = pa.table([*columns, *values.T.copy()], REPAIRS.names).cast(REPAIRS).filter(is_usable)

    others = repairs.join(first, ["triple", *TRIPLE_COLUMNS], join_type="left anti")
    remainder = np.ones(len(ids))
    remainder[positions[is_usable]] = 1 - probability[is_usable]
    scaled = others["chance"].to_numpy() * remainder[ids.searchsorted(others["triple"].to_numpy())]
    others = others.set_column(REPAIRS.names.index("chance"), "chance", pa.array(scaled))
    merged = pa.concat_tables([first, others]).sort_by(
        [(n, "ascending") for n in REPAIRS.names[:2]]
    )
    owners = merged["triple"].to_numpy()
    ranks = get_run_positions(owners) + 1
    merged = merged.set_column(1, "rank", pa.array(ranks, pa.int32()))
    return merged.filter(ranks <= PROPOSAL_COUNT)
