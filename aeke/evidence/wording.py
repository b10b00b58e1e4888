"""Format the graph's ids as the user's names and labels."""

from bisect import bisect_left
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.features.entity_features import ATTRIBUTE, TYPE, hash_words, normalize_names
from aeke.features.group import SIDES
from aeke.graph.dictionaries import take_dictionary_entries
from aeke.graph.stored import StoredGraph

MAX_ROWS = 1000  # that `find_rows` returns


def format_percent(share: float) -> str:
    """Format a fraction as a percentage, with a decimal where it would round to 0% or 100%."""
    if share <= 0 or share >= 1 or 0.02 <= share <= 0.98:
        return f"{min(max(share, 0), 1):.0%}"
    return "under 0.1%" if share < 0.001 else "over 99.9%" if share > 0.999 else f"{share:.1%}"


def format_count(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


class Names:
    """A `format_` method prefers a label to the user's own id."""

    def __init__(self, graph: StoredGraph) -> None:
        self._get_table = cache(graph.load_table)
        self._get_label = cache(self._read_label)
        self._get_words = cache(self._read_words)

    def format_entity(self, entity: int) -> str:
        return self._get_label("entities", int(entity))

    def format_relation(self, relation: int) -> str:
        return self._get_label("relations", int(relation))

    def format_attribute(self, attribute: int) -> str:
        return self._get_label("attribute_names", int(attribute))

    def format_triple(self, head: int, relation: int, tail: int) -> str:
        parts = self.format_entity(head), self.format_relation(relation), self.format_entity(tail)
        return f"({', '.join(parts)})"

    def format_template(self, entity: int, role: int) -> str:
        """Describe all the triples in which `entity` has `role`."""
        name = self.format_entity(entity)
        relation = self.format_relation(role // 2)
        return f"(..., {relation}, {name})" if role % 2 else f"({name}, {relation}, ...)"

    def format_role(self, role: int) -> str:
        return f"a {SIDES[role % 2]} of {self.format_relation(role // 2)}"

    def format_trait(self, trait: int, holder: int) -> str:
        """The text follows "has". Only a word's hash is stored, so it is read from `holder`."""
        index, category = divmod(int(trait), 3)
        if category == TYPE:
            return f"the type {self._get_label('type_names', index)}"
        if category == ATTRIBUTE:
            return f"the attribute {self.format_attribute(index)}"
        return f'the word "{self._get_words(int(holder))[index]}" in the name'

    def format_value(self, entity: int, attribute: int, number: float) -> str:
        """Return the text that an attribute's value was parsed from, if it is unambiguous."""
        rows = self.find_rows("attributes", "entity", entity)
        texts = [row["value"] for row in rows if row["attribute"] == attribute]
        return texts[0] if len(texts) == 1 else f"{number:g}"

    def format_columns(self, triples: np.ndarray) -> list[pa.ChunkedArray]:
        labels, ids = self.decode_columns(triples, "label"), self.decode_columns(triples)
        return [*map(pc.coalesce, labels, ids)]

    def find_rows(self, table: str, column: str, value: int) -> list[dict[str, Any]]:
        """Return the rows with `value` of a prepared table that is sorted by `column`."""
        rows = self._get_table(table)
        low, high = (bisect_left(rows[column], value + n, key=lambda v: v.as_py()) for n in (0, 1))
        return rows.slice(low, min(high - low, MAX_ROWS)).to_pylist()

    def decode_id(self, dictionary: str, index: int) -> str:
        return self._get_table(dictionary)["name"][index].as_py()

    def decode_triple(self, head: int, relation: int, tail: int) -> tuple[str, str, str]:
        decode = self.decode_id
        return decode("entities", head), decode("relations", relation), decode("entities", tail)

    def decode_columns(self, triples: np.ndarray, column: str = "name") -> list[pa.ChunkedArray]:
        """Return the heads, relations and tails of (n, 3) `triples` as the user's own ids."""
        dictionaries = map(self._get_table, ("entities", "relations", "entities"))
        parts = zip(dictionaries, triples.T, strict=True)
        return [take_dictionary_entries(d.select([column]), ids)[column] for d, ids in parts]

    def collect_labels(self, triples: list[list[int]]) -> dict[str, str]:
        """Return the label of each id in `triples` that has one."""
        labels: dict[str, str] = {}
        for head, relation, tail in triples:
            texts = (
                self.format_entity(head),
                self.format_relation(relation),
                self.format_entity(tail),
            )
            labels |= dict(zip(self.decode_triple(head, relation, tail), texts, strict=True))
        return {name: label for name, label in labels.items() if label != name}

    def _read_label(self, dictionary: str, index: int) -> str:
        table = self._get_table(dictionary)
        return table["label"][index].as_py() or table["name"][index].as_py()

    def _read_words(self, entity: int) -> dict[int, str]:
        words = normalize_names(self._get_table("entities").slice(entity, 1))[0].as_py().split(" ")
        buckets: np.ndarray = hash_words(pa.array(words, pa.large_string()))[:, 0]
        return dict(zip(buckets.tolist(), words, strict=True))
