"""Search a version's entities, and list an entity's triples with their scores."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.errors import InputError, check_top
from aeke.evidence.wording import Names
from aeke.graph.dictionaries import take_dictionary_entries
from aeke.graph.stored import StoredGraph
from aeke.store import verdicts as log
from aeke.store.cache import load_cached_table
from aeke.store.manifest import Manifest
from aeke.store.schemas import ID, SCORES, TEXT, TRIPLE_COLUMNS
from aeke.workflows.curation.overlay import overlay_verdicts
from aeke.workflows.name_lookup import MAX_LISTED_ENTRIES, describe_nearest_names, format_entries

FACT_SCORES = pa.schema([*list(SCORES)[1:], ("pattern", ID), ("judged", TEXT)])
DEFAULT_FACT_COUNT = 50
_PARTIAL_RANK = 4  # lower ranks match an id, a whole name, its first words, or any whole words


@dataclass(frozen=True)
class EntityExplanation:
    entity: str
    label: str | None
    triple_count: int
    # The least trusted first: head, relation, tail, confidence, flagged, kind, reason, pattern,
    # judged, and the reviewer of the triple's own verdict.
    facts: list[dict[str, Any]]
    labels: dict[str, str]  # of the ids in `facts` that have one


class EntityIndex:
    """Its tables are memory-mapped, so a lookup reads only the rows that it returns."""

    def __init__(self, manifest: Manifest) -> None:
        self.graph = StoredGraph(overlay_verdicts(manifest))
        self.entities = self.graph.load_table("entities")

    def search_entities(self, query: str, limit: int) -> np.ndarray:
        """Return the entities whose id or label has every word of `query`, the best match first."""
        return self._rank_matches(query)[0][:limit]

    def resolve_entity(self, text: str) -> int:
        """Return the entity that `text` names: by id, by label, or as a unique whole word."""
        ids, ranks = self._rank_matches(text)
        if len(ids) and ranks[0] < _PARTIAL_RANK and (len(ids) == 1 or ranks[0] < ranks[1]):
            return int(ids[0])
        if not len(ids):
            nearest = describe_nearest_names(self.graph, "entities", text)
            raise InputError(f"The graph has no entity {text!r}. {nearest}")
        entries = take_dictionary_entries(self.entities, ids[: MAX_LISTED_ENTRIES + 1]).to_pydict()
        matches = format_entries([*zip(entries["name"], entries["label"], strict=True)])
        raise InputError(f"{text!r} is not one entity. Give an id among {matches}.")

    def list_rows(self, entity: int) -> np.ndarray:
        """Return the rows of the triples of `entity`, the least trusted first."""
        incidence = self.graph.incidence
        confidences = self.graph.load_confidences("scores")
        assert confidences is not None
        rows = np.unique(incidence.row[incidence.start[entity] : incidence.start[entity + 1]])
        return rows[np.argsort(confidences[rows], kind="stable")]

    def count_triples(self, entities: np.ndarray) -> np.ndarray:
        return self.graph.incidence.start[entities + 1] - self.graph.incidence.start[entities]

    def read_scores(self, rows: np.ndarray) -> pa.Table:
        return take_dictionary_entries(self._scores, rows)

    def _rank_matches(self, query: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the matching entities and their ranks, in which ties go to the larger degree."""
        words = fold_texts(pa.array([query]))[0].as_py().split()
        texts, is_match = self._search_texts, self.entities["present"]
        for word in words:
            is_match = pc.and_(is_match, pc.match_substring(texts, word))
        ids = np.flatnonzero(is_match.to_numpy())
        texts = texts.filter(is_match)
        phrase = r"\s+".join(map(re.escape, words))
        tests = [
            pc.equal(self.entities["name"].filter(is_match), query),
            pc.match_substring_regex(texts, rf"(?m)(^|://.*[/#]){phrase}$"),
            pc.match_substring_regex(texts, rf"(?m)^{phrase}([^\pL\pN]|$)"),
            pc.match_substring_regex(texts, rf"(^|[^\pL\pN]){phrase}([^\pL\pN]|$)"),
        ]
        ranks = np.select([test.to_numpy() for test in tests], range(len(tests)), _PARTIAL_RANK)
        order = np.lexsort((-self.count_triples(ids), ranks))
        return ids[order], ranks[order]

    @cached_property
    def _search_texts(self) -> pa.ChunkedArray:
        """Each entity's id and label, folded, on two lines."""
        schema = pa.schema({"text": TEXT})

        def read_texts() -> Iterator[pa.Table]:
            for batch in self.entities.to_batches():
                columns = batch["name"], batch["label"]
                texts = pc.binary_join_element_wise(*columns, "\n", null_handling="skip")
                yield pa.table([fold_texts(texts)], schema=schema)

        manifest = self.graph.manifest
        return load_cached_table(manifest, "prepare", "search-texts", schema, read_texts)["text"]

    @cached_property
    def _scores(self) -> pa.Table:
        manifest = self.graph.manifest
        empty = FACT_SCORES.empty_table()

        def read_scores() -> Iterator[pa.Table]:
            for shard in manifest.iter_shards("scores", FACT_SCORES.names):
                table = pa.concat_tables([empty, shard], promote_options="permissive")
                yield table.select(FACT_SCORES.names)

        stage = manifest.find_writer_stage("scores")
        return load_cached_table(manifest, stage, "facts", FACT_SCORES, read_scores)


def fold_texts(texts: pa.Array) -> pa.Array:
    """Return `texts` without case, accents or underscores."""
    decomposed = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKD"), r"\pM", "")
    return pc.replace_substring(pc.utf8_lower(decomposed), "_", " ")


def explain_entity(manifest: Manifest, text: str, top: int | None = None) -> EntityExplanation:
    """Return the `top` least trusted triples of the entity that `text` names."""
    check_top(top)
    index = EntityIndex(manifest)
    entity, names = index.resolve_entity(text), Names(index.graph)
    all_rows = index.list_rows(entity)
    rows = all_rows[: top or DEFAULT_FACT_COUNT]
    ids = index.graph.incidence.triples[rows]
    scores = index.read_scores(rows)
    columns = [*names.decode_columns(ids), *scores.columns, pa.arange(0, len(rows))]
    verdicts = log.get_latest_verdicts(manifest).filter(pc.field("scope") == log.TRIPLE)
    facts = pa.table(columns, [*TRIPLE_COLUMNS, *scores.column_names, "order"]).join(
        verdicts.select([*TRIPLE_COLUMNS, "reviewer"]), list(TRIPLE_COLUMNS)
    )
    [entry] = index.entities.slice(entity, 1).to_pylist()
    return EntityExplanation(
        entry["name"],
        entry["label"],
        len(all_rows),
        facts.sort_by("order").drop_columns("order").to_pylist(),
        names.collect_labels(ids.tolist()),
    )
