"""Attribute values by attribute, for looking up the values of many entities at once."""

from functools import cache, cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.attributes.values import MIN_VALUES, parse_numbers
from aeke.graph.segments import find_run_starts, match_sorted

MIN_COORDINATE_SHARE = 0.95  # of the values that are in range, and of the entities that have both
MIN_NUMERIC_SHARE = 0.9
EARTH_RADIUS_KM = 6371.0


class Column(NamedTuple):
    """The first value of each entity that has the attribute."""

    entity: np.ndarray  # sorted
    code: np.ndarray  # equal for equal texts; -1 if the entity has several
    number: np.ndarray  # a date is in years; NaN for any other text


class AttributeColumns:
    def __init__(self, attributes: pa.Table) -> None:
        """`attributes` is the prepared table, which is sorted by entity."""
        self._table = attributes.filter(pc.field("value") != "")
        attribute = self._table["attribute"].to_numpy()
        self._order = np.argsort(attribute, kind="stable")
        self._counts = np.bincount(attribute)
        self._starts = np.cumsum(self._counts) - self._counts
        self.common: list[int] = np.flatnonzero(self._counts >= MIN_VALUES).tolist()
        self.get_column = cache(self._read_column)

    def _read_column(self, attribute: int) -> Column:
        if attribute >= len(self._counts) or not self._counts[attribute]:
            return Column(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        rows = self._table.take(self._order[self._starts[attribute] :][: self._counts[attribute]])
        entities = rows["entity"].to_numpy()
        starts = find_run_starts(entities)
        codes = rows["value"].combine_chunks().dictionary_encode().indices.to_numpy()
        is_single = np.minimum.reduceat(codes, starts) == np.maximum.reduceat(codes, starts)
        numbers = parse_numbers(rows["value"].take(starts))
        return Column(entities[starts], np.where(is_single, codes[starts], -1), numbers)

    @cached_property
    def numeric(self) -> list[int]:
        """The common attributes whose values are numbers or dates."""
        return [
            attribute
            for attribute in self.common
            if np.isfinite(self.get_column(attribute).number).mean() >= MIN_NUMERIC_SHARE
        ]

    @cached_property
    def coordinates(self) -> list[tuple[int, int]]:
        """The pairs of attributes that could be a latitude and a longitude, by their values."""

        def is_angle(attribute: int, low: float, high: float) -> bool:
            number = self.get_column(attribute).number
            is_in_range = (low <= number) & (number <= high)
            is_fractional = (number % 1 != 0).mean() > 0.5
            return bool(is_in_range.mean() >= MIN_COORDINATE_SHARE and is_fractional)

        def have_same_entities(*pair: int) -> bool:
            first, second = (self.get_column(attribute).entity for attribute in pair)
            shared_count = len(match_sorted(first, second)[0])
            return shared_count >= MIN_COORDINATE_SHARE * max(len(first), len(second))

        angles = [attribute for attribute in self.numeric if is_angle(attribute, -180, 360)]
        latitudes = {attribute for attribute in angles if is_angle(attribute, -90, 90)}
        return [p for p in permutations(angles, 2) if p[0] in latitudes and have_same_entities(*p)]

    def get_numbers(self, attribute: int, entities: np.ndarray) -> np.ndarray:
        """Return the number that each of `entities` has for `attribute`, or NaN."""
        column = self.get_column(attribute)
        numbers = np.full(len(entities), np.nan)
        indices, positions = match_sorted(column.entity, entities)
        numbers[indices] = column.number[positions]
        return numbers

    def get_codes(self, attribute: int, entities: np.ndarray) -> np.ndarray:
        """Return the code of each entity's value of `attribute`, or -1 for none or several."""
        column = self.get_column(attribute)
        codes = np.full(len(entities), -1)
        indices, positions = match_sorted(column.entity, entities)
        codes[indices] = column.code[positions]
        return codes

    def get_positions(self, latitude: int, longitude: int, entities: np.ndarray) -> np.ndarray:
        """Return (entities, 3) points on the unit sphere, which is continuous at the date line."""
        phi, theta = (np.radians(self.get_numbers(a, entities)) for a in (latitude, longitude))
        return np.column_stack(
            [np.cos(phi) * np.cos(theta), np.cos(phi) * np.sin(theta), np.sin(phi)]
        )
