"""Verdicts on a whole entity, and on a pair of duplicates.

One on an entity is logged as a verdict on a pattern whose members are all the entity's triples.
Those on pairs have a log of their own, since they change no score.
"""

import json
from datetime import UTC, datetime
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.duplicates import schema
from aeke.errors import InputError, require
from aeke.evidence import kinds
from aeke.formats.cells import replace_column
from aeke.formats.verdict_columns import DUPLICATE_SCOPE, ENTITY_SCOPE
from aeke.graph.dictionaries import encode_triples, take_dictionary_entries
from aeke.graph.stored import StoredGraph
from aeke.store import verdicts as log
from aeke.store.findings import get_finding_keys
from aeke.store.manifest import Manifest
from aeke.store.schemas import DICTIONARIES, TEXT, TRIPLE_COLUMNS
from aeke.workflows.curation.group_members import MEMBERS, MEMBERS_DIRECTORY

PAIRS_DIRECTORY = f"{log.VERDICTS_DIRECTORY}/duplicates"
# The last is the kind in the key of a judged entity that has no finding.
ENTITY_KINDS = (*kinds.ENTITY_KINDS, ENTITY_SCOPE)

type Row = dict[str, Any]
type PairKey = tuple[str, frozenset[str]]  # the kind, and the two names


def record_entity_verdicts(manifest: Manifest, given: pa.Table) -> tuple[int, pa.Table]:
    """Log the verdicts on entities and pairs. Return how many were new, and the other rows."""
    is_own = pc.field("scope").isin([ENTITY_SCOPE, DUPLICATE_SCOPE])
    if not len(own := given.filter(is_own)):
        return 0, given
    graph, now = StoredGraph(manifest), datetime.now(UTC)
    own = replace_column(own, "time", own["time"].fill_null(now))
    # Both are checked before either is logged.
    pairs = _list_new_pairs(graph, own.filter(pc.field("scope") == DUPLICATE_SCOPE))
    entities = _list_new_entities(graph, own.filter(pc.field("scope") == ENTITY_SCOPE))
    if pairs:
        log.append_entry(manifest, pa.Table.from_pylist(pairs, log.VERDICTS), PAIRS_DIRECTORY)
    if entities:
        log.append_entry(manifest, pa.concat_tables(m for _, m in entities), MEMBERS_DIRECTORY)
        log.append_entry(manifest, pa.Table.from_pylist([row for row, _ in entities], log.LOG))
    return len(pairs) + len(entities), given.filter(~is_own)


def get_pair_verdicts(manifest: Manifest) -> dict[PairKey, Row]:
    """Return the latest verdict on each pair: `head` is the duplicate and `tail` the original."""
    tables = log.read_entries(manifest, log.list_entries(manifest.root, PAIRS_DIRECTORY))
    rows = pa.concat_tables([log.VERDICTS.empty_table(), *tables]).sort_by("time").to_pylist()
    return {_get_pair_key(row): row for row in rows}


def list_rejected_entities(manifest: Manifest) -> list[str]:
    """Return the entities that were judged invalid, by their finding or by the entity scope."""
    latest = log.get_latest_verdicts(manifest)
    keys = latest.filter(pc.field("verdict").isin(log.WRONG))["pattern"].drop_null().to_pylist()
    parts = map(json.loads, keys)
    return [entity for kind, _, entity, _ in parts if entity and kind in ENTITY_KINDS]


def list_accepted_entities(latest_verdicts: pa.Table) -> list[str]:
    """Return the entities that were judged true, by their finding or by the entity scope."""
    keys = latest_verdicts.filter(pc.field("verdict") == log.TRUE)["pattern"].drop_null()
    parts = map(json.loads, keys.to_pylist())
    kinds = (ENTITY_SCOPE, *ENTITY_KINDS)
    return [entity for kind, _, entity, _ in parts if entity and kind in kinds]


def drop_rejected_entities(manifest: Manifest, table: str, proposals: pa.Table) -> pa.Table:
    """Return the `proposals` of `table` without those that have a rejected entity at an end."""
    rejected = pa.array(list_rejected_entities(manifest), TEXT)
    if table == "repairs" and len(rejected):
        rejected = pa.array(_encode_names(StoredGraph(manifest), rejected)[:, 0])
    for end in ("head", "tail") if len(rejected) else ():
        proposals = proposals.filter(pc.invert(pc.is_in(proposals[end], rejected)))
    return proposals


