"""Settings of the default method, under `[fusion]`."""

from dataclasses import dataclass

from aeke.errors import require
from aeke.evidence.kinds import GROUP_KINDS, MISSING_COMPANION, SINGLE_KINDS
from aeke.store.migrations import REMOVED_SIGNALS

# The keys of FEATURE_GROUPS. Importing that registry would load numba.
FEATURE_GROUP_NAMES = (
    *("cardinality", "roles", "peers", "siblings", "paths", "closeness"),
    *("traits", "values", "names", "ontology"),
)
SIGNAL_NAMES = (*FEATURE_GROUP_NAMES, "provenance")
PROBE_NAMES = (*SINGLE_KINDS, *GROUP_KINDS, MISSING_COMPANION)


@dataclass(frozen=True)
class FusionConfig:
    signals: tuple[str, ...] = SIGNAL_NAMES  # the feature groups, and the provenance source
    probes: tuple[str, ...] = PROBE_NAMES  # the kinds of corruption
    patterns: bool = True  # whether findings are reported, and the patterns source is used
    disabled_sources: tuple[str, ...] = ()
    sample: int = 300_000  # real triples to train on, and as many corruptions and block entries
    networks: int = 4  # members of the local view's ensemble
    steps: int = 600
    width: int = 128  # of the local view's first layer
    attention_width: int = 32
    flag_precision: float = 0.7  # a lower bound on the precision of the flagged triples

    def __post_init__(self) -> None:
        for name in REMOVED_SIGNALS:
            require(
                name not in self.signals,
                f"The detector no longer has the signal {name!r}. Delete it from fusion.signals",
            )
        for field, known in (("signals", SIGNAL_NAMES), ("probes", PROBE_NAMES)):
            for name in getattr(self, field):
                require(name in known, f"{field} cannot hold {name!r}. Use {', '.join(known)}")
        require(
            bool(self.feature_groups), f"signals must hold one of {', '.join(FEATURE_GROUP_NAMES)}"
        )
        require(
            bool({*SINGLE_KINDS} & {*self.probes}),
            f"probes must hold one of {', '.join(SINGLE_KINDS)}",
        )
        limits = {
            "sample": (1000, 5_000_000),
            "networks": (1, 64),
            "steps": (1, 1_000_000),
            "width": (8, 4096),
            "attention_width": (8, 512),
            "flag_precision": (0, 1),
        }
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            require(low <= value <= high, f"{name} must be from {low:,} to {high:,}, got {value}")

    @property
    def feature_groups(self) -> tuple[str, ...]:
        return tuple(name for name in FEATURE_GROUP_NAMES if name in self.signals)

    def is_source_enabled(self, name: str) -> bool:
        switches = {"provenance": "provenance" in self.signals, "patterns": self.patterns}
        return name not in self.disabled_sources and switches.get(name, True)
