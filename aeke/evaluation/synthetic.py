"""Seeded synthetic graphs of any size, with the statistics of real ones.

The entities of each type lie on a ring, and most links join entities with similar ring positions,
which creates communities. An entity whose position is a multiple of 2^k has popularity level k, and
attracts links from 2^k times as far, which gives power-law degrees.

A relation's name states its rule: `r7_inverse` reverses `r7`, `r7_parallel` repeats it,
`r7_then_home3` composes it with `home3`, and `r7_mutual` is symmetric.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.errors import require
from aeke.store.schemas import TRIPLE_COLUMNS

NELL_ENTITIES_PER_TRIPLE = 820_000 / 2_400_000
BLOCK_SIZE = 1 << 19  # heads per batch, which bounds memory
# The small types have a constant size, as the type of countries does.
LARGE_TYPE_COUNT, CATEGORY_SIZES = 9, (12, 60, 250)
RULES = ("inverse", "parallel", "then", "mutual")
RULE_CONFIDENCE = 0.9  # the probability that a rule's consequence is stated
LONG_RANGE_FRACTION = 0.1  # links that ignore the ring: true, but hard to predict
LEVEL_UP_PROBABILITY = 0.8  # gives in-degrees a tail index of 1.5
OUT_DEGREE_GROWTH = 1.4  # the ratio of out-degrees between consecutive levels
ATTRIBUTE_PROBABILITY = 0.7


@dataclass(frozen=True)
class GraphShape:
    triples: int  # approximate: duplicates are dropped, which matters in a tiny graph
    entities: int | None = None  # by default, in NELL's ratio to triples; each one occurs
    relations: int = 200
    hub: int = 0  # the number of triples that share one tail
    seed: int = 0

    def __post_init__(self) -> None:
        require(self.seed >= 0, f"seed cannot be negative, got {self.seed}")
        require(self.hub >= 0, f"hub cannot be negative, got {self.hub}")
        require(self.relations >= 20, f"relations must be at least 20, got {self.relations}")
        require(self.entity_count >= 100, f"entities must be at least 100, got {self.entity_count}")
        require(
            self.entity_count < self.triples - self.hub,
            "There must be more triples than entities, without the hub: "
            f"got {self.triples - self.hub} and {self.entity_count}",
        )

    @property
    def entity_count(self) -> int:
        return self.entities or round(self.triples * NELL_ENTITIES_PER_TRIPLE)


class Links(NamedTuple):
    relation: str
    heads: np.ndarray
    tails: np.ndarray


class SyntheticGraph:
    """Each public method streams one table, deterministically."""

    def __init__(self, shape: GraphShape) -> None:
        self.shape = shape
        categories = np.clip(CATEGORY_SIZES, 2, shape.entity_count // 30)
        weights = 1 / np.arange(1, LARGE_TYPE_COUNT + 1)
        large = (weights / weights.sum() * (shape.entity_count - categories.sum())).astype(np.int64)
        self._type_sizes = np.concatenate([large, categories])
        self._type_sizes[0] += shape.entity_count - self._type_sizes.sum()
        self._first_ids = np.cumsum(self._type_sizes) - self._type_sizes
        # Every entity has one home, in a later type, as a person has a town and a town a country.
        rng, type_count = self._create_rng(0), len(self._type_sizes)
        self._homes = np.empty(shape.entity_count, np.int64)
        for type_id in range(type_count):
            home_type = (type_id + 2) % type_count
            for heads in self._iterate_members(type_id):
                self._homes[heads] = self._draw_tails(heads, type_id, home_type, rng)

    def stream_triples(self) -> Iterator[pa.RecordBatch]:
        for relation, heads, tails in self._generate_links():
            columns = [
                self._get_names(heads),
                pa.repeat(relation, len(heads)),
                self._get_names(tails),
            ]
            yield pa.record_batch(columns, names=list(TRIPLE_COLUMNS))

    def stream_types(self) -> Iterator[pa.RecordBatch]:
        for type_id in range(len(self._type_sizes)):
            for members in self._iterate_members(type_id):
                names = self._get_names(members)
                yield pa.record_batch(
                    {"entity": names, "type": pa.repeat(f"t{type_id}", len(names))}
                )

    def stream_attributes(self) -> Iterator[pa.RecordBatch]:
        """Each type has two attributes. Longitude follows the ring, and `end` is after `start`."""
        rng = self._create_rng(1)
        for type_id in range(len(self._type_sizes)):
            for members in self._iterate_members(type_id):
                start, noise = rng.integers(1800, 2000, len(members)), rng.normal(size=len(members))
                if type_id % 2:
                    values = {"start": start, "end": start + rng.integers(1, 90, len(members))}
                else:
                    longitude = self._get_ring_positions(members, type_id) * 350 - 175 + noise
                    size = np.ceil(rng.lognormal(5, 1.5, len(members)))
                    values = {"longitude": longitude.round(3), "size": size}
                for attribute, value in values.items():
                    has_value = rng.random(len(members)) < ATTRIBUTE_PROBABILITY
                    yield pa.record_batch(
                        {
                            "entity": self._get_names(members[has_value]),
                            "attribute": pa.repeat(attribute, has_value.sum()),
                            "value": pa.array(value[has_value]).cast(pa.string()),
                        }
                    )

    def _generate_links(self) -> Iterator[Links]:
        shape = self.shape
        type_count = len(self._type_sizes)
        rng = self._create_rng(2)
        for type_id in range(type_count):
            for heads in self._iterate_members(type_id):
                yield Links(f"home{type_id}", heads, self._homes[heads])
        for hub_index, first in enumerate(range(0, shape.hub, shape.entity_count - 1)):
            count = min(shape.entity_count - 1, shape.hub - first)
            heads = 1 + rng.choice(shape.entity_count - 1, count, replace=False)
            yield Links(f"hub{hub_index}", heads, np.zeros_like(heads))
        rules = self._draw_rules(shape.relations - type_count, rng)
        weights = 1 / np.arange(3, len(rules) + 3)
        remaining = shape.triples - shape.entity_count - shape.hub
        for number, rule in enumerate(rules):
            # Later relations compensate for the duplicates that a relation loses.
            target_count = max(remaining * weights[number] / weights[number:].sum(), 1)
            for links in self._generate_family(f"r{number}", rule, target_count, rng):
                remaining -= len(links.heads)
                yield links

    @staticmethod
    def _draw_rules(relations: int, rng: np.random.Generator) -> list[str]:
        """Return the rule of each family of one or two relations, or "" for no rule."""
        rules: list[str] = []
        while relations:
            rules.append(str(rng.choice(["", *RULES])) if relations > 1 else "")
            relations -= 1 if rules[-1] in ("", "mutual") else 2
        return rules

    def _generate_family(
        self, name: str, rule: str, target_count: float, rng: np.random.Generator
    ) -> Iterator[Links]:
        large = self._type_sizes[:LARGE_TYPE_COUNT]
        source = int(rng.choice(LARGE_TYPE_COUNT, p=large / large.sum()))
        target = source if rule == "mutual" else int(rng.integers(len(self._type_sizes)))
        is_functional = rule != "mutual" and rng.random() < 0.5
        rate = target_count / (1 + RULE_CONFIDENCE * bool(rule)) / self._type_sizes[source]
        for members in self._iterate_members(source):
            heads = self._draw_heads(members, source, rate, rng)
            heads = np.unique(heads) if is_functional else heads
            heads, tails = _deduplicate_links(heads, self._draw_tails(heads, source, target, rng))
            # Only the entity with the smaller id states it, so no other block duplicates it.
            if rule == "mutual":
                heads, tails = heads[heads < tails], tails[heads < tails]
            yield Links(name + "_mutual" * (rule == "mutual"), heads, tails)
            is_stated = rng.random(len(heads)) < RULE_CONFIDENCE
            heads, tails = heads[is_stated], tails[is_stated]
            if rule == "then":
                yield Links(
                    f"{name}_then_home{target}", *_deduplicate_links(heads, self._homes[tails])
                )
            elif rule == "parallel":
                yield Links(f"{name}_parallel", heads, tails)
            elif rule:
                yield Links(f"{name}_{rule}", tails, heads)

    def _draw_heads(
        self, members: np.ndarray, type_id: int, rate: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw `rate` heads per member, with replacement, favouring popular entities."""
        count = max(1, round(rate * len(members)))
        levels = rng.geometric(1 - OUT_DEGREE_GROWTH / 2, count) - 1
        positions = rng.integers(len(members), size=count)
        return members[_round_to_level(positions, levels, len(members))]

    def _draw_tails(
        self, heads: np.ndarray, source: int, target: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw a tail of the type `target` for each head, usually near it on the ring."""
        size, count = int(self._type_sizes[target]), len(heads)
        levels = rng.geometric(1 - LEVEL_UP_PROBABILITY, count) - 1
        levels = np.minimum(levels, max(size.bit_length() - 4, 0))
        offsets = rng.laplace(0, 1 + 0.3 * 2.0**levels)
        positions = self._get_ring_positions(heads, source) * size + offsets
        is_long_range = rng.random(count) < LONG_RANGE_FRACTION
        positions = np.where(is_long_range, rng.integers(size, size=count), positions)
        positions = positions.astype(np.int64) % size
        return self._first_ids[target] + _round_to_level(positions, levels, size)

    def _get_ring_positions(self, members: np.ndarray, type_id: int) -> np.ndarray:
        return (members - self._first_ids[type_id]) / self._type_sizes[type_id]

    def _iterate_members(self, type_id: int) -> Iterator[np.ndarray]:
        first, end = self._first_ids[type_id], self._first_ids[type_id] + self._type_sizes[type_id]
        return (
            np.arange(start, min(start + BLOCK_SIZE, end))
            for start in range(first, end, BLOCK_SIZE)
        )

    def _get_names(self, entities: np.ndarray) -> pa.Array:
        """Return names that reveal neither type nor position, by a multiplicative permutation."""
        mask = np.uint64((1 << self.shape.entity_count.bit_length()) - 1)
        numbers = entities.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) & mask
        return pc.binary_join_element_wise("Q", pa.array(numbers).cast(pa.string()), "")

    def _create_rng(self, stream_id: int) -> np.random.Generator:
        return np.random.default_rng([self.shape.seed, stream_id])


def _round_to_level(positions: np.ndarray, levels: np.ndarray, size: int) -> np.ndarray:
    """Round each position down to an entity of at least its level. The top level has 8 or more."""
    levels = np.minimum(levels, max(size.bit_length() - 4, 0))
    return positions >> levels << levels


def _deduplicate_links(heads: np.ndarray, tails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the links without duplicates and self-loops."""
    order = np.lexsort((tails, heads))
    heads, tails = heads[order], tails[order]
    is_first = (np.diff(heads, prepend=-1) != 0) | (np.diff(tails, prepend=-1) != 0)
    keep = is_first & (heads != tails)
    return heads[keep], tails[keep]
