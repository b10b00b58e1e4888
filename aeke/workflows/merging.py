"""The duplicates that a clean export merges, and the file that records them."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from aeke import progress
from aeke.duplicates.clusters import build_mapping
from aeke.duplicates.schema import ENTITY, RELATION
from aeke.engines.duckdb import DuckDbEngine
from aeke.errors import require
from aeke.formats.extensions import split_name
from aeke.formats.writing import write_table
from aeke.store import verdicts as log
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.schemas import TEXT
from aeke.workflows.curation.entity_verdicts import get_pair_verdicts
from aeke.workflows.curation.graph_changes import KEY, MERGE_JOINS, MERGED_PARTS, NEW_KEY
from aeke.workflows.destinations import check_output_path

MAPPING = pa.schema(dict.fromkeys(("entity", "merged_into", "kind"), TEXT))
MERGE_REASON = "A duplicate is merged."


class Merges(NamedTuple):
    """The name that each duplicate is merged into."""

    entities: dict[str, str]
    relations: dict[str, str]

    def __bool__(self) -> bool:
        return bool(self.entities or self.relations)

    def to_table(self) -> pa.Table:
        rows = [
            dict(zip(MAPPING.names, (*pair, kind), strict=True))
            for kind, mapping in zip((ENTITY, RELATION), self, strict=True)
            for pair in sorted(mapping.items())
        ]
        return pa.Table.from_pylist(rows, MAPPING)


def select_merges(manifest: Manifest, min_probability: float | None) -> Merges:
    """Merge the confirmed pairs, and those of at least `min_probability` that were not rejected."""
    proposals = []
    if min_probability is not None:
        require(
            0 <= min_probability <= 1,
            f"--merge-above is a probability from 0 to 1, got {min_probability}.",
        )
        require(
            bool(manifest.get_files("duplicates")),
            f"Version {manifest.version} was not searched for duplicates, so --merge-above has "
            "nothing to merge. Audit the graph again, with the default method.",
        )
        is_likely = pc.field("probability") >= min_probability
        shards = manifest.iter_shards("duplicates")
        proposals = [row for shard in shards for row in shard.filter(is_likely).to_pylist()]
    verdicts = get_pair_verdicts(manifest).values()

    def map_names(kind: str) -> dict[str, str]:
        pairs = [row for row in verdicts if row["relation"] == kind]
        confirmed = [(row["head"], row["tail"]) for row in pairs if row["verdict"] == log.TRUE]
        rejected = [(row["head"], row["tail"]) for row in pairs if row["verdict"] in log.WRONG]
        likely = [(row["entity"], row["duplicate_of"]) for row in proposals if row["kind"] == kind]
        return build_mapping(confirmed + likely, rejected)

    return Merges(map_names(ENTITY), map_names(RELATION))


def apply_pair_verdicts(sql: DuckDbEngine, manifest: Manifest) -> str:
    """Return a query for the `findings` not rejected. A confirmed one has the probability 1."""
    rows = [*get_pair_verdicts(manifest).values()]
    sql.connection.register("pair_verdicts", pa.Table.from_pylist(rows, log.VERDICTS))
    return f"""(SELECT f.* REPLACE (if(verdict = '{log.TRUE}', 1, probability) AS probability)
        FROM findings AS f LEFT JOIN pair_verdicts ON relation = kind
            AND least(head, tail) = least(entity, duplicate_of)
            AND greatest(head, tail) = greatest(entity, duplicate_of)
        WHERE coalesce(verdict NOT IN {log.WRONG}, true))"""


def add_merge_changes(sql: DuckDbEngine, merges: Merges) -> None:
    """Extend the tables of `select_changes`: each kept row that names a duplicate is replaced.

    A row has no replacement if it links two duplicates, or if its renamed triple is removed.
    """
    if not merges:
        return
    sql.materialize_table(
        "renamed_statements",
        f"""SELECT s.*, {MERGED_PARTS}
            FROM (
                SELECT *, '{MERGE_REASON}' AS change_reason
                FROM statements ANTI JOIN triples_to_remove USING ({KEY})
                UNION ALL BY NAME FROM statements_to_add) AS s
            {MERGE_JOINS}
            WHERE coalesce(h.entity, r.entity, t.entity) IS NOT NULL""",
    )
    sql.connection.execute(
        f"""DELETE FROM statements_to_add WHERE ({KEY}) IN (SELECT ({KEY}) FROM renamed_statements);
        INSERT INTO statements_to_add BY NAME
            SELECT * EXCLUDE ({KEY}, {NEW_KEY}),
                new_head AS head, new_relation AS relation, new_tail AS tail
            FROM renamed_statements AS s WHERE (new_head <> new_tail OR s.head = s.tail)
                AND ({NEW_KEY}) NOT IN (SELECT ({KEY}) FROM triples_to_remove);
        INSERT INTO triples_to_remove BY NAME
            SELECT DISTINCT {KEY}, change_reason, true AS is_removed
            FROM renamed_statements SEMI JOIN statements USING ({KEY})"""
    )


def locate_mapping(
    manifest: Manifest, merges: Merges, copy: Location, is_directory: bool
) -> Location | None:
    """Return STEM.mapping.tsv beside `copy`, if there are merges or an earlier mapping to empty."""
    stem = copy.name if is_directory else split_name(copy.name)[0]
    file = copy.with_name(f"{stem}.mapping.tsv")
    header = "\t".join(MAPPING.names).encode()
    if not (merges or (file.is_file() and file.read_bytes().startswith(header))):
        return None
    check_output_path(manifest.root, file, sharded=False, table=True)
    return file


def write_mapping(merges: Merges, file: Location | None) -> None:
    if file:
        write_table(merges.to_table().to_reader(), file)
        progress.log_message(
            f"Merged duplicates. Entities: {len(merges.entities):,}, "
            f"relations: {len(merges.relations):,}. The mapping is in {file}."
        )
