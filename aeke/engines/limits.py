"""The CPU and memory limits of this process, including those of its cgroup."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from aeke.errors import InputError

CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def get_cpu_count() -> int:
    """Return the smaller of the CPU affinity's size and the cgroup's quota, rounded up."""
    visible = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = [
        *_read_cgroup_values("", "cpu.max"),
        *_read_cgroup_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    limits = (math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit())
    return min([visible, *limits])


def get_memory_limit(configured_limit: str | None = None) -> int:
    """Return the minimum of physical memory, the cgroup limit and `configured_limit`, in bytes."""
    import psutil  # deferred: `aeke --help` imports this module

    cgroup_values = [
        *_read_cgroup_values("", "memory.max"),
        *_read_cgroup_values("memory", "memory.limit_in_bytes"),
    ]
    limits = [int(value) for [value] in cgroup_values if value.isdigit()]
    if configured_limit:
        limits.append(parse_size(configured_limit))
    return min([psutil.virtual_memory().total, *limits])


def parse_size(size: str) -> int:
    """Convert a size with a decimal or binary unit, such as "4GB" or "4GiB", to bytes."""
    match = re.fullmatch(r"\s*(\d+\.?\d*) ?([KMGT])(I?)B?\s*", size.upper())
    if not match or not float(match[1]):
        raise InputError(f"{size!r} is not a size, such as 4GiB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** (1 + "KMGT".index(match[2])))


def _read_cgroup_values(controller: str, *file_names: str) -> Iterator[list[str]]:
    """Yield the fields of `file_names` for this process's cgroup and for each ancestor.

    `controller` is "" for cgroup v2. A container may see its own cgroup mounted as the root.
    """
    membership = CGROUP_MEMBERSHIP_FILE.read_text() if CGROUP_MEMBERSHIP_FILE.exists() else ""
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            cgroup = Path(path.lstrip("/"))
            for ancestor in (cgroup, *cgroup.parents):
                directory = CGROUP_ROOT / controller / ancestor
                with suppress(OSError):
                    yield " ".join((directory / name).read_text() for name in file_names).split()
