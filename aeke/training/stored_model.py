"""A model's dense state as named tensors: "model/PARAMETER" and "optimiser/PARAMETER/MOMENT"."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from aeke.store.manifest import Manifest
from aeke.training.checkpoints import State, read_tensors
from aeke.training.stored_vectors import locate_dense_file


@contextmanager
def seed_torch(seed: int) -> Iterator[None]:
    """Seed torch's global generator for the block, and then restore the caller's state."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def get_dense_state(model: nn.Module, optimiser: torch.optim.Optimizer) -> State:
    state = {}
    for name, parameter in model.named_parameters():
        state[f"model/{name}"] = parameter.detach()
        state |= {f"optimiser/{name}/{k}": v for k, v in optimiser.state.get(parameter, {}).items()}
    return state


def load_dense_state(
    state: State, model: nn.Module, optimiser: torch.optim.Optimizer | None = None
) -> None:
    model.load_state_dict(select_prefix(state, "model/"))
    if optimiser:
        names = {parameter: name for name, parameter in model.named_parameters()}
        parameters = (one for group in optimiser.param_groups for one in group["params"])
        moments = [select_prefix(state, f"optimiser/{names[one]}/") for one in parameters]
        trained = {index: moment for index, moment in enumerate(moments) if moment}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": trained})


def select_prefix(state: State, prefix: str) -> State:
    """Return the entries whose keys start with `prefix`, with the prefix removed."""
    return {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}


def read_dense_state(manifest: Manifest, table: str) -> State:
    return read_tensors(locate_dense_file(manifest, table))
