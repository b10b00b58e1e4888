"""The ids that 0.2.0 read differently, and the version to which one of its verdicts refers.

It numbered the nodes without a label by position, dropped the start of a relative IRI, and kept
the formula guard's apostrophe in a CSV under a header other than ours.
"""

from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from aeke.store.manifest import Manifest
from aeke.store.workspace import LogEntry

# The key in an RDF document's report that says how its terms became ids. 0.2.0 did not write it.
ID_SCHEME = "id_scheme"
LEGACY_ID_SCHEME, CURRENT_ID_SCHEME = 1, 2
NUMBERED_LABEL = "^_:~"
RESPELLED_IRI = r"^(?:\.\./)+|^\.?/"
# The key in a CSV's report that says that the guard was removed under a header other than ours.
UNGUARDED = "unguarded"
# A spreadsheet evaluates a cell that starts like this. Matching the apostrophes that a cell may
# already have makes the guard reversible.
FORMULA_PREFIX = r"'*\s*[=+\-@\t\r]"


def to_legacy_iris(ids: pa.Array) -> pa.Array:
    """Return `ids` with the relative IRIs among them spelled as in 0.2.0."""
    spelled = pc.replace_substring_regex(ids, "^//", "aeke-base://", max_replacements=1)
    spelled = pc.replace_substring_regex(spelled, RESPELLED_IRI, "", max_replacements=1)
    return pc.if_else(pc.equal(spelled, ""), "<>", spelled)


def to_guarded_ids(ids: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise("'", ids, "")


# By the report key of a new way of reading: the ids that it changes, and their old spelling.
RESPELLINGS = {
    ID_SCHEME: (RESPELLED_IRI, to_legacy_iris),
    UNGUARDED: (f"^{FORMULA_PREFIX}", to_guarded_ids),
}


def list_respellings(manifest: Manifest) -> list[str]:
    """Return the keys of RESPELLINGS that apply to some input of `manifest`."""
    reports = manifest.read_metadata.reports
    return [key for key in RESPELLINGS if any(key in report for report in reports)]


def find_respelled_ids(manifest: Manifest, respelling: str) -> dict[str, str]:
    """Map 0.2.0's spelling of each id that `respelling` changes to the id, where that is unique."""
    pattern, to_legacy_ids = RESPELLINGS[respelling]
    tables = [manifest.read(table, ["name", "present"]) for table in ("entities", "relations")]
    names = pa.concat_tables(tables).filter(pc.field("present"))["name"]
    respelled = names.filter(pc.match_substring_regex(names, pattern)).unique()
    spellings = pa.table({"legacy": to_legacy_ids(respelled), "name": respelled})
    groups = spellings.group_by("legacy").aggregate([("name", "count"), ("name", "min")])
    ambiguous = names.filter(pc.is_in(names, groups["legacy"].combine_chunks())).combine_chunks()
    groups = groups.filter((pc.field("name_count") == 1) & ~pc.field("legacy").isin(ambiguous))
    return dict(zip(groups["legacy"].to_pylist(), groups["name_min"].to_pylist(), strict=True))


def find_reviewed_version(
    versions: list[LogEntry], first_kept: int, last_triple_id: int, time: datetime
) -> Manifest | None:
    """Return the version on which verdicts were given, from their `newest` and `time` columns.

    Of the versions whose last triple is `last_triple_id`, it is the latest that was published by
    `time`, or else the first after it.
    """
    earlier = [entry for entry in versions if datetime.fromisoformat(entry.time) <= time]
    later = [entry for entry in versions if datetime.fromisoformat(entry.time) > time]
    candidates = [
        entry.manifest
        for entry in (*reversed(earlier), *later)
        if entry.manifest.prepare_metadata.next_triple_id > last_triple_id
    ]
    min_next_id = min(
        (manifest.prepare_metadata.next_triple_id for manifest in candidates), default=0
    )
    for manifest in candidates:
        if manifest.version < first_kept:  # its triples are pruned, so compare its metadata
            if manifest.prepare_metadata.next_triple_id == min_next_id:
                return manifest
        elif _read_last_triple_id(manifest) == last_triple_id:
            return manifest
    return None


def _read_last_triple_id(manifest: Manifest) -> int:
    shard = next(file for file in reversed(manifest.get_files("triples")) if file.rows)
    return int(pc.max(manifest.locate_file(shard).read_parquet(["id"])["id"]).as_py())