def _get_pair_key(row: Row) -> PairKey:
    return row["relation"], frozenset((row["head"], row["tail"]))


def _encode_names(graph: StoredGraph, names: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return (names, 2): each one's id as an entity and as a relation, or -1."""
    return encode_triples(graph, pa.table(dict.fromkeys(TRIPLE_COLUMNS, names)))[:, :2]


def _list_new_pairs(graph: StoredGraph, given: pa.Table) -> list[Row]:
    latest, new = get_pair_verdicts(graph.manifest), []
    ids = np.minimum(*(_encode_names(graph, given[end]) for end in ("head", "tail")))
    for row, is_known in zip(given.to_pylist(), (ids >= 0).tolist(), strict=True):
        known_kinds = compress((schema.ENTITY, schema.RELATION), is_known)
        kind = next((kind for kind in known_kinds if row["relation"] in (kind, None)), None)
        require(
            kind is not None and row["head"] != row["tail"],
            f"{row['location']}: {row['head']!r} and {row['tail']!r} are not two entities, or two "
            "relations, of the graph. Use the ids of the input, not their labels.",
        )
        row["relation"] = kind
        earlier = latest.get(_get_pair_key(row), {})
        if (earlier.get("verdict"), earlier.get("head")) != (row["verdict"], row["head"]):
            new.append(row)
            latest[_get_pair_key(row)] = row
    return new


def _list_new_entities(graph: StoredGraph, given: pa.Table) -> list[tuple[Row, pa.Table]]:
    """Return the log row and the members of each verdict that changes something."""
    latest = {row["pattern"]: row for row in log.get_latest_verdicts(graph.manifest).to_pylist()}
    keys = filter(None, [*get_finding_keys(graph.manifest), *latest])
    key_by_entity = {p[2]: key for key in keys if (p := json.loads(key))[0] in ENTITY_KINDS}
    rows = {_choose_entity(row, key_by_entity): row for row in given.sort_by("time").to_pylist()}
    ids = _encode_names(graph, pa.array(rows, TEXT))[:, 0]
    incidence = graph.incidence
    dictionaries = [graph.load_table(name) for name in DICTIONARIES]
    newest, new = int(graph.triple_ids[-1]), []
    for (name, row), entity in zip(rows.items(), ids.tolist(), strict=True):
        require(
            entity >= 0,
            f"{row['location']}: the graph has no entity {name!r}. Use its id, not its label.",
        )
        key = key_by_entity.get(name, json.dumps([ENTITY_SCOPE, None, name, None]))
        logged = latest.get(key, {})
        if logged.get("verdict") == row["verdict"] and logged["newest"] == newest:
            continue
        triples = incidence.triples[np.unique(incidence.row[slice(*incidence.start[entity:][:2])])]
        names = [
            take_dictionary_entries(dictionary, column)["name"]
            for dictionary, column in zip(dictionaries, triples.T, strict=True)
        ]
        group = log.PATTERN, key, row["verdict"] in log.WRONG
        members = pa.table(
            [*(pa.repeat(value, len(triples)) for value in group), *names], schema=MEMBERS
        )
        example = {part: members[part][0].as_py() for part in TRIPLE_COLUMNS}
        fields = {"scope": log.PATTERN, "pattern": key, "in_graph": True, "newest": newest}
        new.append((row | example | fields | dict.fromkeys(log.CORRECTION), members))
    return new


def _choose_entity(row: Row, suspects: dict[str, str]) -> str:
    """Return the row's only end, or else the one of its two that is among `suspects`."""
    ends = {row["head"], row["tail"]} - {None}
    chosen = ends if len(ends) == 1 else ends & suspects.keys()
    if len(chosen) != 1:
        raise InputError(
            f"{row['location']}: the scope is entity, but the row does not say which. Put the "
            "entity under `head` and leave `tail` empty, or use the columns entity and verdict."
        )
    return chosen.pop()
