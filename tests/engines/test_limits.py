import os

import pytest

from aeke.engines import limits
from aeke.engines.duckdb import duckdb_engine
from aeke.errors import InputError
from aeke.store.location import Location

GIB = 1 << 30


@pytest.fixture
def mock_cgroup(tmp_path, monkeypatch):
    """Return a function that mocks the cgroup files of a machine with 64 CPUs."""

    def write_files(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(limits, "CGROUP_MEMBERSHIP_FILE", tmp_path / "membership")
        monkeypatch.setattr(limits, "CGROUP_ROOT", tmp_path)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))

    return write_files


def test_the_lowest_limit_among_ancestor_cgroups_applies(mock_cgroup):
    pod = {"pod/cpu.max": "250000 100000", "pod/memory.max": 2 * GIB}
    job = {"pod/job/cpu.max": "max 100000", "pod/job/memory.max": "max"}
    mock_cgroup("0::/pod/job", pod | job)
    assert (limits.get_cpu_count(), limits.get_memory_limit()) == (3, 2 * GIB)
    assert (limits.get_memory_limit("1GiB"), limits.get_memory_limit("8GiB")) == (GIB, 2 * GIB)


def test_a_cgroup_v1_container_reads_its_limits_from_the_root(mock_cgroup):
    cpu = {"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 100000}
    membership = "4:memory:/docker/ab\n2:cpu,cpuacct:/docker/ab\n0::/"
    mock_cgroup(membership, cpu | {"memory/memory.limit_in_bytes": GIB})
    assert (limits.get_cpu_count(), limits.get_memory_limit()) == (1, GIB)


def test_an_unlimited_cgroup_gives_the_machine_limits(mock_cgroup):
    cpu = {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}
    mock_cgroup("4:memory:/\n1:cpu:/", cpu | {"memory/memory.limit_in_bytes": 2**63 - 4096})
    assert limits.get_cpu_count() == 64
    assert GIB < limits.get_memory_limit() < 2**50


def test_duckdb_settings_follow_the_cgroup_memory_limit(mock_cgroup, tmp_path):
    mock_cgroup("0::/", {"memory.max": 500 << 20})
    with duckdb_engine(Location.of(tmp_path)) as sql:
        rows = sql.fetch_rows("SELECT current_setting('memory_limit'), current_setting('threads')")
    assert rows == [("300.0 MiB", 1)]


def test_parse_size_accepts_decimal_and_binary_units():
    sizes = ["4GiB", "4 gb", "1.5MiB", "2T"]
    assert [*map(limits.parse_size, sizes)] == [4 * GIB, 4 * 10**9, 3 << 19, 2 * 10**12]
    for text in ("plenty", "4", "0GB", "-1GB"):
        with pytest.raises(InputError, match="not a size"):
            limits.parse_size(text)
