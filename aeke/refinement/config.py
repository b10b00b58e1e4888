"""Settings of `refine`."""

import math
from dataclasses import dataclass, field

from aeke.errors import require
from aeke.evidence.kinds import SINGLE_KINDS
from aeke.formats.extensions import RULES

MAX_CANDIDATES = 3_000_000  # triples and types
# Each method's embeddings, as a scoring function and a kind of type gating.
METHODS: dict[str, tuple[tuple[str, str], ...]] = {
    "typee-complex": (("complex", "explicit"),),
    "typee-conve": (("conve", "explicit"),),
    "psl": (),
    "complex": (("complex", "none"),),
    "conve": (("conve", "none"),),
    "implicit-complex": (("complex", "implicit"),),
    "implicit-conve": (("conve", "implicit"),),
    "alpha-complex": (("complex", "none"),),
    "alpha-conve": (("conve", "none"),),
    "conve+complex": (("conve", "none"), ("complex", "none")),
}


@dataclass(frozen=True)
class Weights:
    """The weights of PSL-KGI's squared hinge losses."""

    rule: float = 100.0
    same_entity: float = 25.0
    statement: float = 10.0  # per input triple and source
    detector: float = 20.0
    feedback: float = 10.0
    type: float = 2.5  # multiplies the weight of observations of types
    false_prior: float = 0.1
    true_prior: float = 0.05

    def __post_init__(self) -> None:
        for name, weight in vars(self).items():
            require(0 <= weight < math.inf, f"{name} cannot be negative or infinite, got {weight}")
            if name in ("rule", "same_entity", "statement", "false_prior"):
                require(weight > 0, f"{name} must be positive, got {weight}")


@dataclass(frozen=True)
class RefineConfig:
    method: str = "typee-complex"
    detector: bool = True  # whether the audit's confidence is one more extractor
    mine: bool | None = None  # by default true, unless the ontology was mined and exported
    rules: tuple[str, ...] = RULES  # the kinds that are used, whether given or mined
    sources: tuple[tuple[str, float], ...] = ()  # a source's weight, as a multiple of `statement`
    probes: tuple[str, ...] = ("uniform", "slot")  # kinds of corruption, if there is no detector
    rounds: int = 6  # the maximum
    early_stop: bool = True
    growth: float = 0.1  # the maximum number of triples that TypeE adds, as a fraction of the graph
    # TypeE's feedback is positive from `positive` standard deviations above the kept triples' mean
    # plausibility, and negative from `negative` below that of the false examples.
    positive: float = 0.5
    negative: float = 0.75
    epochs: int = 4
    dim: int = 64
    type_dim: int = 16  # of the implicit and of the explicit type vectors
    folds: int = 4
    weights: Weights = field(default_factory=Weights)

    def __post_init__(self) -> None:
        methods = ", ".join(METHODS)
        require(self.method in METHODS, f"There is no method {self.method!r}: try {methods}.")
        for name, known in (("rules", RULES), ("probes", SINGLE_KINDS)):
            for item in getattr(self, name):
                require(item in known, f"{name} cannot hold {item!r}. Use {', '.join(known)}")
        require(bool(self.probes), "probes cannot be empty")
        for name in ("rounds", "epochs", "dim", "type_dim"):
            value = getattr(self, name)
            require(1 <= value <= 4096, f"{name} must be from 1 to 4,096, got {value}")
        require(self.dim % 8 == 0, f"dim must be divisible by 8, got {self.dim}")
        require(2 <= self.folds <= 64, f"folds must be from 2 to 64, got {self.folds}")
        require(0 <= self.growth <= 1, f"growth must be from 0 to 1, got {self.growth}")
        require(
            math.isfinite(self.positive + self.negative),
            f"positive and negative must be finite, got {self.positive} and {self.negative}",
        )
        for source, weight in self.sources:
            require(
                0 <= weight < math.inf,
                f"The weight of {source!r} cannot be negative or infinite, got {weight}",
            )
