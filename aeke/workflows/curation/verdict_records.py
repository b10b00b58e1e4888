"""The workspace's verdicts as the report shows them: with labels, authors and disagreements."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.graph.stored import StoredGraph
from aeke.report.text import get_display_name
from aeke.store import verdicts as log
from aeke.store.findings import get_finding_keys
from aeke.store.schemas import TEXT, TRIPLE_COLUMNS
from aeke.workflows.curation.disagreements import find_disagreements

MAX_VERDICTS = 20_000  # the latest ones


def list_verdict_records(
    graph: StoredGraph, history: pa.Table, since: int = 0
) -> list[dict[str, Any]]:
    """Return the latest verdict on each subject with a row after the review number `since`.

    `history` is a result of `read_history`. A time is in ms. `disagreements` has the last verdict
    of each other reviewer who contradicts it.
    """
    subjects = log.encode_subjects(history)
    history = history.filter(np.isin(subjects, subjects[history["review"].to_numpy() > since]))
    if not len(history):
        return []
    history = history.sort_by("time")
    latest_rows = log.find_latest_rows(history)
    reviewers = history["reviewer"].fill_null("")
    authored = log.encode_rows([pa.array(latest_rows), reviewers])
    last_by_reviewer = len(history) - 1 - np.unique(authored[::-1], return_index=True)[1]
    disagreeing = last_by_reviewer[find_disagreements(history, latest_rows)[last_by_reviewer]]
    shown = np.unique(latest_rows)[-MAX_VERDICTS:]
    disagreeing = np.sort(disagreeing[np.isin(latest_rows[disagreeing], shown)])
    labels = _collect_labels(graph, history.take(np.concatenate([shown, disagreeing])))
    disagreements = defaultdict(list)
    for index, row in zip(disagreeing, history.take(disagreeing).to_pylist(), strict=True):
        disagreements[latest_rows[index]].append(_describe_verdict(row, labels))
    has_patterns = history["pattern"].null_count < len(history)
    numbers = {key: n for n, key in enumerate(get_finding_keys(graph.manifest) * has_patterns, 1)}
    records = []
    for index, row in zip(shown, history.take(shown).to_pylist(), strict=True):
        is_relation = row["scope"] == log.RELATION
        ids = ["", row["relation"], ""] if is_relation else [row[part] for part in TRIPLE_COLUMNS]
        subject = {"scope": row["scope"], "ids": ids, "names": _get_display_names(ids, labels)}
        details = {"pattern": numbers.get(row["pattern"]), "disagreements": disagreements[index]}
        records.append(subject | _describe_verdict(row, labels) | details)
    return records


def _describe_verdict(row: dict[str, Any], labels: dict[str, str]) -> dict[str, Any]:
    ids = [row[part] for part in TRIPLE_COLUMNS]
    corrected = [row[name] or part for name, part in zip(log.CORRECTION, ids, strict=True)]
    is_corrected = corrected != ids and row["verdict"] in log.WRONG and row["scope"] == log.TRIPLE
    return {
        "verdict": row["verdict"],
        "reviewer": row["reviewer"],
        "time": round(row["time"].timestamp() * 1000),
        "correction": corrected if is_corrected else None,
        "correctionNames": _get_display_names(corrected, labels) if is_corrected else None,
    }


def _get_display_names(ids: list[str], labels: dict[str, str]) -> list[str]:
    return [get_display_name(name, labels.get(name)) for name in ids]


def _collect_labels(graph: StoredGraph, verdicts: pa.Table) -> dict[str, str]:
    columns = (verdicts[name] for name in (*TRIPLE_COLUMNS, *log.CORRECTION))
    names = pa.chunked_array(
        [chunk for column in columns for chunk in column.chunks], TEXT
    ).unique()
    labels: dict[str, str] = {}
    for dictionary in map(graph.load_table, ("relations", "entities")):
        entries = dictionary.filter(pc.is_in(dictionary["name"], names)).drop_null().to_pydict()
        labels |= dict(zip(entries["name"], entries["label"], strict=True))
    return labels
