"""Settings of the paper's model. The paper's ablations are values of these."""

from dataclasses import dataclass
from typing import Literal

from aeke.errors import require

Loss = Literal["embedding", "local_global", "structure_attribute"]
Fanout = tuple[int, int]

DEFAULT_DIM = 64


@dataclass(frozen=True)
class ModelConfig:
    dim: int | None = None  # of an audit's embeddings, under either method
    width: int = 32  # of each of a triple's three parts, in both views
    encoder: Literal["bilstm", "lstm", "concat"] = "bilstm"
    aggregation: Literal["attention", "mean"] = "attention"
    attributes: bool = True
    max_attributes: int = 32  # per entity; an entity with more uses a fixed sample
    fanout: Fanout = (4, 2)  # neighbours of a triple at each hop, in training
    scoring_fanout: Fanout = (8, 2)
    losses: tuple[Loss, ...] = ("embedding", "local_global", "structure_attribute")
    margin: float = 1.0  # γ in Eq. 1
    temperature: float = 0.2  # τ in Eq. 12 and 13
    embedding_weight: float = 10.0  # β in Eq. 19
    global_weight: float = 0.1  # λ1 in Eq. 18
    attribute_weight: float = 0.01  # λ2 in Eq. 18

    def __post_init__(self) -> None:
        for name in ("dim", "width", "max_attributes", "margin", "temperature"):
            value = getattr(self, name)
            require(value is None or value > 0, f"model.{name} must be positive, got {value}")
        require(self.width % 2 == 0, f"model.width must be even, got {self.width}")
        for name in ("fanout", "scoring_fanout"):
            value = getattr(self, name)
            require(
                all(count > 0 and count % 2 == 0 for count in value),
                f"model.{name} must be positive and even (half for each end), got {list(value)}",
            )
        require(len(self.losses) > 0, "model.losses must name at least one loss")
        for name in ("embedding_weight", "global_weight", "attribute_weight"):
            value = getattr(self, name)
            require(value >= 0, f"model.{name} cannot be negative, got {value}")

    @property
    def embedding_dim(self) -> int:
        """The dimension of the paper's model."""
        return self.dim or DEFAULT_DIM
