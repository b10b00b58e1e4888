"""CUDA graphs on a CPU: record a step's operators with their arguments, and replay the record.

As in a real graph, tensor addresses, shapes and Python numbers are fixed by the capture, and an
operator that synchronises with the host is an error.
"""

from contextlib import contextmanager, nullcontext

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
HOST_FUNCTIONS = {"numpy", "tolist", "item", "cpu", "__array__", "tensor", "as_tensor"}
INDEXING_OPERATORS = {aten.index, aten.index_put, aten.index_put_}
SYNCHRONISING_TAGS = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


class RejectHostFunctions(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in HOST_FUNCTIONS:
            raise RuntimeError(f"{function.__name__} moves data between the host and the device")
        return function(*args, **kwargs or {})


def is_synchronising(operator, args):
    if operator.overloadpacket in INDEXING_OPERATORS:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    # A list or a number that torch turns into a tensor is copied from the host.
    return operator.overloadpacket is aten.lift_fresh or SYNCHRONISING_TAGS & {*operator.tags}


class EmulatedGraph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if is_synchronising(operator, args):
            raise RuntimeError(f"{operator} synchronises with the host")
        # Attention has the tag for its dropout, which is off.
        if torch.Tag.nondeterministic_seeded in operator.tags and "attention" not in str(operator):
            raise RuntimeError(f"{operator} uses the random generator")
        result = operator(*args, **kwargs or {})
        if not operator.is_view and torch.Tag.inplace_view not in operator.tags:
            call = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs or {}, result))
            self.calls.append((operator, *call))
        return result

    @torch.no_grad()
    def replay(self):
        for operator, args, kwargs, recorded in self.calls:
            result = operator(*args, **kwargs)
            for target, source in zip(tree_leaves(recorded), tree_leaves(result), strict=True):
                if isinstance(target, torch.Tensor) and target.data_ptr() != source.data_ptr():
                    target.copy_(source)


@contextmanager
def capture(graph, stream):
    with RejectHostFunctions(), graph:
        yield


def emulate_cuda_graphs(monkeypatch):
    """Make every `CudaGraphStep` that is created from now on capture its step, on the CPU."""
    monkeypatch.setattr("aeke.training.cuda_graph._supports_capture", lambda context: True)
    monkeypatch.setattr(torch.cuda, "Stream", object)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", EmulatedGraph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
