"""Settings of the embedding trainer."""

import math
from dataclasses import dataclass, replace

from aeke.errors import require
from aeke.training.config import MAX_STEPS_PER_EPOCH, Schedule, ceil_power_of_two

MODELS = ("complex", "transe", "distmult", "simple", "tucker", "conve")
# A default dimension is halved, down to MIN_DIM, while the entity table has more than
# MAX_TABLE_SIZE numbers (2 GiB).
MAX_TABLE_SIZE, MIN_DIM = 1 << 29, 64

AUDIT_DIM = 256
# A small graph gets more epochs, to reach AUDIT_MIN_STEPS.
AUDIT_MIN_EPOCHS, AUDIT_MAX_EPOCHS, AUDIT_MIN_STEPS = 6, 24, 800
# Free text has a relation for every few triples. So an audit's dimension is also reduced until
# the relation vectors have about this many numbers.
AUDIT_RELATION_BUDGET_PER_TRIPLE, AUDIT_MIN_RELATION_BUDGET = 16, 1 << 19


@dataclass(frozen=True)
class LinkConfig:
    """A setting of None depends on the scoring function, or on the size of the graph."""

    model: str = MODELS[0]
    weights: bool = True  # whether each triple's loss is weighted by its confidence
    views: bool = False  # whether the paper's contrastive losses are added
    dim: int | None = None
    epochs: int = 42  # the maximum
    held_out: int = 2000  # validation triples for early stopping; with 0, every epoch is run
    group: int = 64  # triples of one relation, whose ends are each other's negatives
    groups: int | None = None  # in a step, split among the workers
    negatives: int = 64  # further negatives, shared by the whole step
    relation_weight: float = 1.0  # of the relation prediction loss, relative to either end's
    penalty: float | None = None  # N3's weight
    learning_rate: float | None = None  # Adagrad's, for the entities
    relation_learning_rate: float = 0.125
    layer_learning_rate: float = 0.02

    def __post_init__(self) -> None:
        require(self.model in MODELS, f"There is no model {self.model!r}: try {', '.join(MODELS)}.")
        rates = "learning_rate", "relation_learning_rate", "layer_learning_rate"
        for name in ("dim", "epochs", "group", "groups", *rates):
            value = getattr(self, name)
            is_valid = value is None or 0 < value < math.inf
            require(is_valid, f"links.{name} must be positive and finite, got {value}")
        for name in ("held_out", "negatives", "relation_weight", "penalty"):
            value = getattr(self, name)
            is_valid = value is None or 0 <= value < math.inf
            require(is_valid, f"links.{name} must be finite and at least 0, got {value}")

    def select_dim(self, entity_count: int, default_dim: int) -> int:
        limit = MAX_TABLE_SIZE / 2 / max(entity_count, 1)
        return self.dim or ceil_power_of_two(limit, MIN_DIM, default_dim)

    def build_schedule(self, triple_count: int, epoch_size: int | None = None) -> Schedule:
        """Return the schedule before early stopping. An epoch has `epoch_size` triples, or all."""
        group_count = triple_count / self.group
        minimum = ceil_power_of_two(group_count / 64, 2, 16)
        groups = self.groups or ceil_power_of_two(group_count / MAX_STEPS_PER_EPOCH, minimum, 512)
        steps = math.ceil((epoch_size or triple_count) / (self.group * groups))
        return Schedule(self.epochs, steps, groups, self.group)


def build_audit_link_config(
    triple_count: int, entity_count: int, relation_count: int, epochs: int | None, dim: int | None
) -> LinkConfig:
    """Return the settings of a plain audit's ComplEx, given the user's `epochs` and `dim`."""
    config = LinkConfig(held_out=0, dim=dim)
    relation_budget = max(
        AUDIT_RELATION_BUDGET_PER_TRIPLE * triple_count, AUDIT_MIN_RELATION_BUDGET
    )
    default_dim = ceil_power_of_two(relation_budget / 2 / relation_count, MIN_DIM, AUDIT_DIM)
    min_epochs = math.ceil(AUDIT_MIN_STEPS / config.build_schedule(triple_count).steps_per_epoch)
    epochs = epochs or min(max(AUDIT_MIN_EPOCHS, min_epochs), AUDIT_MAX_EPOCHS)
    return replace(config, epochs=epochs, dim=config.select_dim(entity_count, default_dim))
