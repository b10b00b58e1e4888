"""The mapping of a table's columns to fields, and tests on the sampled rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from aeke.formats.column_names import FIELDS, QUALIFIER_COLUMN
from aeke.formats.config import MAX_COLUMNS
from aeke.formats.extensions import RULES, UNARY_RULES
from aeke.formats.job import Job
from aeke.store.schemas import TRIPLE_COLUMNS


@dataclass(frozen=True)
class Layout:
    kind: str  # a key of FIELDS, or "nodes"
    names: list[str]  # one for each column, all distinct
    fields: dict[str, str]  # the column name for each field
    header: int | None = None  # its row index in the sample
    tabs: bool = False  # whether it is tab-separated text
    is_assumed: bool = False  # whether the fields were assigned by position alone
    detected_dialect: str = ""  # identified from the values instead of the column names

    @property
    def dialect(self) -> str:
        """The exchange format that these names belong to, if any."""
        first = next(iter(self.fields.values())).lower()
        relation = self.fields.get("relation", "")
        if self.detected_dialect:
            return self.detected_dialect
        if first == "node1" and self.tabs:
            return "KGTK"
        if relation == "predicate" and any(map(QUALIFIER_COLUMN.fullmatch, self.names)):
            return "KGX with qualifiers"
        if relation.lower().startswith("type("):
            return "Neo4j Browser"
        if first == "x_index":
            return "PrimeKG"
        if first in ("_start", "_id"):
            return "Neo4j APOC"
        if first in ("~from", "~id"):
            return "Gremlin"
        return "neo4j-admin" if re.search(r":(start_)?id\b", first) else ""

    @property
    def ids(self) -> list[str]:
        """The names of the columns that hold ids."""
        fields = (*TRIPLE_COLUMNS, "entity", "id")
        return [name for field, name in self.fields.items() if field in fields]

    @property
    def is_canonical(self) -> bool:
        """Whether the header has the canonical field names, as AEKE's exports do."""
        written = TRIPLE_COLUMNS if "head" in self.fields else self.fields
        fold_case = str.lower if self.kind == "labels" else str  # a curator may retype a header
        return self.header is not None and all(
            fold_case(self.fields.get(n, "")) == n for n in written
        )

    @property
    def is_in_default_order(self) -> bool:
        """Whether the first three columns are the fields in their default order."""
        return self.names[:3] == list(self.fields.values())[:3]


def get_table_kind(job: Job) -> str:
    if job.input.role == "ontology" and job.input.stem in RULES:
        return "unary rule" if job.input.stem in UNARY_RULES else "binary rule"
    return job.input.role


def describe_required_columns(job: Job) -> str:
    *others, last = FIELDS[get_table_kind(job)][0]
    return f"{', '.join(others)} and {last}" if others else last


def is_numeric(cells: Sequence[str]) -> bool:
    """Return whether every non-empty cell is a number or a date."""
    return all(re.fullmatch(r"[-+]?[\d.,]+([-/:eE][-+]?[\d.]+)*", cell) for cell in cells if cell)


def get_modal_width(rows: Sequence[Sequence[str]], min_width: int) -> int:
    widths = Counter(len(row) for row in rows if len(row) >= min_width)
    return max(widths, key=lambda width: (widths[width], -width), default=0)


def is_data(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Return whether `row` is data: no rows are `below` it, or they repeat one of its cells."""
    cells = {cell for other in below if other != row for cell in other if cell}
    return not cells or not cells.isdisjoint(row)


def check_width(width: int, job: Job) -> None:
    if width > MAX_COLUMNS:
        raise job.build_error(f"{width:,} columns, where the limit is {MAX_COLUMNS:,}.")
