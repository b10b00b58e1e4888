"""Estimate an audit's time, memory and disk on this machine, and refuse one that cannot fit."""

import shutil
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from aeke import progress
from aeke.engines import limits
from aeke.errors import require
from aeke.store.cache import CACHE_VARIABLE, resolve_cache_directory
from aeke.store.directories import get_existing_ancestor
from aeke.store.location import Location
from aeke.workflows.config import Config
from aeke.workflows.estimate_costs import MIN_STAGE_BYTES, STAGES, Cost
from aeke.workflows.estimate_size import Size

PARALLEL_FRACTION = 0.8  # the fraction of the work that runs on all cores
REFUSAL_FRACTION = 0.75  # a run is refused only if this fraction of its estimate exceeds a limit
REMEDIES = {
    "prepare": "Use --engine spark",
    "screen": "Lower `sample` under [fusion]",
    "train": "Give --epochs 0, which leaves the confidences as they are, or share the entity "
    "table among the nodes of a Ray cluster",
    "score": "Lower `shard_rows` under [prepare]",
}


@dataclass(frozen=True)
class Estimate:
    """Sizes are in bytes."""

    size: Size
    stages: dict[str, Cost]
    cores: int
    available_memory: int
    problems: list[str]  # each exceeded limit, with a remedy

    @property
    def cpu_seconds(self) -> float:
        return sum(cost.cpu_seconds for cost in self.stages.values())

    @property
    def seconds(self) -> float:
        return self.cpu_seconds * (1 - PARALLEL_FRACTION + PARALLEL_FRACTION / self.cores)

    @property
    def memory(self) -> int:
        return max(cost.memory for cost in self.stages.values())

    @property
    def disk(self) -> int:
        return sum(cost.stored + cost.cached for cost in self.stages.values())

    def to_json(self) -> dict[str, Any]:
        totals = {"seconds": round(self.seconds), "memory": self.memory, "disk": self.disk}
        return totals | {"fits": not self.problems} | asdict(self)


def estimate_resources(
    size: Size, config: Config, root: Location, stages: Collection[str] = STAGES.keys()
) -> Estimate:
    """Estimate those of `stages` that `config` enables."""
    costs = {name: STAGES[name](size, config) for name in STAGES if name in stages}
    needed = {name: cost for name, cost in costs.items() if cost}
    memory = limits.get_memory_limit(config.run.memory_limit)
    problems = [*_list_memory_problems(needed, memory), *_list_disk_problems(needed, root)]
    return Estimate(size, needed, pa.cpu_count(), memory, problems)


def check_resources(size: Size, config: Config, root: Location, stages: Collection[str]) -> None:
    if not config.run.check_fit:
        return
    estimate = estimate_resources(size, config, root, stages)
    override_hint = "To try anyway, set `check_fit = false` under [run]."
    require(not estimate.problems, "\n".join([*estimate.problems, override_hint]))
    cached = sum(cost.cached for cost in estimate.stages.values())
    if size.entities and cached > limits.get_memory_limit():
        progress.log_message(
            f"The graph's arrays take about {format_bytes(cached)}, more than the memory here. "
            "They are read at random, so the run will be limited by the disk's speed."
        )


def format_bytes(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"


def _list_memory_problems(costs: dict[str, Cost], memory: int) -> Iterator[str]:
    if memory < REFUSAL_FRACTION * MIN_STAGE_BYTES and costs.keys() - {"prepare"}:
        yield (
            f"An audit needs about {format_bytes(MIN_STAGE_BYTES)} of memory for its libraries, "
            f"whatever its settings, and the limit is {format_bytes(memory)}. Give it more memory."
        )
        return
    for name, cost in costs.items():
        if REFUSAL_FRACTION * cost.memory > memory:
            yield (
                f"The {name} stage needs about {format_bytes(cost.memory)} of memory, and the "
                f"limit is {format_bytes(memory)}. {REMEDIES[name]}, or give it more memory."
            )


def _list_disk_problems(costs: dict[str, Cost], root: Location) -> Iterator[str]:
    demands = [(resolve_cache_directory(root), sum(cost.cached for cost in costs.values()))]
    demands += [(Path(root.path), sum(cost.stored for cost in costs.values()))] * root.is_local
    needed: Counter[int] = Counter()
    directories: dict[int, Path] = {}
    for directory, size in demands:
        existing_parent = get_existing_ancestor(directory)
        needed[existing_parent.stat().st_dev] += size
        directories[existing_parent.stat().st_dev] = existing_parent
    for disk, size in needed.items():
        free = shutil.disk_usage(directories[disk]).free
        # An interrupted run has already written part of it.
        min_size = REFUSAL_FRACTION * size
        if min_size > free and min_size > free + _measure_stored_bytes(root):
            yield (
                f"It needs about {format_bytes(size)} on the disk of {directories[disk]}, which "
                f"has {format_bytes(free)} free. Free some, give --out another disk, or move the "
                f"cache to one with {CACHE_VARIABLE}."
            )


def _measure_stored_bytes(root: Location) -> int:
    return root.fs.du(root.path) if root.is_local and root.exists() else 0
