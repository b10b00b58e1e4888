"""Interpret the `--columns` option, and suggest one for a table that is not recognised."""

import re
import shlex
from collections.abc import Sequence

from aeke.formats.column_names import get_default_name, make_distinct, match_fields, normalize_name
from aeke.formats.config import SELECTABLE_FIELDS
from aeke.formats.job import Job
from aeke.formats.layout import describe_required_columns, is_numeric
from aeke.store.schemas import TRIPLE_COLUMNS


def get_array_fields(job: Job) -> list[str]:
    """Return the field of each item in a JSON triple `[a, b, c]`."""
    positions = get_requested_positions(job) if lists_field_order(job) else {}
    return sorted(positions, key=positions.__getitem__) or [*TRIPLE_COLUMNS]


def lists_field_order(job: Job) -> bool:
    """Return whether `--columns` lists fields in order, as in head,tail,relation."""
    listed = job.config.listed_columns
    fields = match_fields(make_distinct(listed), "triples", {})
    return not job.config.chosen_columns and set(TRIPLE_COLUMNS) <= set(fields)


def get_requested_columns(job: Job) -> dict[str, str]:
    """Return the column name or number that `--columns` gives for each field."""
    if job.input.role != "triples" or lists_field_order(job):
        return {}
    if pairs := job.config.chosen_columns:
        return {field: name for field, name in pairs.items() if field in SELECTABLE_FIELDS}
    return dict(zip(SELECTABLE_FIELDS, job.config.listed_columns, strict=False))


def resolve_requested_columns(names: list[str], job: Job) -> dict[str, str] | None:
    """Map each field of `--columns` to one of `names`. Return None if one is missing."""
    known = {name.lower(): name for name in names} | {name: name for name in names} | {"": ""}
    known = {str(index + 1): name for index, name in enumerate(names)} | known
    requested = get_requested_columns(job)
    if (
        get_requested_positions(job)
        and requested
        and not set(TRIPLE_COLUMNS) <= set(match_fields(names, "triples", {}))
    ):
        return None
    chosen = {field: known.get(name, known.get(name.lower())) for field, name in requested.items()}
    matches = {field: name for field, name in chosen.items() if name is not None}
    return matches if len(matches) == len(requested) else None


def get_requested_positions(job: Job) -> dict[str, int]:
    """Return the column index that `--columns` gives each field in a table without a header."""
    if job.input.role == "triples" and lists_field_order(job):
        names = make_distinct(job.config.listed_columns)
        return {
            field: names.index(name) for field, name in match_fields(names, "triples", {}).items()
        }
    requested = get_requested_columns(job)
    are_numbers = all(re.fullmatch(r"([1-9]\d{0,2})?", name) for name in requested.values())
    if not requested or not are_numbers or requested.get("relation") == "":
        return {}
    positions = {"head": 0, "relation": 1, "tail": 2}
    positions |= {field: int(number) - 1 for field, number in requested.items() if number}
    if len(set(positions.values())) < len(positions):
        raise job.build_error(f"--columns {job.config.columns} takes one column twice.")
    return positions


def suggest_columns(names: Sequence[str], sample: Sequence[Sequence[str]]) -> dict[str, str]:
    """Return the likeliest head, relation and tail among `names`, given the rows in `sample`.

    The relation is empty if no column can be one.
    """
    names = make_distinct([name.strip('"') for name in names])
    values = {name: [row[i] for row in sample if i < len(row)] for i, name in enumerate(names)}
    fields = {
        f: name for f, name in match_fields(names, "triples", {}).items() if f in TRIPLE_COLUMNS
    }
    unused = [name for name in names if name not in fields.values()]
    is_index = len(names) > 3 and (
        normalize_name(names[0]) in ("id", "index") or names[0] == get_default_name(0)
    )
    unused = [name for name in unused if not (is_index and name == names[0])]
    if "relation" not in fields:
        texts = [name for name in unused if not re.search(r"(?i)(^|[\W_])ids?$", name)]
        texts = [name for name in texts if not is_numeric(values[name])]
        if len(unused) + len(fields) < 3:
            texts = []
        elif not {"head", "tail"} <= fields.keys():
            texts = texts or unused
            texts = texts[1:] + texts[:1]  # on a tie, the second column
        counts = {name: len(set(values[name]) - {""}) for name in texts}
        fields["relation"] = min(
            texts, key=lambda name: (counts[name] < 2, counts[name]), default=""
        )
    remaining = (name for name in unused if name != fields["relation"])
    return {f: fields[f] if f in fields else next(remaining, "") for f in TRIPLE_COLUMNS}


def format_option(fields: dict[str, str]) -> str:
    """Return the `--columns` option that chooses `fields`, quoted for a shell."""
    return "--columns " + shlex.quote(",".join(f"{f}={name[:80]}" for f, name in fields.items()))


def create_layout_error(
    names: Sequence[str], sample: Sequence[Sequence[str]], job: Job
) -> Exception:
    shown = ", ".join(repr(name[:40]) for name in names[:20]) or "none"
    if job.input.role != "triples":
        return job.build_error(
            f"the columns are {shown}. Name them {describe_required_columns(job)}."
        )
    if get_requested_columns(job):
        return job.build_error(f"--columns {job.config.columns} does not fit the columns {shown}.")
    fields = suggest_columns(names, sample)
    if not (fields["head"] and fields["tail"]):
        fields = {"head": "person", "relation": "verb", "tail": "city"}
    known = match_fields(make_distinct(names), "triples", {})
    option = format_option({f: name for f, name in fields.items() if known.get(f) != name})
    message = f"cannot tell the head, relation and tail among the columns {shown}."
    message += f" Name them, as in {option}"
    if not fields["relation"]:
        message += " (which names the relation after the file)"
    if job.input.family in ("text", "spreadsheet", "memory"):
        message += ". If that row is data, give --columns head,relation,tail"
    return job.build_error(f"{message}.")
