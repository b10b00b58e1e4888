"""ComplEx's product, for torch tensors and numpy arrays alike. It imports neither."""

from collections.abc import Sequence
from typing import Any


def multiply_complex(x: Sequence[Any], y: Sequence[Any]) -> tuple[Any, Any]:
    """Multiply two (real, imaginary) pairs of arrays elementwise."""
    (a, b), (c, d) = x, y
    return a * c - b * d, a * d + b * c
