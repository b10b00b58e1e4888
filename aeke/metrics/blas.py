"""Run BLAS on one thread, so that a result does not depend on the number of cores."""

import functools
from contextlib import AbstractContextManager

import scipy.linalg  # noqa: F401  (the controller finds only the libraries that are loaded)
from threadpoolctl import ThreadpoolController

# Creating a controller inspects every loaded library, which takes longer than a small fit.
_get_controller = functools.cache(ThreadpoolController)


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit the BLAS libraries of numpy and scipy to one thread in a `with` block."""
    return _get_controller().limit(limits=1, user_api="blas")
