"""Configure the numerical libraries' thread pools and JIT cache for the duration of a call."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from aeke.engines import limits
from aeke.engines.process import override_environment
from aeke.store.directories import create_private_directory, get_user_cache_directory, is_writable

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# By default OpenMP threads busy-wait for milliseconds at a barrier. On a machine with other load,
# that multiplied the CPU time of training by seven.
OPENMP_SPIN_COUNT = 2000
# The getter and the setter of each library's thread count.
THREAD_COUNT_ACCESSORS = {
    "pyarrow": ("cpu_count", "set_cpu_count"),
    "torch": ("get_num_threads", "set_num_threads"),
}


@contextmanager
def configure_libraries() -> Iterator[None]:
    """Limit threads to the CPU quota, and give numba a writable cache. Also a decorator.

    Environment variables that the user has set take precedence. On exit, the environment and the
    thread counts are restored. A library that is first imported in the block keeps its settings.
    """
    defaults = {"GOMP_SPINCOUNT": str(OPENMP_SPIN_COUNT)}
    if (cpu_count := limits.get_cpu_count()) < (os.cpu_count() or 1):
        defaults["OMP_NUM_THREADS"] = str(cpu_count)
    # numba caches beside the source or in the user's cache, and raises if it can write to neither.
    if not any(map(is_writable, (PACKAGE_DIRECTORY, get_user_cache_directory()))):
        directory = create_private_directory(tempfile.gettempdir(), "aeke-compiled")
        defaults["NUMBA_CACHE_DIR"] = str(directory)
    variables = {name: value for name, value in defaults.items() if name not in os.environ}

    with ExitStack() as stack:
        if "NUMBA_CACHE_DIR" in variables:
            stack.callback(_reload_numba_config)
        stack.enter_context(override_environment(variables))
        if "NUMBA_CACHE_DIR" in variables:
            _reload_numba_config()
        if "OMP_NUM_THREADS" in variables:
            stack.enter_context(_limit_loaded_thread_pools(cpu_count))
        yield


def _reload_numba_config() -> None:
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()


@contextmanager
def _limit_loaded_thread_pools(thread_count: int) -> Iterator[None]:
    """Libraries read OMP_NUM_THREADS at import, so those already imported need a call."""
    from threadpoolctl import threadpool_limits

    with ExitStack() as stack:
        for name, (getter, setter) in THREAD_COUNT_ACCESSORS.items():
            if module := sys.modules.get(name):
                previous_count = getattr(module, getter)()
                stack.callback(getattr(module, setter), previous_count)
                getattr(module, setter)(min(previous_count, thread_count))
        stack.enter_context(threadpool_limits(thread_count, "blas"))
        yield
