"""The separator and quoting rules of delimited text."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

SEPARATORS = {"\t": "TSV", ",": "CSV", ";": "semicolon CSV", "|": "pipe CSV", " ": "spaced text"}
WHITESPACE = r"\s\pZ\x0b\x1c-\x1f\x85"  # what trimming removes, for RE2
# Matches the cells that a writer with minimal quoting would quote.
_NEEDS_QUOTES = re.compile(r'[",;#\t\r\n]|^\s|\s$|^$')


class UnclosedQuoteError(Exception):
    """A quoted cell continues past the end of the text."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    quotes: bool = True  # if not, quotes are part of the cells
    allows_redundant_quotes: bool = True  # if not, "a" keeps its quotes: no writer adds them
    exact: bool = False  # spaces inside quotes are part of the cell

    @property
    def strict(self) -> bool:
        """Whether an opening quote requires a closing one, as in CSV."""
        return self.separator not in "\t "

    @cached_property
    def literal(self) -> "Dialect":
        return replace(self, quotes=False)

    @cached_property
    def _cell(self) -> re.Pattern[bytes]:
        s = re.escape(self.separator)
        quoted = rf'"(?P<quoted>(?:[^"]++|"")*+)(?:"(?= *(?:{s}|[\r\n]|\Z))|(?P<open>\Z))'
        end = " +(?![ \r\n]|\\Z)" if self.separator == " " else f" *{s}"
        cell = rf"{quoted if self.quotes else '(?P<quoted>(?P<open>(?!)))'}|[^{s}\r\n]*"
        return re.compile(rf" *(?P<cell>{cell})(?:(?P<more>{end})| *(?:\r\n?|\n|\Z))".encode())

    def split_row(self, text: bytes, start: int = 0) -> tuple[list[str], int, bool]:
        """Return the cells of the row at `start`, its end offset, and whether it is well-formed."""
        cells, is_well_formed = [], True
        while True:
            match = self._cell.match(text, start)
            assert match
            if match["open"] is not None:
                raise UnclosedQuoteError
            cell = match["cell"].decode().strip()
            if match["quoted"] is None:
                is_well_formed &= not (self.strict and self.quotes and cell.startswith('"'))
            elif self.allows_redundant_quotes or _NEEDS_QUOTES.search(cell[1:-1]):
                cell = cell[1:-1].replace('""', '"')
            cells.append(cell if self.exact else cell.strip())
            start = match.end()
            if match["more"] is None:
                return cells, start, is_well_formed

    def split_line(self, line: bytes) -> list[str]:
        if b'"' not in line:
            cells = line.decode().strip(" \r\n").split(self.separator)
            if self.separator == " ":
                cells = list(filter(None, cells))
            return list(map(str.strip, cells))
        try:
            return self.split_row(line)[0]
        except UnclosedQuoteError:
            return self.literal.split_row(line)[0]

    def get_plain_row_pattern(self, width: int) -> str:
        """Return a pattern for the lines of `width` cells that pyarrow parses as `split_row`."""
        s = re.escape(self.separator)
        cell = rf"[^{s}\r\n]" + ("+" if self.separator == " " else "*")
        if self.quotes:
            inside, edge = r'(?:[^"\r\n]|"")', rf'(?:[^"{WHITESPACE}]|"")'
            quoted = f"{edge}(?:{inside}*{edge})?" if self.exact else f"{inside}*"
            if not self.allows_redundant_quotes:
                quoted = rf'(?:{edge}{inside}*)?(?:[,;#]|"")(?:{inside}*{edge})?'
            start = rf'[^"{s}\r\n ][^{s}\r\n]*'
            bare = start if self.separator == " " else f" *(?:{start})?"
            cell = f'(?:"{quoted}"|""|{bare})'
        return rf"^{cell}(?:{s}{cell}){{{width - 1}}}[\r\n]*$"
