"""Audit the numeric properties of edges, which are the input's extra columns, by relation."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from aeke.attributes.columns import EARTH_RADIUS_KM, MIN_NUMERIC_SHARE, AttributeColumns
from aeke.attributes.distributions import Distribution
from aeke.attributes.outliers import fit_outlier_ranges
from aeke.attributes.values import MIN_VALUES, Form, format_number, parse_values
from aeke.graph.dictionaries import take_dictionary_entries
from aeke.graph.segments import find_run_starts
from aeke.graph.stored import StoredGraph
from aeke.store.schemas import extra_column

SAMPLE_SIZE = 2000  # edges on which each function is fitted
RESIDUAL_QUANTILE = 0.9
MIN_GAIN = 5  # a function's residuals are this many times smaller than a constant's
MIN_DEVIATION, MIN_RELATIVE_ERROR = 4, 0.001  # the first is a multiple of the residuals' quantile
OPERATIONS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "the head's {}": lambda head, tail: head,
    "the tail's {}": lambda head, tail: tail,
    "the difference of the ends' {}": lambda head, tail: tail - head,
    "the absolute difference of the ends' {}": lambda head, tail: np.abs(tail - head),
    "the sum of the ends' {}": np.add,
    "the product of the ends' {}": np.multiply,
}

type EndFunction = Callable[[np.ndarray], np.ndarray]  # of (edges, 2) heads and tails
type Anomalies = dict[int, tuple[str, float, str]]  # by index: kind, suspicion and description


class FittedFunction(NamedTuple):
    residual: float  # the quantile of the relative errors
    scale: float
    description: str
    function: EndFunction


def find_edge_anomalies(graph: StoredGraph) -> Iterator[list[dict[str, Any]]]:
    """Yield batches of rows of ATTRIBUTE_FINDINGS."""
    manifest = graph.manifest
    names = manifest.read_metadata.extra_columns if manifest.count_rows("provenance") else []
    if not names:
        return
    functions = dict(_list_functions(graph))
    for index, name in enumerate(names):
        table = manifest.read("provenance", ["triple", extra_column(index)]).drop_null()
        table = table.group_by(table.column_names, use_threads=False).aggregate([])
        texts = table[extra_column(index)].combine_chunks()
        forms, numbers, _ = parse_values(texts)
        triples = graph.incidence.triples[graph.get_rows(table["triple"])]
        order = np.argsort(triples[:, 1], kind="stable")
        for rows in np.split(order, find_run_starts(triples[order, 1])[1:]):
            rows = rows[forms[rows] != Form.BLANK]
            is_numeric = np.isfinite(numbers[rows]) & (forms[rows] != Form.PADDED)
            if is_numeric.sum() < max(MIN_VALUES, MIN_NUMERIC_SHARE * len(rows)):
                continue
            rows = rows[is_numeric]
            are_dates = bool((forms[rows] == Form.DATE).mean() > 0.5)
            anomalies = _find_anomalies(numbers[rows], triples[rows, ::2], functions, are_dates)
            if anomalies:
                rows = rows[list(anomalies)]
                yield _create_rows(graph, triples[rows], name, texts.take(rows), anomalies)


def _create_rows(
    graph: StoredGraph, triples: np.ndarray, name: str, texts: pa.Array, anomalies: Anomalies
) -> list[dict[str, Any]]:
    dictionaries = map(graph.load_table, ("entities", "relations", "entities"))
    head, relation, tail = (
        take_dictionary_entries(dictionary, ids)["name"].to_pylist()
        for dictionary, ids in zip(dictionaries, triples.T, strict=True)
    )
    return [
        {"head": head[index], "relation": relation[index], "tail": tail[index]}
        | {"attribute": name, "value": text, "kind": kind, "suspicion": round(suspicion, 4)}
        | {"reason": f"{name} {text.strip()} {description}."}
        for index, (text, (kind, suspicion, description)) in enumerate(
            zip(texts.to_pylist(), anomalies.values(), strict=True)
        )
    ]


def _list_functions(graph: StoredGraph) -> Iterator[tuple[str, EndFunction]]:
    columns = AttributeColumns(graph.load_table("attributes"))
    dictionary = graph.load_table("attribute_names")

    def get_label(attribute: int) -> str:
        return dictionary["label"][attribute].as_py() or dictionary["name"][attribute].as_py()

    def compute_distances(latitude: int, longitude: int, ends: np.ndarray) -> np.ndarray:
        head, tail = (columns.get_positions(latitude, longitude, end) for end in ends.T)
        half_chord = np.minimum(np.linalg.norm(head - tail, axis=1) / 2, 1)
        return 2 * EARTH_RADIUS_KM * np.arcsin(half_chord)

    def apply_operation(text: str, attribute: int, ends: np.ndarray) -> np.ndarray:
        return OPERATIONS[text](*(columns.get_numbers(attribute, end) for end in ends.T))

    for pair in columns.coordinates:
        text = f"the distance between the ends' {' and '.join(map(get_label, pair))}"
        yield text, partial(compute_distances, *pair)
    for attribute in columns.numeric:
        for text in OPERATIONS:
            yield text.format(get_label(attribute)), partial(apply_operation, text, attribute)


def _find_anomalies(
    numbers: np.ndarray, ends: np.ndarray, functions: dict[str, EndFunction], are_dates: bool
) -> Anomalies:
    anomalies, predictions = {}, np.full(len(numbers), np.nan)
    sample = slice(None, None, -(-len(numbers) // SAMPLE_SIZE))
    resolution = _get_resolution(numbers[sample])
    if fitted := _fit_function(numbers[sample], ends[sample], functions, resolution):
        predictions = fitted.scale * fitted.function(ends)
        errors = _compute_errors(numbers, predictions, resolution)
        threshold = max(MIN_DEVIATION * fitted.residual, MIN_RELATIVE_ERROR)
        agreement = f"{(errors <= threshold).sum():,} of {np.isfinite(errors).sum():,}"
        for index in np.flatnonzero(errors > threshold).tolist():
            anomalies[index] = (
                "disagrees_with_ends",
                0.99 - 0.4 * threshold / errors[index],
                f"is not about {format_number(predictions[index], are_dates)}, as predicted by "
                f"{fitted.description}, which fits {agreement} edges of this relation",
            )
    distribution = Distribution(*np.unique_counts(numbers))
    is_temporal = are_dates or distribution.looks_like_years
    outlier_ranges = fit_outlier_ranges(distribution, are_dates, is_temporal)
    for low, high, suspicion, description in outlier_ranges:
        # An extreme value that the function predicts is true.
        is_outlier = (low < numbers) & (numbers < high) & np.isnan(predictions)
        anomalies |= dict.fromkeys(
            np.flatnonzero(is_outlier).tolist(), ("outlier", suspicion, description)
        )
    return anomalies


def _get_resolution(numbers: np.ndarray) -> float:
    """Return the power of ten to which most `numbers` are rounded, or 0."""
    steps = (10.0**exponent for exponent in range(3, -4, -1))
    return next(
        (s for s in steps if np.isclose(numbers, np.round(numbers / s) * s, 1e-12).mean() > 0.8),
        0.0,
    )


def _compute_errors(numbers: np.ndarray, predictions: np.ndarray, resolution: float) -> np.ndarray:
    """Return relative errors from 0 to 1, beyond what rounding explains."""
    differences = np.maximum(np.abs(numbers - predictions) - resolution, 0)
    return differences / (np.abs(numbers) + np.abs(predictions) + np.finfo(float).tiny)


def _fit_function(
    numbers: np.ndarray, ends: np.ndarray, functions: dict[str, EndFunction], resolution: float
) -> FittedFunction | None:
    """Return the function that best predicts `numbers`, up to a unit, if any is good enough."""
    fits = []
    for description, function in functions.items():
        values = function(ends)
        is_known = np.isfinite(values) & (values != 0)
        if is_known.sum() >= max(MIN_VALUES, len(numbers) / 4):
            known, values = numbers[is_known], values[is_known]
            scale = float(np.median(known / values))
            residual, baseline = (
                float(np.quantile(_compute_errors(known, p, resolution), RESIDUAL_QUANTILE))
                for p in (scale * values, np.median(known))
            )
            if MIN_GAIN * residual < baseline:
                fits.append(FittedFunction(residual, scale, description, function))
    return min(fits, key=lambda fit: fit.residual, default=None)
