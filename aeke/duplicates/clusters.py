"""Cluster pairs of duplicates, and map each name to its cluster's representative."""

from collections import Counter, defaultdict
from collections.abc import Iterable

type Pair = tuple[str, str]


def build_mapping(accepted: Iterable[Pair], rejected: Iterable[Pair]) -> dict[str, str]:
    """Map each duplicate to its cluster's representative.

    `accepted` are pairs of a duplicate and its original, by descending probability. A pair that
    would put a `rejected` pair in one cluster is skipped. The representative is the member that was
    most often an original, among those that were never a duplicate.
    """
    opponents = defaultdict(set)
    for first, second in rejected:
        opponents[first].add(second)
        opponents[second].add(first)
    clusters: dict[str, set[str]] = {}
    duplicate_counts, original_counts = Counter[str](), Counter[str]()
    for duplicate, original in accepted:
        pair = (clusters.setdefault(name, {name}) for name in (duplicate, original))
        smaller, larger = sorted(pair, key=len)
        if smaller is not larger:
            if any(opponents[name] & larger for name in smaller):
                continue
            larger |= smaller
            clusters |= dict.fromkeys(smaller, larger)
        duplicate_counts[duplicate] += 1
        original_counts[original] += 1
    mapping: dict[str, str] = {}
    for cluster in {id(cluster): cluster for cluster in clusters.values()}.values():
        target = min(
            cluster, key=lambda name: (duplicate_counts[name], -original_counts[name], name)
        )
        mapping |= dict.fromkeys(sorted(cluster - {target}), target)
    return mapping
