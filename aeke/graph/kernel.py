"""The `kernel` decorator, which compiles allocation-free inner loops with numba."""

import functools
from collections.abc import Callable
from typing import Any

import numba
from numba.extending import typeof_impl

# Kernels allocate nothing, so reference counting (`_nrt`) is disabled: it would dominate their run
# time and double their compile time. They are always inlined, because a call binds to whichever
# copy was loaded first, so compiled and cached runs would otherwise round differently.
OPTIONS: dict[str, Any] = {
    "fastmath": True,
    "error_model": "numpy",
    "forceinline": True,
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
CALLEE_OPTIONS: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True}


class kernel:
    """Compile a function as a cached entry point for Python, and as a callee for other kernels.

    The callee has no CPython wrapper, which saves a quarter of the compile time.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.entry_point = numba.njit(cache=True, nogil=True, **OPTIONS)(function)
        self.callee = numba.njit(**CALLEE_OPTIONS)(function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.entry_point(*args, **kwargs)


@typeof_impl.register(kernel)
def _get_numba_type(function: kernel, _: object) -> numba.types.Type:
    return numba.typeof(function.callee)
