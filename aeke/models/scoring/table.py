"""Every scoring function, by the name that `--model` takes."""

from aeke.models.scoring.function import ScoringFunction
from aeke.models.scoring.layered import ConvE, TuckER
from aeke.models.scoring.shallow import ComplEx, DistMult, SimplE, TransE

FUNCTIONS: dict[str, type[ScoringFunction]] = {
    "complex": ComplEx,
    "transe": TransE,
    "distmult": DistMult,
    "simple": SimplE,
    "tucker": TuckER,
    "conve": ConvE,
}
