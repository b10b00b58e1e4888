"""The decorator of every function and method of the Python interface.

Error messages name command-line options. The decorator rewrites those as keyword arguments.
"""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager

from aeke.engines.libraries import configure_libraries
from aeke.errors import AekeError

_QUOTED = r"""'(?:[^'\\\n]|\\.)*'(?:"'"'[^']*')*|"(?:[^"\\\n]|\\.)*\""""
# By option, the text after it that is its value, and not the next word of the sentence.
_VALUE_PATTERNS = {
    "columns": rf"{_QUOTED}|[^\s`]*[=,][^\s`]*?",
    "encoding": rf"{_QUOTED}|cp\d+",
    "on-bad-row": "skip|stop",
    "method": "aeke|fused",
    "engine": "duckdb|spark",
    "drop": "settings|reference",
    "step": "prepare|score|publish",
    "what": "[a-z]+",
    "epochs": r"\d+",
}
# Any other word after two hyphens is the user's text, as in a path or a comment in SQL.
_OPTION_NAMES = (
    *_VALUE_PATTERNS,
    *("add", "constraints", "documents", "endpoint", "errors", "full", "head", "hold-back", "keep"),
    *("labels", "memory-limit", "merge-above", "model", "names", "neighbours", "new-names"),
    *("no-corrections", "no-detector", "ontology", "out", "patch", "queries", "random"),
    *("reference", "reference-attributes", "reference-names", "relation", "remove", "same-as"),
    *("seed", "size", "tail", "target", "top", "version", "workers", "yes"),
    *("attributes", "types", "budget", "concurrency", "retries", "timeout"),
)
_END = r"(?=[.,:)]*(?:\s|`|$))"
_OPTION = "|".join(
    [*(f"{name} (?:{value})" for name, value in _VALUE_PATTERNS.items()), *_OPTION_NAMES]
)
# The user's quoted text, a whole command and a line of pip's options are matched, and so skipped.
_TOKEN = re.compile(
    rf"(?<![^\s(])(?P<tick>`?)--(?P<option>{_OPTION}){_END}(?P=tick)"
    rf"|(?<!\w)(?:{_QUOTED})|`[^`\n]*`|pip (?:un)?install .*"
)


def convert_options_to_keywords(message: str) -> str:
    """Return `message` with `--on-bad-row skip` as `on_bad_row='skip'`, and so for every option."""

    def format_keyword(match: re.Match[str]) -> str:
        if not match["option"]:
            return match[0]
        name, _, value = match["option"].partition(" ")
        name = name.replace("-", "_")
        if name.startswith("no_"):
            return f"`{name.removeprefix('no_')}=False`"
        if not value:
            return f"`{name}`"
        is_literal = value.isdecimal() or value.startswith(("'", '"'))
        return f"`{name}={value if is_literal else repr(value)}`"

    return _TOKEN.sub(format_keyword, message)


@contextmanager
def entry_point() -> Iterator[None]:
    """Configure the numerical libraries, and name keywords in any AekeError. Also a decorator."""
    try:
        with configure_libraries():
            yield
    except AekeError as error:
        if error.command_message is None:
            error.command_message = message = str(error)
            if (converted := convert_options_to_keywords(message)) != message:
                error.args = (converted,)
        raise


def with_entry_points[Class: type](cls: Class) -> Class:
    """Decorate each method of `cls` with `entry_point`, except the special ones."""
    for name, member in list(vars(cls).items()):
        if inspect.isfunction(member) and not name.startswith("__"):
            setattr(cls, name, entry_point()(member))
    return cls
