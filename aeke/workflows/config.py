"""Every setting, in the sections of a TOML file."""

import difflib
import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from aeke.errors import InputError, require
from aeke.evidence.config import FusionConfig
from aeke.formats.config import ReadConfig
from aeke.models.config import ModelConfig
from aeke.ontology.constraints import UserConstraint
from aeke.prepare.config import PrepareConfig
from aeke.refinement.config import RefineConfig
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.redaction import redact_secrets
from aeke.training.config import TrainConfig
from aeke.training.links.config import LinkConfig
from aeke.workflows.constraint_files import read_constraint_files
from aeke.workflows.resources import Resources

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None

# Settings that are also options of the commands and keywords in Python, and their sections.
OPTION_SECTIONS = {
    "method": None,
    "seed": None,
    "constraints": None,
    "columns": "read",
    "on_bad_row": "read",
    "encoding": "read",
    "epochs": "train",
    "engine": "run",
    "workers": "run",
    "ray_address": "run",
    "memory_limit": "run",
}


# The sections that determine the results of an audit's stages up to score.
AUDIT_SECTIONS = ("method", "seed", "read", "prepare", "model", "train", "fusion")
# The sections that only govern later refreshes. Changing them runs no stage.
PUBLICATION_SECTIONS = ("gates", "refresh")


@dataclass(frozen=True)
class RefreshConfig:
    rotation: int = 30  # the number of refreshes within which every triple is rescored
    replay: float = 1.0  # unchanged triples to train on, for each changed one
    drift: float = 0.25  # the fraction of the graph that may change before a full run is due
    full_on_drift: bool = False

    def __post_init__(self) -> None:
        require(self.rotation >= 1, f"refresh.rotation must be at least 1, got {self.rotation}")
        require(
            0 <= self.replay < math.inf, f"refresh.replay cannot be negative, got {self.replay}"
        )
        require(0 < self.drift < math.inf, f"refresh.drift must be positive, got {self.drift}")


@dataclass(frozen=True)
class GateConfig:
    """Fractions, relative to the current version. `inf` disables a gate, and is stored as None."""

    max_anomaly_rise: float | None = 0.1
    max_shrink: float | None = 0.3
    max_relation_shift: float | None = None  # of one relation's size, up or down
    max_spread_shift: float | None = 0.5  # of the fraction of a relation with one head or tail
    max_new_exceptions: float | None = None  # a count of triples that newly break a constraint
    least_relation: int = 100  # a relation with fewer triples is not checked

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require(value is None or value >= 0, f"gates.{name} cannot be negative, got {value}")
        for name in ("max_anomaly_rise", "max_shrink", "max_spread_shift"):
            fraction = getattr(self, name) or 0
            require(
                fraction <= 1 or fraction == math.inf,
                f"gates.{name} is a fraction, such as 0.1 for 10%, got {fraction}",
            )


@dataclass(frozen=True)
class Config:
    method: Literal["fused", "aeke"] = "fused"
    seed: int = 0
    repairs: bool = True  # whether the fused method proposes them for its flagged triples
    constraints: tuple[UserConstraint, ...] = ()  # the contents of the files of --constraints
    read: ReadConfig = field(default_factory=ReadConfig)
    prepare: PrepareConfig = field(default_factory=PrepareConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    fusion: FusionConfig = field(default_factory=FusionConfig)
    links: LinkConfig = field(default_factory=LinkConfig)
    refine: RefineConfig = field(default_factory=RefineConfig)
    refresh: RefreshConfig = field(default_factory=RefreshConfig)
    gates: GateConfig = field(default_factory=GateConfig)
    run: Resources = field(default_factory=Resources)

    def __post_init__(self) -> None:
        require(0 <= self.seed < 2**32, f"seed must be from 0 to 4294967295, got {self.seed}")
        require(
            self.train.epochs != 0 or not self.uses_paper_model,
            "epochs must be positive where the confidences come from AEKE",
        )

    @property
    def uses_paper_model(self) -> bool:
        return self.method == "aeke"

    def to_stored(self) -> dict[str, Any]:
        """Return the settings that determine the result, as JSON values."""
        settings = msgspec.json.decode(msgspec.json.encode(self))
        del settings["run"]
        if self.read.encoding is None:  # so that they equal those of a workspace without the key
            del settings["read"]["encoding"]
        return settings


def make_config(
    source: ConfigSource, options: Mapping[str, Any], stored: Mapping[str, Any] | None = None
) -> Config:
    """Merge `options` over `source` over `stored` over the defaults. None is "not given"."""
    settings = _merge_settings(msgspec.to_builtins(Config()), stored or {}, "the workspace")
    if isinstance(source, Mapping):
        settings = _merge_settings(settings, source, "config")
    elif source is not None:
        source_name = redact_secrets(os.fspath(source))
        settings = _merge_settings(
            settings, _read_toml(Location.of(source), source_name), source_name
        )
        _validate_settings(settings, f"{source_name}: ")
    for name, value in options.items():
        require(
            name in OPTION_SECTIONS,
            f"Unknown option {name!r}. The options are {', '.join(OPTION_SECTIONS)}.",
        )
        if value is not None:
            if name == "constraints":
                value = msgspec.to_builtins(read_constraint_files(value))
            section = OPTION_SECTIONS[name]
            (settings[section] if section else settings)[name] = value
    return _validate_settings(settings, "")


def list_changed_sections(
    manifest: Manifest, earlier: Manifest, sections: Iterable[str]
) -> list[str]:
    """Return the `sections` that differ. A setting that a manifest lacks has its default."""
    new, old = (make_config(None, {}, each.config).to_stored() for each in (manifest, earlier))
    return [name for name in sections if new[name] != old[name]]


def _read_toml(file: Location, display_name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_bytes().decode("utf-8-sig"))
    except FileNotFoundError:
        raise InputError(f"{display_name}: no such file.") from None
    except RecursionError:
        raise InputError(f"{display_name}: its arrays or tables are nested too deeply.") from None
    except (OSError, ValueError) as error:
        cause = redact_secrets(str(error))
        raise InputError(f"{display_name}: cannot be read as TOML: {cause}") from None


def _merge_settings(
    base: dict[str, Any], changes: Mapping[str, Any], source_name: str
) -> dict[str, Any]:
    merged = dict(base)
    for name, value in changes.items():
        if name not in base:
            matches = difflib.get_close_matches(name, base, 1)
            hint = f"Did you mean {matches[0]!r}?" if matches else f"It can have {', '.join(base)}."
            raise InputError(f"{source_name}: unknown setting {name!r}. {hint}")
        if isinstance(base[name], dict):
            require(
                isinstance(value, Mapping), f"{source_name}: {name} must be a section, [{name}]."
            )
            value = _merge_settings(base[name], value, f"{source_name} [{name}]")
        merged[name] = value
    return merged


def _validate_settings(settings: dict[str, Any], source_name: str) -> Config:
    try:
        return msgspec.convert(settings, Config)
    except msgspec.ValidationError as error:
        problem, _, setting_path = str(error).partition(" - at `$.")
        raise InputError(
            source_name
            + (f"{problem.rstrip('.')}, in `{setting_path}" if setting_path else problem)
        ) from None
