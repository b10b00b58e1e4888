"""Checkpoints: safetensors files in fixed blocks of rows, which any number of workers can load."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import safetensors.torch
from torch import Tensor

from aeke.store.location import Location
from aeke.training.distributed import DistributedContext
from aeke.training.stored_vectors import DENSE

MARKER = "checkpoint.json"  # written last: a directory without it is incomplete
EPOCHS_KEY = "epochs"  # in the dense state of a run that early stopping may shorten

State = dict[str, Tensor]


def read_tensors(file: Location) -> State:
    return safetensors.torch.load(file.read_bytes())


def write_tensors(file: Location, state: State) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in state.items()}
    file.write_bytes(safetensors.torch.save(tensors))


@dataclass(frozen=True)
class Checkpoint:
    parent: Location
    step: int  # the number of completed steps

    @classmethod
    def find_latest(cls, parent: Location) -> "Checkpoint | None":
        """Return the last complete checkpoint in `parent`, if there is one."""
        markers = [
            child / MARKER for child in parent.list_children() if child.name.startswith("step-")
        ]
        steps = [marker.read_json()["step"] for marker in markers if marker.exists()]
        return cls(parent, max(steps)) if steps else None

    @property
    def directory(self) -> Location:
        return self.parent / f"step-{self.step}"

    def save(
        self,
        dense: State,
        blocks: Mapping[str, Iterable[tuple[int, State]]],
        context: DistributedContext,
    ) -> None:
        """Write the checkpoint, then delete the earlier ones. Every worker must call it.

        Args:
            dense: the state that every worker has. Rank 0 writes it.
            blocks: for each sharded table's name, this worker's (block index, state) pairs.
        """
        for name, owned_blocks in blocks.items():
            for block_index, state in owned_blocks:
                write_tensors(self._get_block_file(name, block_index), state)
        if context.rank == 0:
            write_tensors(self.directory / DENSE, dense)
        context.barrier()
        if context.rank == 0:
            (self.directory / MARKER).write_json({"step": self.step})
            for child in self.parent.list_children():
                if child.name.startswith("step-") and child != self.directory:
                    child.remove()
        context.barrier()

    def read_dense(self) -> State:
        return read_tensors(self.directory / DENSE)

    def restore_blocks(self, name: str, blocks: Iterable[tuple[int, State]]) -> None:
        """Copy the stored blocks of table `name` into the tensors of `blocks`."""
        for block_index, state in blocks:
            for key, stored in read_tensors(self._get_block_file(name, block_index)).items():
                state[key].copy_(stored)

    def list_model_files(self) -> list[Location]:
        return [
            file for file in self.directory.list_children() if file.name.endswith(".safetensors")
        ]

    def _get_block_file(self, name: str, block_index: int) -> Location:
        return self.directory / f"{name}-{block_index:06d}.safetensors"
