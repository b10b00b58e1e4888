"""The stored tables besides the scores: those of the fused method, and those of `refine`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from aeke.duplicates.schema import DUPLICATES
from aeke.engines.duckdb import duckdb_engine
from aeke.engines.sql import load_tables
from aeke.errors import check_top, require
from aeke.evidence.reference.schema import ALIGNMENTS
from aeke.refinement.schema import INFERRED, ONTOLOGY, RETYPINGS
from aeke.store.manifest import Manifest
from aeke.store.schemas import ATTRIBUTE_FINDINGS, MISSING, PATTERNS
from aeke.workflows.curation.overlay import overlay_verdicts
from aeke.workflows.merging import apply_pair_verdicts
from aeke.workflows.name_lookup import get_relation_id


class FindingTable(NamedTuple):
    stage: str
    name: str
    schema: pa.Schema
    order: str  # an ORDER BY clause


TRIPLE_ORDER = "confidence DESC, head, relation, tail"
# By the value of `export --what`.
FINDINGS = {
    "patterns": FindingTable("score", "patterns", PATTERNS, "pattern"),
    "missing": FindingTable("score", "missing", MISSING, TRIPLE_ORDER),
    "values": FindingTable(
        "score",
        "attribute_findings",
        ATTRIBUTE_FINDINGS,
        "suspicion DESC, entity, attribute, value, head, relation, tail",
    ),
    "duplicates": FindingTable(
        "score", "duplicates", DUPLICATES, "probability DESC, entity, duplicate_of, kind"
    ),
    "alignments": FindingTable(
        "align", "alignments", ALIGNMENTS, "kind = 'entity', kind DESC, id, -compared, reference"
    ),
    "inferred": FindingTable("refine", "inferred", INFERRED, TRIPLE_ORDER),
    "retypings": FindingTable(
        "refine", "retypings", RETYPINGS, "triples DESC, confidence DESC, entity, type"
    ),
    "ontology": FindingTable("refine", "rules", ONTOLOGY, "rule, subject, object"),
}


@contextmanager
def stream_ranked_findings(
    what: str, manifest: Manifest, top: int | None = None, relation: str | None = None
) -> Iterator[pa.RecordBatchReader]:
    """Yield the first `top` rows of FINDINGS[what], only those of `relation` if it is given."""
    stage, table, schema, order = FINDINGS[what]
    check_top(top)
    require(relation is None or "relation" in schema.names, f"`relation` does not go with {what}.")
    require(
        stage != "refine" or stage in manifest.stages,
        f"Only a refined version has --what {what}. Run `aeke refine {manifest.root}`.",
    )
    require(
        stage != "align" or stage in manifest.stages,
        f"Only a version that was audited with --reference has --what {what}.",
    )
    require(
        stage != "score" or manifest.config.get("method") != "aeke",
        f"{manifest.root} was scored with --method aeke, which finds no {what}.",
    )
    with duckdb_engine(manifest.root) as sql:
        # An unknown relation is an error, except that `refine` can infer one that the graph lacks.
        if relation is not None and stage != "refine":
            load_tables(sql, manifest, "relations")
            get_relation_id(sql, relation)
        manifest, columns = overlay_verdicts(manifest), schema.names
        for file in manifest.get_files(table)[:1]:  # an earlier release stored fewer columns
            with manifest.locate_file(file).open() as stream:
                columns = pq.read_schema(stream).names
        sql.load_parquet("findings", manifest.list_scans(table, columns), schema)
        where, parameters = ("", []) if relation is None else ("WHERE relation = ?", [relation])
        limit = "" if top is None else f"LIMIT {int(top)}"
        source = apply_pair_verdicts(sql, manifest) if what == "duplicates" else "findings"
        query = f"FROM {source} {where} ORDER BY {order} {limit}"
        yield sql.connection.sql(query, params=parameters).to_arrow_reader(1 << 16)
