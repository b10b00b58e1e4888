"""Format results beside the baseline's, as Markdown tables."""

from itertools import groupby
from typing import Any

type Results = dict[str, dict[str, Any]]  # metrics by cell name

DETECTION_COLUMNS = ("p@1%", "p@5%", "auc", "flagged_precision", "flagged_f1", "best_f1")
SECTION_COLUMNS = {
    "planted": DETECTION_COLUMNS,
    "realistic": DETECTION_COLUMNS,
    "labelled": ("auc", "queue_errors", "flagged_share"),
    "clean": ("flagged_share", "anomaly_rate"),
    "links": ("mrr",),
}
COST_COLUMNS = ("cpu_seconds", "peak_gib")
DECIMALS = {"queue_errors": 0, "cpu_seconds": 0, "peak_gib": 1}
MAX_PLANTED_LOSS = 0.01


def format_value(column: str, metrics: dict[str, Any], baseline: dict[str, Any]) -> str:
    """Return "current (baseline)", with a dash for an undefined metric."""
    current, previous = (
        "-" if values.get(column) is None else f"{values[column]:.{DECIMALS.get(column, 3)}f}"
        for values in (metrics, baseline)
    )
    return f"{current} ({previous})" if baseline else current


def format_tables(results: Results, baseline: Results) -> str:
    """Return one table for each section. A cell whose input is not the baseline's is marked."""
    tables = []
    for section, names in groupby(results, key=lambda name: name.partition("/")[0]):
        columns = (*SECTION_COLUMNS[section], *COST_COLUMNS)
        rows = [[section, *columns]]
        for name in names:
            metrics, previous = results[name], baseline.get(name, {})
            marker = " [other input]" if previous and previous["input"] != metrics["input"] else ""
            label = name.partition("/")[2] + marker
            rows.append([label, *(format_value(column, metrics, previous) for column in columns)])
        tables.append(format_table(rows))
    return "\n\n".join(tables)


def format_gains(results: Results) -> str:
    """Return a table of each source's gain: in AUC for a labelled cell, and otherwise in P@5%."""
    gains = {name: metrics["gains"] for name, metrics in results.items() if metrics.get("gains")}
    sources = [*dict.fromkeys(source for by_source in gains.values() for source in by_source)]
    rows = [
        [name, *(f"{by_source[s]:+.3f}" if s in by_source else "-" for s in sources)]
        for name, by_source in gains.items()
    ]
    return format_table([["gain by source", *sources], *rows])


def format_table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def find_regressions(results: Results, baseline: Results) -> list[str]:
    """Return the planted cells that lost more than `MAX_PLANTED_LOSS` of P@5% on the same input."""
    return [
        name
        for name, metrics in results.items()
        if name.startswith("planted/")
        and baseline.get(name, {}).get("input") == metrics["input"]
        and round(baseline[name]["p@5%"] - metrics["p@5%"], 4) > MAX_PLANTED_LOSS
    ]
