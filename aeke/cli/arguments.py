"""Argument parsing that every command shares."""

from collections import Counter
from typing import Any

from typer import BadParameter
from typer.core import TyperCommand, TyperOption

from aeke.cli.redaction import redact_arguments_on_stdout


def decode_id(argument: str | None) -> str | None:
    """Decode as UTF-8 the bytes of `argument` that the locale's encoding could not decode."""
    try:
        return argument and argument.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise BadParameter(f"{argument!a} is not valid UTF-8.") from None


class StrictCommand(TyperCommand):
    """Rejects a repeated single-valued option, and redacts its arguments' secrets on stdout."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, occurrences = self.make_parser(ctx).parse_args(args=list(args))
        for option, count in Counter(occurrences).items():
            if count == 1 or not isinstance(option, TyperOption) or option.multiple:
                continue
            if not option.is_flag or option.secondary_opts:  # a plain flag has no value to lose
                names = "/".join([*option.opts, *option.secondary_opts])
                ctx.fail(f"{names} takes one value, and was given {count} times. Give it once.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        # Only the ids of entities and relations have a callback, and they must be printed exactly.
        values = [ctx.params.get(param.name) for param in self.params if not param.callback]
        with redact_arguments_on_stdout(values):
            return super().invoke(ctx)
