"""The `[train]` settings, and the schedule that they give the paper's model."""

import math
from dataclasses import dataclass

from aeke.errors import require

# An embedding memorises the errors that it sees often, so few epochs detect best. A small graph
# gets more, so that the dense layers have MIN_STEPS steps.
MIN_EPOCHS, MAX_EPOCHS, MIN_STEPS = 3, 10, 300
MAX_STEPS_PER_EPOCH = 2048  # above it the batch grows, so that more workers can share a step
# Four micro-batches are too little work for two workers. From this many triples a step has eight,
# at twice the learning rate, which learns as much in an epoch.
LARGE_TRIPLE_COUNT = 1 << 18
LEARNING_RATE, LARGE_BATCH_LEARNING_RATE = 0.003, 0.006


@dataclass(frozen=True)
class Schedule:
    epochs: int
    steps_per_epoch: int
    micro_batches: int  # in a step, split among the workers
    micro_batch: int  # triples in each

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    @property
    def batch_size(self) -> int:
        return self.micro_batches * self.micro_batch


@dataclass(frozen=True)
class TrainConfig:
    """A setting of None depends on the size of the graph, and never on the number of workers.

    `epochs` applies to both methods, and the others only to the paper's model.
    """

    epochs: int | None = None  # 0 skips the stage
    micro_batch: int | None = None  # triples that are contrasted with each other
    micro_batches: int | None = None  # in a step
    group: int = 8  # triples around one entity
    learning_rate: float | None = None  # Adam's, for the dense layers
    entity_learning_rate: float = 0.15  # row-wise Adagrad's, for the entity table

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_valid = value is None or value > 0 or (name == "epochs" and value == 0)
            require(is_valid, f"train.{name} must be positive, got {value}")

    def build_schedule(self, triple_count: int, epoch_size: int | None = None) -> Schedule:
        """An epoch has `epoch_size` triples, or all. That does not change the number of epochs."""
        size = self.micro_batch or ceil_power_of_two(triple_count / 256, 32, 256)
        min_count = 8 if triple_count >= LARGE_TRIPLE_COUNT else 4
        count = ceil_power_of_two(triple_count / size / MAX_STEPS_PER_EPOCH, min_count, 512)
        count = self.micro_batches or count
        steps = math.ceil(triple_count / (size * count))
        epochs = self.epochs or min(max(MIN_EPOCHS, math.ceil(MIN_STEPS / steps)), MAX_EPOCHS)
        steps = math.ceil(epoch_size / (size * count)) if epoch_size else steps
        return Schedule(epochs, steps, count, size)

    def get_learning_rate(self, schedule: Schedule) -> float:
        is_large = schedule.micro_batches >= 8
        return self.learning_rate or (LARGE_BATCH_LEARNING_RATE if is_large else LEARNING_RATE)


def ceil_power_of_two(value: float, minimum: int, maximum: int) -> int:
    return min(max(1 << math.ceil(math.log2(max(value, 1))), minimum), maximum)
