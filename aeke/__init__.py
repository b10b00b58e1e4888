"""Find the wrong facts in a knowledge graph, and learn embeddings that they do not spoil.

result = aeke.audit("triples.tsv", out="workspace")
result.scores(top=100)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from aeke.errors import AekeError, HeldBackError, InputError, UnavailableError

if TYPE_CHECKING:
    from aeke.workflows.facade import Audit, audit, corrupt, estimate, open, prepare_graph

__version__ = "0.3.0"
__all__ = [
    "AekeError",
    "Audit",
    "HeldBackError",
    "InputError",
    "UnavailableError",
    "audit",
    "corrupt",
    "estimate",
    "open",
    "prepare_graph",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import aeke` and `aeke --help` load no library."""
    if name not in __all__:
        raise AttributeError(f"module 'aeke' has no attribute {name!r}")
    return getattr(import_module("aeke.workflows.facade"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
