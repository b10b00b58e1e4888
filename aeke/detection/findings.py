"""The stored form of findings: the table `patterns`, and the members of each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from aeke.evidence.source import ANY, Finding, SourceContext
from aeke.graph.segments import find_run_starts, match_sorted
from aeke.store.schemas import PATTERN_MEMBERS, PATTERNS

MIN_REPEATED_SHARE = 0.8
MAX_MERGED_OVERLAP = 0.5  # of the smaller of two findings with one key


class Membership(NamedTuple):
    """Each triple that is in any finding, with the number of its smallest one."""

    rows: np.ndarray  # sorted
    numbers: np.ndarray  # from 1

    def get_numbers(self, rows: np.ndarray) -> np.ndarray:
        """Return 0 for a row that is in no finding."""
        numbers, (indices, members) = np.zeros(len(rows), np.int64), match_sorted(self.rows, rows)
        numbers[indices] = self.numbers[members]
        return numbers


class FindingTables(NamedTuple):
    patterns: pa.Table  # PATTERNS
    members: pa.Table  # PATTERN_MEMBERS: a triple has a row for each of its findings
    membership: Membership


def tabulate_findings(context: SourceContext, findings: list[Finding]) -> FindingTables:
    """The finding with the most triples that look wrong is number 1."""
    findings = sorted(_drop_repeats(_merge_by_key(findings)), key=_count_errors, reverse=True)
    table = pa.Table.from_pylist(
        [_to_row(context, f, n) for n, f in enumerate(findings, 1)], PATTERNS
    )
    by_size = np.argsort(table["size"].to_numpy(), kind="stable")
    members = np.concatenate([np.empty(0, np.int64), *(findings[i].members for i in by_size)])
    numbers = np.repeat(by_size + 1, table["size"].to_numpy()[by_size])
    order = np.argsort(members, kind="stable")
    members, numbers = members[order], numbers[order]
    # A finding about an entity can list a self-loop twice, once for each end.
    distinct, smallest = find_run_starts(members, numbers), find_run_starts(members)
    columns = [context.graph.triple_ids[members[distinct]], numbers[distinct]]
    membership = Membership(members[smallest], numbers[smallest])
    return FindingTables(table, pa.table(columns, schema=PATTERN_MEMBERS), membership)


def _merge_by_key(findings: list[Finding]) -> Iterable[Finding]:
    """Return one finding for each key, which a batch of heads shares with a batch of tails."""
    by_key: dict[tuple[str, int, int, str | None], Finding] = {}
    for finding in sorted(findings, key=_count_errors):
        key = finding.kind, finding.entity, finding.relation, finding.source
        by_key[key] = _merge_findings(finding, by_key[key]) if key in by_key else finding
    return by_key.values()


def _merge_findings(stronger: Finding, weaker: Finding) -> Finding:
    """Return the union, or `stronger` if both describe mostly the same triples."""
    is_new = ~np.isin(weaker.members, stronger.members)
    sizes = len(stronger.members), len(weaker.members)
    if np.count_nonzero(~is_new) >= MAX_MERGED_OVERLAP * min(sizes):
        return stronger
    return replace(
        stronger,
        strength=(_count_errors(stronger) + _count_errors(weaker)) / sum(sizes),
        reason=f"{stronger.reason} {weaker.reason}",
        members=np.concatenate([stronger.members, weaker.members[is_new]]),
        examples=np.concatenate([stronger.examples[:2], weaker.examples[:1]]),
    )


def _drop_repeats(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Leave out a finding that covers most of a larger one of another kind, in its relation.

    Also leave out one that lies mostly within a larger finding about the same entity, if that has
    no relation, or the same relation and source.
    """
    by_entity: defaultdict[int, list[Finding]] = defaultdict(list)
    kept: defaultdict[int, defaultdict[str, list[Finding]]] = defaultdict(lambda: defaultdict(list))
    for finding in sorted(findings, key=lambda one: (-len(one.members), one.entity == ANY)):
        if any(_is_within(finding, one) for one in by_entity[finding.entity]):
            continue
        by_kind = kept[finding.relation]
        larger = (one for kind in by_kind.keys() - {finding.kind} for one in by_kind[kind])
        if finding.relation == ANY or not any(_is_repeat(finding, one) for one in larger):
            by_kind[finding.kind].append(finding)
            if finding.entity != ANY:
                by_entity[finding.entity].append(finding)
            yield finding


def _is_within(finding: Finding, larger: Finding) -> bool:
    has_same_subject = (finding.relation, finding.source) == (larger.relation, larger.source)
    min_count = max(MIN_REPEATED_SHARE * len(finding.members), 1)
    return (has_same_subject or larger.relation == ANY) and (
        int(np.isin(finding.members, larger.members).sum()) >= min_count
    )


def _is_repeat(finding: Finding, larger: Finding) -> bool:
    min_count = max(MIN_REPEATED_SHARE * len(larger.members), 1)
    return (
        len(finding.members) >= min_count
        and (finding.entity == larger.entity or ANY in (finding.entity, larger.entity))
        and int(np.isin(finding.members, larger.members).sum()) >= min_count
    )


def _count_errors(finding: Finding) -> float:
    return len(finding.members) * finding.strength


def _to_row(context: SourceContext, finding: Finding, number: int) -> dict[str, Any]:
    names, examples = context.names, context.features.triples[finding.examples]
    row = {
        "pattern": number,
        "kind": finding.kind,
        "size": len(finding.members),
        "strength": round(float(finding.strength), 3),
        "source": finding.source,
        "reason": finding.reason,
        "examples": "; ".join(names.format_triple(*triple) for triple in examples),
    }
    if finding.relation != ANY:
        row["relation"] = names.decode_id("relations", finding.relation)
    if finding.entity != ANY:
        row["entity"] = names.decode_id("entities", finding.entity)
        row["entity_name"] = names.format_entity(finding.entity)
    return row
