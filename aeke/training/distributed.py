"""A worker's view of a torch.distributed run. A single process is a run of world size 1."""

from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

MAX_GPU_MEMORY_FRACTION = 0.5  # of the free memory, for tables; the rest is for activations


def select_device() -> torch.device:
    """Return this process's GPU, which a launcher sets with torch.cuda.set_device, or the CPU."""
    if torch.cuda.is_available() and not (dist.is_initialized() and dist.get_backend() == "gloo"):
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


@dataclass(frozen=True)
class DistributedContext:
    """Every worker must call `wrap_model` and the collectives, in the same order."""

    rank: int
    world_size: int
    device: torch.device

    @classmethod
    def get_current(cls) -> "DistributedContext":
        if dist.is_initialized():
            return cls(dist.get_rank(), dist.get_world_size(), select_device())
        return cls(0, 1, select_device())

    def fits_on_gpu(self, byte_count: int) -> bool:
        if self.device.type != "cuda":
            return False
        return byte_count <= MAX_GPU_MEMORY_FRACTION * torch.cuda.mem_get_info(self.device)[0]

    def can_sample_on_device(self, byte_count: int) -> bool:
        """Return whether this is a single GPU process with room for `byte_count` more bytes."""
        return self.world_size == 1 and self.fits_on_gpu(byte_count)

    def wrap_model(self, model: nn.Module, find_unused_parameters: bool = False) -> nn.Module:
        """Return the module to call so that its gradients are averaged over the workers."""
        if self.world_size == 1 or not any(p.requires_grad for p in model.parameters()):
            return model
        return DistributedDataParallel(model, find_unused_parameters=find_unused_parameters)

    def all_to_all(self, rows: Tensor, send_counts: list[int], receive_counts: list[int]) -> Tensor:
        """Send `send_counts[w]` consecutive rows to worker w. Return the rows received, by rank."""
        rows = rows.to(self.device).contiguous()
        if self.world_size == 1:
            return rows
        received = rows.new_empty(sum(receive_counts), *rows.shape[1:])
        dist.all_to_all_single(received, rows, receive_counts, send_counts)
        return received

    def all_reduce_max(self, values: Tensor) -> Tensor:
        """Return the elementwise maximum over the workers, on the device of `values`."""
        return self._all_reduce(values, dist.ReduceOp.MAX)

    def all_reduce_sum(self, values: Tensor) -> Tensor:
        """Return the elementwise sum over the workers, on the device of `values`."""
        return self._all_reduce(values, dist.ReduceOp.SUM)

    def barrier(self) -> None:
        self.all_reduce_max(torch.zeros(1))

    def _all_reduce(self, values: Tensor, operation: "dist.ReduceOp.RedOpType") -> Tensor:
        if self.world_size == 1:
            return values
        reduced = values.to(self.device, copy=True)
        dist.all_reduce(reduced, operation)
        return reduced.to(values.device)


SINGLE_CPU = DistributedContext(0, 1, torch.device("cpu"))
