"""Format kinds, names and numbers for display."""

import re

MAX_TEXT_LENGTH = 1200  # of a reason or a label; ids stay whole, because verdicts repeat them

KIND_LABELS = {
    "uniform": "out of place",
    "slot": "wrong value",
    "popular": "too popular a value",
    "near": "near miss",
    "namesake": "namesake",
    "predicted": "plausible guess",
    "relation": "wrong relation",
    "reversed": "reversed",
    "batch": "bad batch",
    "confused": "confused entity",
    "catch_all": "catch-all",
    "like_judged": "like one judged false",
    "self_loop": "self-loop",
}


def format_kind(kind: str | None) -> str:
    return KIND_LABELS.get(kind or "", (kind or "").replace("_", " "))


def truncate_text(text: str) -> str:
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[:MAX_TEXT_LENGTH]}…"


def get_display_name(name: str, label: str | None = None) -> str:
    """Return `label`, or else `name`, of which an IRI keeps only its last segment."""
    return truncate_text(label or re.sub(r"^https?://.*[/#](?=[^/#]+$)", "", name))


def format_percent(fraction: float) -> str:
    """Use a second decimal near 0% and 100%."""
    return f"{fraction:.1%}" if 0.01 <= fraction <= 0.99 else f"{fraction:.2%}"
