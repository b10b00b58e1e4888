"""Capture a step as a CUDA graph and replay it, so that the host launches one kernel per step."""

import os
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from aeke import progress
from aeke.training.distributed import DistributedContext

ENABLE_VARIABLE = "AEKE_CUDA_GRAPHS"  # 0 runs every step eagerly
WARMUP_CALLS = 3  # they create optimizer state and cuBLAS workspaces, which a capture must not
# Atomic additions round in any order, so two runs of a step differ slightly. This is the largest
# accepted norm of that difference, relative to the norm of the step's update.
REPLAY_TOLERANCE = 0.2
STATE_COPIES = 4  # the comparison's peak memory, in copies of the step's state

type Outputs = Sequence[Tensor]


def autocast_bfloat16(device: torch.device, enabled: bool = True) -> torch.autocast:
    """Use bfloat16 on a GPU that has it natively. The weight cache is unsafe in a CUDA graph."""
    enabled = enabled and device.type == "cuda" and torch.cuda.is_bf16_supported(False)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


class CudaGraphStep:
    """Call `function` as a CUDA graph in a single GPU process, and eagerly anywhere else.

    Every call runs the step exactly once. The first replay is compared with an eager run from the
    same state. If it differs, or if the capture fails, the user is told and the step stays eager.

    Args:
        function: takes device tensors of constant shapes and returns a sequence of detached
            tensors, possibly empty. It must not read a value back to the host, branch on one, or
            use torch's random generator. Whatever varies between calls, such as a learning rate
            or a sampling key, must be an argument or a tensor that is updated in place.
        context: the worker's device and world size.
        get_state: returns every tensor that `function` updates in place.
    """

    def __init__(
        self,
        function: Callable[..., Outputs],
        context: DistributedContext,
        get_state: Callable[[], Iterable[Tensor]] = tuple,
    ) -> None:
        self._function, self._get_state = function, get_state
        self._is_eager = not _supports_capture(context)
        self._call_count = 0
        self._stream = None if self._is_eager else torch.cuda.Stream()
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: Sequence[Tensor] = ()
        self._outputs: Outputs = ()

    @property
    def is_captured(self) -> bool:
        return self._graph is not None

    def __call__(self, *inputs: Tensor) -> Outputs:
        """Run one step. The next call may overwrite the returned tensors."""
        if self._graph is not None:
            self._copy_inputs(inputs)
            self._graph.replay()
            return self._outputs
        if self._stream is None or self._is_eager:
            return self._function(*inputs)
        self._call_count += 1
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):  # the default stream cannot be captured
            is_warm = self._call_count > WARMUP_CALLS
            outputs = self._run_and_capture(inputs) if is_warm else self._function(*inputs)
        torch.cuda.synchronize()
        return outputs

    def _copy_inputs(self, inputs: Sequence[Tensor]) -> None:
        for buffer, tensor in zip(self._inputs, inputs, strict=True):
            if buffer.shape != tensor.shape:  # `copy_` would broadcast
                raise ValueError(f"Expected an input of shape {buffer.shape}, got {tensor.shape}.")
            buffer.copy_(tensor)

    def _run_and_capture(self, inputs: Sequence[Tensor]) -> Outputs:
        state = [tensor.detach() for tensor in self._get_state()]
        initial = [tensor.clone() for tensor in state]
        outputs = [tensor.clone() for tensor in self._function(*inputs)]
        expected = [tensor.clone() for tensor in state]
        # The capture sees zeros, so a step that keeps an input's value fails the comparison.
        self._inputs = [torch.zeros_like(tensor) for tensor in inputs]
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(graph, stream=self._stream):
                self._outputs = self._function(*self._inputs)
        except RuntimeError as error:
            self._disable_capture(f"the capture failed with {error}")
        else:
            _copy_all(state, initial)
            self._copy_inputs(inputs)
            graph.replay()
            actual = [*state, *self._outputs]
            zeros = map(torch.zeros_like, outputs)
            if all(map(_is_close, actual, [*expected, *outputs], [*initial, *zeros])):
                self._graph = graph
            else:
                self._disable_capture("its replay differed from the eager step")
        _copy_all(state, expected)
        return outputs

    def _disable_capture(self, cause: str) -> None:
        self._is_eager = True
        progress.log_message(f"Running without a CUDA graph, which is slower, because {cause}")


def _supports_capture(context: DistributedContext) -> bool:
    is_single_gpu = context.device.type == "cuda" and context.world_size == 1
    return is_single_gpu and os.environ.get(ENABLE_VARIABLE) != "0"


def _copy_all(targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


def _is_close(actual: Tensor, expected: Tensor, initial: Tensor) -> bool:
    error, update = ((tensor.float() - expected.float()).norm() for tensor in (actual, initial))
    return bool(error <= REPLAY_TOLERANCE * update)
