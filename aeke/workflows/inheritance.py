"""The settings and side files that an audit inherits from an existing workspace."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from aeke import progress
from aeke.errors import InputError, require
from aeke.formats.inputs import SIDE_FILE_ROLES, Inputs
from aeke.store.location import Location
from aeke.store.manifest import Manifest
from aeke.store.workspace import MARKER, Workspace
from aeke.workflows.config import Config, ConfigSource, make_config
from aeke.workflows.estimate_size import Size
from aeke.workflows.read_stage import list_inherited_roles

Drop = str | Sequence[str] | None
DROPPABLE = (*SIDE_FILE_ROLES, "constraints", "reference", "settings")


def parse_drop(drop: Drop) -> set[str]:
    """Return the members of DROPPABLE that `drop` names."""
    names = [drop] if isinstance(drop, str) else list(drop or ())
    for name in names:
        require(
            name in (*DROPPABLE, "all"),
            f"--drop must be one of {', '.join(DROPPABLE)} or all, got {name!r}.",
        )
    return set(DROPPABLE if "all" in names else names)


def inherit_config(
    root: Location, source: ConfigSource, options: Mapping[str, Any], dropped: Collection[str]
) -> Config:
    """Return the settings of `options`, then `source`, then the workspace at `root`, if any."""
    if "settings" in dropped or (earlier := _find_latest_work(root)) is None:
        return make_config(source, options)
    remedy = "`--drop settings` restores the defaults."
    stored = {**earlier.config, "constraints": []} if "constraints" in dropped else earlier.config
    try:
        config = make_config(source, options, stored)
    except InputError as error:
        make_config(source, options)  # raises if the stored settings are not the cause
        raise InputError(f"With the settings stored in {root}: {error}. {remedy}") from None
    explicit = make_config(source, options)
    if inherited := _list_differences(config.to_stored(), explicit.to_stored()):
        progress.log_message(f"Settings kept from {root}: {', '.join(inherited)}. {remedy}")
    return config


def add_inherited_rows(
    size: Size, root: Location, inputs: Inputs, dropped: Collection[str]
) -> Size:
    """Return `size` with the rows of the side files that an audit into `root` would keep."""
    earlier = _find_latest_work(root)
    roles = list_inherited_roles(inputs, dropped)
    reports = earlier.read_metadata.reports if earlier else []
    attribute_count, type_count = (
        sum(report[name] for report in reports if report["role"] in roles)
        for name in ("attributes", "types")
    )
    return replace(
        size, attributes=size.attributes + attribute_count, types=size.types + type_count
    )


def _find_latest_work(root: Location) -> Manifest | None:
    if not (root / MARKER).exists():
        return None
    workspace = Workspace.open(root)
    return workspace.get_draft() or workspace.get_current()


def _list_differences(settings: dict[str, Any], baseline: dict[str, Any]) -> list[str]:
    """Return `section.name = value` for each of `settings` that differs from `baseline`."""
    differences = []
    for name, value in settings.items():
        if isinstance(value, dict):
            differences += [f"{name}.{text}" for text in _list_differences(value, baseline[name])]
        elif name == "constraints" and value != baseline[name]:
            differences.append(f"constraints = {sorted({item['file_name'] for item in value})}")
        elif value != baseline[name]:
            differences.append(f"{name} = {value!r}")
    return differences
