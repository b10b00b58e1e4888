"""Training examples: the graph's own triples, corruptions, and blocks of corrupted graphs.

A corruption of one triple is measured as if it alone had been added to the graph. Errors that
support each other are planted in copies of the graph, and measured there.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from aeke.evidence.kinds import CONFUSED
from aeke.evidence.network.classes import CorruptionClass
from aeke.evidence.network.corrupted_graph import Planting, build_corrupted_context
from aeke.evidence.state import Arrays
from aeke.features.blocks import build_blocks, get_entity_folds, list_blocks
from aeke.features.companions import Companions, find_parallel_links
from aeke.features.extractor import FeatureExtractor
from aeke.graph.corruptions import draw_errors
from aeke.graph.incidence import Incidence, allocate_in_memory, find_rows
from aeke.graph.pool import SourcePool
from aeke.models.detector import FOLD_COUNT

REAL, MEMBER, IGNORED = 0, 1, -1  # labels. That of class i of the local view is 1 + i.
# A class that yields less than this share of the requested corruptions is left out: so few cannot
# hold its ratio down, and it would claim the other classes' errors, and then true triples.
MIN_YIELD = 0.5
# The shares of a corrupted graph's triples that are planted. More would change its statistics.
GROUP_RATE, MAX_COMPANION_RATE = 0.05, 0.05
CONTROL_RATE = 0.1  # of the blocks without a planted group are sampled
MAX_CORRUPTED_GRAPHS = 32


@dataclass(frozen=True)
class ExampleBuilder:
    extractor: FeatureExtractor
    known: Incidence  # no corruption is one of its triples
    pools: dict[str, SourcePool]  # by scale
    companions: Companions
    classes: list[CorruptionClass]

    def build_real_examples(self, rows: np.ndarray) -> Arrays:
        return _measure_examples(self.extractor, self.known.triples[rows], rows, REAL) | {
            "row": rows
        }

    def build_single_examples(self, count: int, rng: np.random.Generator) -> Arrays:
        """Return about `count` corruptions of the classes that change one triple."""
        parts = []
        for label, (one, share) in enumerate(zip(self.classes, self._shares, strict=True), 1):
            if not one.is_in_place:
                pool, size = self.pools[one.scale], int(count * share) + 1
                errors, sources = draw_errors(pool, self.known, one.kind, size, rng, distinct=False)
                size = len(errors) * (len(errors) >= MIN_YIELD * size)
                masked_rows = np.where(one.mode == "replacing", sources[:size], -1)
                parts.append(_measure_examples(self.extractor, errors[:size], masked_rows, label))
        return concatenate_examples(parts)

    def build_pair_examples(self, count: int, rng: np.random.Generator) -> Arrays:
        """Return the share of `count` corruptions of the classes that change several triples."""
        graph_count = self._count_graphs(count)
        return concatenate_examples(
            [self._build_pair_examples(count / graph_count, rng) for _ in range(graph_count)]
        )

    def build_block_examples(self, kind: str, count: int, rng: np.random.Generator) -> Arrays:
        """Return about `count` entries of blocks, from copies with groups of only this `kind`.

        Other errors in a copy would hide how clean the true triples around a group are.
        """
        graph_count, parts = self._count_graphs(count), []
        scale = min(1, count / graph_count / self._entries_per_graph)
        for _ in range(graph_count):
            planting = self._plant_groups(
                kind, int(GROUP_RATE * len(self.known.triples) * scale), rng
            )
            extractor = self._apply_planting(planting)
            parts.append(_sample_blocks(extractor, planting, CONTROL_RATE * scale, rng))
        blocks = concatenate_examples(parts)
        # The same values get batches in many copies, so a view would learn their real batches as
        # truths. An entity is seldom confused twice, and its true triples are needed as a contrast.
        if kind == CONFUSED:
            blocks["label_fold"][:] = -1
        return blocks

    @property
    def _entries_per_graph(self) -> float:
        return len(self.known.triples) * (2 * CONTROL_RATE + 4 * GROUP_RATE)

    def _count_graphs(self, example_count: int) -> int:
        return min(int(example_count / self._entries_per_graph) + 1, MAX_CORRUPTED_GRAPHS)

    def _build_pair_examples(self, count: float, rng: np.random.Generator) -> Arrays:
        """This copy has no other errors, by which the local view could tell it from the graph."""
        parts, orphans = [], np.empty(0, np.int64)
        for label, (one, share) in enumerate(zip(self.classes, self._shares, strict=True), 1):
            if not one.is_error:
                orphans, planting = self._remove_companions(int(count * share), rng)
                parts.append(planting)
            elif one.is_in_place:
                parts.append(self._plant_pairs(one, label, int(count * share), rng))
        planting = Planting.concatenate(parts)
        orphans = np.setdiff1d(orphans, planting.removed_rows)
        rows = np.append(len(self.known.triples) + np.arange(len(planting.labels)), orphans)
        labels = np.append(planting.labels, np.full(len(orphans), len(self.classes)))
        extractor = self._apply_planting(planting) if len(rows) else self.extractor
        return _measure_examples(extractor, extractor.context.triples[rows], rows, labels)

    def _apply_planting(self, planting: Planting) -> FeatureExtractor:
        context = build_corrupted_context(self.extractor.context, planting, allocate_in_memory)
        return replace(self.extractor, context=context)

    @cached_property
    def _shares(self) -> np.ndarray:
        weights = np.array([one.weight for one in self.classes])
        return weights / weights.sum()

    @cached_property
    def _companion_pools(self) -> dict[str, SourcePool]:
        has_companion = self.companions.role[self.pools["graph"].triples[:, 1]] >= 0
        return {scale: pool.select(has_companion) for scale, pool in self.pools.items()}

    def _draw_planting(
        self, pool: SourcePool, kind: str, label: int, count: int, rng: np.random.Generator
    ) -> Planting:
        """Return errors, each of which replaces its source."""
        errors, sources = draw_errors(pool, self.known, kind, count, rng)
        sides = (errors[:, 0] == self.known.triples[sources, 0]).astype(np.int64)
        return Planting(errors, np.full(len(errors), label), sides, sources)

    def _plant_groups(self, kind: str, count: int, rng: np.random.Generator) -> Planting:
        """A random half of the groups replace their sources."""
        planting = self._draw_planting(self.pools["domain"], kind, MEMBER, count, rng)
        entity = planting.errors[np.arange(len(planting.sides)), 2 * planting.sides]
        is_replacing = rng.random(len(entity))[np.unique(entity, return_inverse=True)[1]] < 0.5
        return planting._replace(removed_rows=planting.removed_rows[is_replacing])

    def _plant_pairs(
        self, one: CorruptionClass, label: int, count: int, rng: np.random.Generator
    ) -> Planting:
        """Plant errors with their companions. Every second one replaces its source's pair."""
        pool = self._companion_pools[one.scale]
        count = min(count // 2, int(MAX_COMPANION_RATE / 4 * len(pool.rows)))
        errors, labels, sides, sources = self._draw_planting(pool, one.kind, label, count, rng)
        companions = self.companions.get_expected(errors)
        is_new = find_rows(self.known, companions) < 0
        sources = sources[is_new][::2]
        links = find_parallel_links(
            self.extractor.context.graph, self.known.triples[sources], sources
        )[1]
        errors = np.concatenate([errors[is_new], companions[is_new]])
        removed_rows = np.append(sources, links[links >= 0])
        return Planting(errors, np.tile(labels[is_new], 2), np.tile(sides[is_new], 2), removed_rows)

    def _remove_companions(
        self, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Planting]:
        """Return the rows that lose their companions, and the change."""
        pool = self._companion_pools["graph"]
        count = min(count, int(MAX_COMPANION_RATE / 2 * len(pool.rows)))
        rows = rng.choice(pool.rows, count, replace=False)
        links = find_parallel_links(self.extractor.context.graph, self.known.triples[rows], rows)[1]
        planting = Planting.concatenate([])._replace(removed_rows=links[links >= 0])
        return rows[links[:, 0] >= 0], planting


def concatenate_examples(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _measure_examples(
    extractor: FeatureExtractor,
    triples: np.ndarray,
    masked_rows: np.ndarray,
    label: int | np.ndarray,
) -> Arrays:
    return {
        "features": extractor.compute(triples, masked_rows),
        "relation": triples[:, 1].astype(np.int64),
        "label": np.full(len(triples), label, np.int64),
    }


def _sample_blocks(
    extractor: FeatureExtractor,
    planting: Planting,
    control_rate: float,
    rng: np.random.Generator,
) -> Arrays:
    """Take every block of an entity that was given a group, and some others as controls."""
    graph, triples = extractor.context.graph, extractor.context.triples
    first_planted = len(triples) - len(planting.errors)
    is_case = np.zeros(len(graph.start) - 1, bool)
    is_case[planting.errors[np.arange(len(planting.sides)), 2 * planting.sides]] = True
    entities, indices = list_blocks(graph, np.arange(len(is_case)))
    folds = get_entity_folds(entities) + FOLD_COUNT * is_case[entities]
    is_sampled = is_case[entities] | (rng.random(len(entities)) < control_rate)
    selections = [is_sampled & (folds == fold) for fold in range(2 * FOLD_COUNT)]
    parts = [build_blocks(graph, entities[mask], indices[mask]) for mask in selections]
    entries, ties, statistics = map(np.concatenate, zip(*parts, strict=True))

    rows, role = graph.row[entries].astype(np.int64), graph.role[entries].astype(np.int64)
    planted = np.where(rows >= first_planted, rows - first_planted, -1)
    label, side = np.append(planting.labels, REAL)[planted], np.append(planting.sides, 0)[planted]
    # A group's member is judged in the block of the entity that the group was given to.
    label[((label == MEMBER) & (side != role % 2)) | (entries < 0)] = IGNORED
    distinct_rows, inverse = np.unique(rows, return_inverse=True)
    row_folds = np.repeat(np.arange(len(parts)), [len(part.entries) for part in parts])
    return {
        "features": extractor.compute(triples[distinct_rows], distinct_rows)[inverse],
        "role": role,
        "ties": ties,
        "statistics": statistics,
        "label": label,
        "fold": row_folds.clip(max=FOLD_COUNT),
        "label_fold": row_folds % FOLD_COUNT,
    }
