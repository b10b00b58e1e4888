import os
import subprocess
import sys

import pyarrow as pa
import pytest

import aeke
from aeke.engines import limits
from aeke.engines.libraries import configure_libraries

VARIABLES = ("OMP_NUM_THREADS", "GOMP_SPINCOUNT", "NUMBA_CACHE_DIR")
MOCK_QUOTA = "import os; os.cpu_count, os.sched_getaffinity = lambda: 64, lambda _: range(1)\n"
# File permissions do not apply to root, so `os.access` is mocked.
MOCK_READ_ONLY = (
    "import os; os.access = lambda path, mode: mode == os.F_OK and os.path.exists(path)\n"
)


def run_python(program, **variables):
    """Return the words that `program` prints in a new interpreter."""
    inherited = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, env=inherited | variables, text=True).split()


@pytest.fixture
def one_cpu_quota(monkeypatch):
    """Mock a quota of one CPU, in a process whose Arrow pool has seven threads."""
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(limits, "get_cpu_count", lambda: 1)
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    thread_count = pa.cpu_count()
    pa.set_cpu_count(7)
    yield
    pa.set_cpu_count(thread_count)


def test_importing_aeke_does_not_change_the_process(tmp_path):
    program = """
import gc, signal, sys, threading, warnings
import pyarrow, numpy, threadpoolctl
pyarrow.set_cpu_count(7)

def get_state():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    pools = pyarrow.cpu_count(), threadpoolctl.threadpool_info(), threading.active_count()
    return dict(os.environ), pools, handlers, gc.get_threshold(), list(warnings.filters)

before, modules = get_state(), set(sys.modules)
import aeke
assert get_state() == before
new_packages = {name.partition(".")[0] for name in set(sys.modules) - modules}
assert new_packages - sys.stdlib_module_names == {"aeke"}
from aeke import *
assert get_state()[:2] == before[:2]"""
    run_python(MOCK_QUOTA + MOCK_READ_ONLY + program, TMPDIR=str(tmp_path))
    assert list(tmp_path.iterdir()) == []


def test_a_python_call_limits_threads_and_restores_them(one_cpu_quota, tmp_path):
    assert aeke.estimate([("a", "r", "b")], tmp_path).cores == 1
    assert pa.cpu_count() == 7
    assert os.environ.keys().isdisjoint(VARIABLES)


def test_an_audit_method_limits_threads(one_cpu_quota):
    class MockManifest:
        def __getattr__(self, name):
            raise RuntimeError(f"thread count {pa.cpu_count()}")

    with pytest.raises(RuntimeError, match="thread count 1"):
        aeke.Audit(MockManifest()).info()
    assert pa.cpu_count() == 7


def test_the_user_thread_count_takes_precedence(one_cpu_quota, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    with configure_libraries():
        assert (pa.cpu_count(), os.environ["OMP_NUM_THREADS"]) == (7, "7")


def test_the_command_line_configures_libraries_before_it_imports_them():
    program = """
import sys
from aeke.cli import main
assert not {"numpy", "pyarrow", "torch", "numba"} & set(sys.modules)
main.app = lambda *_, **__: print(__import__("pyarrow").cpu_count(), os.environ["GOMP_SPINCOUNT"])
main.main([])"""
    assert run_python(MOCK_QUOTA + program) == ["1", "2000"]


def test_compiled_code_is_cached_when_the_install_and_home_are_read_only(tmp_path):
    (tmp_path / "kernels.py").write_text(
        "import numba\nnegate = numba.njit(cache=True)(lambda x: -x)"
    )
    program = f"""
import numba, sys
from aeke.engines.libraries import configure_libraries
sys.path.append({str(tmp_path)!r})
with configure_libraries():
    from kernels import negate
negate(1)
print(sum(negate.stats.cache_hits.values()))"""
    hit_counts = [run_python(MOCK_READ_ONLY + program, TMPDIR=str(tmp_path)) for _ in range(2)]
    assert hit_counts == [["0"], ["1"]]
    [directory] = tmp_path.glob("aeke-compiled-*")
    assert list(directory.rglob("*.nbi"))
    assert directory.stat().st_mode & 0o777 == 0o700
