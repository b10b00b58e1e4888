"""Audit attribute values in two passes: fit a profile, then find the values that violate it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from aeke.attributes.datatypes import FormCounts, find_wrong_datatypes
from aeke.attributes.distributions import Distribution, QuantileSketch
from aeke.attributes.edges import find_edge_anomalies
from aeke.attributes.orders import (
    EntitySample,
    OrderRules,
    find_order_violations,
    mine_orders,
)
from aeke.attributes.outliers import OutlierRange, find_outliers, fit_outlier_ranges
from aeke.attributes.repeats import find_repeated_values
from aeke.attributes.values import UNIT_BITS, ValueBatch, ValueFinding, stream_values
from aeke.graph.stored import StoredGraph
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.schemas import ATTRIBUTE_FINDINGS


@dataclass(frozen=True)
class AttributeProfile:
    """The typical forms, distributions and orders of the graph's attributes."""

    forms: FormCounts
    distributions: dict[int, Distribution]  # by series, like `outlier_ranges`
    outlier_ranges: dict[int, list[OutlierRange]]
    orders: OrderRules

    @classmethod
    def fit(cls, manifest: Manifest) -> "AttributeProfile":
        forms = FormCounts(manifest.count_rows("attribute_names"))
        sketch = QuantileSketch()
        sample = EntitySample()
        for values in stream_values(manifest):
            for summary in (forms, sketch, sample):
                summary.add_batch(values)
        distributions, outlier_ranges, is_temporal = {}, {}, []
        for series, distribution in sketch.iterate_distributions():
            are_dates = bool(forms.are_dates(series >> UNIT_BITS))
            temporal = are_dates or distribution.looks_like_years
            if temporal or not forms.are_codes(series >> UNIT_BITS):
                distributions[series] = distribution
                is_temporal.append(temporal)
                if ranges := fit_outlier_ranges(distribution, are_dates, temporal):
                    outlier_ranges[series] = ranges
        series_keys = np.array(list(distributions), np.int64)
        orders = mine_orders(sample, series_keys, np.array(is_temporal, bool))
        return cls(forms, distributions, outlier_ranges, orders)

    def find_anomalies(
        self, values: ValueBatch, get_label: Callable[[int], str]
    ) -> list[tuple[str, ValueFinding]]:
        """Return at most one finding per value, with its kind."""
        findings_by_row: dict[int, tuple[str, ValueFinding]] = {}

        def add_findings(kind: str, findings: list[ValueFinding]) -> None:
            for finding in sorted(findings, key=lambda finding: -finding.suspicion):
                findings_by_row.setdefault(finding.row, (kind, finding))

        is_temporal = np.isin(values.series, self.orders.series[self.orders.is_temporal])
        wrong_datatypes = find_wrong_datatypes(values, self.forms, is_temporal, get_label)
        add_findings("wrong_datatype", list(wrong_datatypes))
        add_findings("outlier", list(find_outliers(values, self.outlier_ranges, get_label)))
        # An anomalous value is no evidence against the entity's other values.
        is_usable = np.ones(len(values.entity), bool)
        is_usable[list(findings_by_row)] = False
        violations = find_order_violations(
            values, is_usable, self.orders, self.distributions, get_label
        )
        add_findings("broken_order", list(violations))
        return list(findings_by_row.values())


def audit_attributes(manifest: Manifest, directory: Location) -> list[Location]:
    """Write the findings on a prepared graph's values to `directory`, and return the shards."""
    shards: list[Location] = []
    batches = chain(_find_value_anomalies(manifest), find_edge_anomalies(StoredGraph(manifest)))
    for rows in filter(None, batches):
        shards.append(directory / f"{len(shards):06d}.parquet")
        shards[-1].write_parquet(pa.Table.from_pylist(rows, ATTRIBUTE_FINDINGS))
    return shards


def _find_value_anomalies(manifest: Manifest) -> Iterator[list[dict[str, Any]]]:
    """Yield batches of rows of ATTRIBUTE_FINDINGS, with at most one row for a value."""
    if not manifest.count_rows("attributes"):
        return
    graph = StoredGraph(manifest)
    profile = AttributeProfile.fit(manifest)
    entities, attributes = graph.load_table("entities"), graph.load_table("attribute_names")
    ids, labels = entities["name"], entities["label"]

    @cache
    def get_name(attribute: int) -> str:
        return attributes["name"][attribute].as_py()

    @cache
    def get_label(attribute: int) -> str:
        return attributes["label"][attribute].as_py() or get_name(attribute)

    reported = set[tuple[str, ...]]()
    get_key = itemgetter("entity", "attribute", "value")
    for values in stream_values(manifest):
        rows = [
            {
                "entity": ids[values.entity[row]].as_py(),
                "attribute": get_name(values.attribute[row]),
                "value": values.text[row].as_py(),
                "entity_name": labels[values.entity[row]].as_py(),
                "kind": kind,
                "suspicion": round(suspicion, 4),
                "reason": reason,
            }
            for kind, (row, suspicion, reason) in profile.find_anomalies(values, get_label)
        ]
        reported.update(map(get_key, rows))
        yield rows
    for rows in find_repeated_values(manifest):
        yield [row for row in rows if get_key(row) not in reported]
