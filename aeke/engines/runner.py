"""The interface through which stages run in parallel: a map over shards, or a training launch."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol


class Runner(Protocol):
    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """Yield `function(item)` for each of `items`, in order.

        A call may run on another machine, and more than once. So `function` must be small and
        picklable, read its data through a manifest, and write any large result to the workspace.
        """

    def start_training_workers(self) -> None:
        """Start the processes of `launch` early, so that the maps before it need no others."""

    def launch(self, worker: Callable[[], None]) -> None:
        """Run `worker` in each training process, with torch.distributed initialized among them.

        After a failure it runs again, possibly on a different number of processes, so it must
        resume from its own checkpoints. Later calls reuse the processes.
        """


class LocalRunner:
    """Runs everything in this process. Each call does its own multithreading."""

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        return map(function, items)

    def start_training_workers(self) -> None:
        """Do nothing, since `launch` uses this process."""

    def launch(self, worker: Callable[[], None]) -> None:
        worker()
