"""The graph and its sampled neighbourhoods in DGL's types."""

import os
import shlex
import sys
import sysconfig
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
import torch

from aeke.errors import InputError
from aeke.graph.neighbourhoods import Neighbourhood

if TYPE_CHECKING:
    from dgl import DGLGraph


def import_dgl() -> ModuleType:
    os.environ.setdefault("DGLBACKEND", "pytorch")  # or it writes its choice to the user's home
    try:
        import dgl
        from dgl import create_block  # noqa: F401  (0.1.3 and a directory named dgl both lack it)
    except Exception as error:  # DGL 2 raises ImportError or OSError, depending on torch
        raise InputError(
            f"DGL cannot be imported ({type(error).__name__}: {error}). DGL 1.1.3 works with "
            "current torch; `pip install dgl` gives 0.1.3 or 2.x, which do not. To install it, run "
            f"in aeke's source directory:\n{_format_install_commands()}\n"
            "`aeke export DIR OUT --what dgl` works without DGL."
        ) from error
    return dgl


def _format_install_commands() -> str:
    """The Python 3.11 wheel works on later versions, but pip installs it only with --target."""
    pip = f"  {shlex.quote(sys.executable)} -m pip"
    site_packages = shlex.quote(sysconfig.get_path("platlib"))
    return (
        f"{pip} uninstall --yes dgl\n"
        f"{pip} install '.[dgl]'\n"
        f"{pip} install --no-deps --python-version 3.11 --only-binary=:all: "
        f"--target {site_packages} dgl==1.1.3"
    )


def build_dgl_blocks(sample: Neighbourhood, confidence: np.ndarray) -> list["DGLGraph"]:
    """Return the outer hop's block and then the inner hop's, in the order of a model's layers.

    `confidence` has one value per row of the graph. A block's targets are its first sources.
    """
    dgl = import_dgl()
    features = {
        dgl.NID: torch.tensor(sample.rows),
        "triple": torch.tensor(sample.triples),
        "confidence": torch.tensor(confidence[sample.rows], dtype=torch.float32),
    }
    blocks, sources = [], len(sample.rows)
    for neighbours in map(torch.from_numpy, (sample.second, sample.first)):
        present, targets = neighbours >= 0, len(neighbours)
        block = dgl.create_block((neighbours[present], present.nonzero()[:, 0]), sources, targets)
        for name, values in features.items():
            block.srcdata[name], block.dstdata[name] = values[:sources], values[:targets]
        blocks.append(block)
        sources = targets
    return blocks
