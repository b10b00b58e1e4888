"""Export a version's constraints and their exceptions, and count the new exceptions for a gate."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from aeke.engines.duckdb import duckdb_engine
from aeke.engines.sql import load_tables
from aeke.errors import check_top, require
from aeke.evidence.constraints.tables import load_table
from aeke.evidence.state import load_state
from aeke.formats.writing import open_outputs
from aeke.ontology.constraints import SIGNATURES
from aeke.ontology.shacl_export import format_shapes
from aeke.store import verdicts
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.schemas import TEXT, TRIPLE_COLUMNS
from aeke.workflows.curation.entity_verdicts import list_accepted_entities
from aeke.workflows.curation.group_members import get_group_members
from aeke.workflows.name_lookup import get_relation_id

SHAPES_EXTENSION = ".ttl"


def _load_source_table(manifest: Manifest, name: str) -> pa.Table | None:
    """Return None if the version was scored without the source."""
    state = load_state(manifest, "source_state") if manifest.get_files("source_state") else {}
    return load_table(state["constraints"], name) if "constraints" in state else None


def read_exceptions(manifest: Manifest) -> pa.Table | None:
    """Return the exceptions, with a column `accepted` that is true for those judged true.

    An exception that has only a head is accepted by a verdict on that entity.
    """
    if (exceptions := _load_source_table(manifest, "exceptions")) is None:
        return None
    latest = verdicts.get_latest_verdicts(manifest)
    columns = [*TRIPLE_COLUMNS, "verdict"]
    # A triple's own verdict comes first, so it overrides that on its finding.
    own = latest.filter(pc.field("scope") == verdicts.TRIPLE).select(columns)
    judged = pa.concat_tables([own, get_group_members(manifest, latest).select(columns)])
    indices = pc.index_in(_join_columns(exceptions), _join_columns(judged))
    is_true = pc.equal(judged["verdict"].take(indices), verdicts.TRUE)
    has_true_head = pc.is_in(exceptions["head"], pa.array(list_accepted_entities(latest), TEXT))
    is_accepted = pc.if_else(exceptions["tail"].is_null(), has_true_head, is_true.fill_null(False))
    return exceptions.append_column("accepted", is_accepted)


def _join_columns(table: pa.Table, columns: tuple[str, ...] = TRIPLE_COLUMNS) -> pa.Array:
    parts = (table[name].fill_null("") for name in columns)
    return pc.binary_join_element_wise(*parts, "\0").combine_chunks()


@contextmanager
def stream_constraint_table(
    what: str, manifest: Manifest, top: int | None = None, relation: str | None = None
) -> Iterator[pa.RecordBatchReader]:
    """Stream "constraints" or "exceptions", in descending order of expected errors."""
    check_top(top)
    table = (
        read_exceptions(manifest) if what == "exceptions" else _load_source_table(manifest, what)
    )
    require(
        table is not None,
        f"Version {manifest.version} of {manifest.root} has no constraints: it was scored by an "
        "earlier release, with --method aeke, or with that source disabled. Audit it again.",
    )
    assert table is not None
    if relation is not None:
        with duckdb_engine(manifest.root) as sql:
            load_tables(sql, manifest, "relations")
            get_relation_id(sql, relation)  # raises for an unknown one
        table = table.filter(pc.field("relation") == relation)
    yield table.slice(0, top).to_reader()


def write_shapes(
    manifest: Manifest, target: Location, top: int | None, relation: str | None
) -> int:
    """Write the constraints as SHACL, and return their number."""
    with stream_constraint_table("constraints", manifest, top, relation) as batches:
        rows = [row for row in batches.read_all().to_pylist() if row["kind"] in SIGNATURES]
    with open_outputs(target) as (stream,):
        stream.write(format_shapes(rows).encode())
    return len(rows)


def check_new_exceptions(before: Manifest, after: Manifest, limit: float | None) -> Iterator[str]:
    """Yield a message if `after` has over `limit` exceptions that are new and not accepted.

    A constraint that was first mined in `after` has no new exceptions.
    """
    if limit is None or (exceptions := read_exceptions(after)) is None:
        return
    old, constraints = (_load_source_table(before, name) for name in ("exceptions", "constraints"))
    if old is None or constraints is None:
        return
    current = _load_source_table(after, "constraints")
    assert current is not None
    known = pa.concat_tables([constraints, current.filter(pc.field("status") == "hard")])
    key = ("constraint", *TRIPLE_COLUMNS)
    is_old = pc.is_in(_join_columns(exceptions, key), _join_columns(old, key))
    new = exceptions.filter(pc.invert(is_old)).filter(
        ~pc.field("accepted") & pc.field("constraint").isin(known["constraint"].combine_chunks())
    )
    if (count := len(pc.unique(_join_columns(new)))) > limit:
        [first] = new.slice(0, 1).to_pylist()
        example = ", ".join(filter(None, (first[part] for part in TRIPLE_COLUMNS)))
        yield (
            f"Constraints have new exceptions: {count:,}, and max_new_exceptions is {limit:g}. "
            f"One is ({example}), to {first['constraint']}."
        )
