"""Look up a name in a dictionary, and suggest similar ones if it is absent."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from aeke.engines.duckdb import DuckDbEngine, duckdb_engine
from aeke.errors import InputError
from aeke.graph.stored import StoredGraph

SUGGESTION_COUNT, MAX_LISTED_ENTRIES = 3, 10
MIN_SIMILARITY = 0.8  # Jaro-Winkler, below which two names share little more than their letters
MAX_SIMILARITY_GAP = 0.1  # between the best suggestion and the others
MAX_QUERY_LENGTH = 1000
# An entry's id, its label and the last segment of its IRI.
NAME_TEXTS = "name", "label", "CASE WHEN name LIKE '%://%' THEN regexp_extract(name, '[^/#]*$') END"

type Entry = tuple[str, str | None]  # an id and its label


def fold_text(expression: str) -> str:
    """Return SQL for `expression` without case, accents or underscores."""
    return f"replace(lower(strip_accents({expression})), '_', ' ')"


def match_names(
    graph: StoredGraph, dictionary: str, texts: Sequence[str]
) -> dict[str, list[Entry]]:
    """Return the entry whose id is each of `texts`, or else those with that name in any case."""
    entries = graph.load_table(dictionary)
    matches = {text: list[Entry]() for text in texts}
    if not texts:
        return matches
    exact = entries.filter(pc.and_(pc.is_in(entries["name"], pa.array(texts)), entries["present"]))
    matches |= {row["name"]: [(row["name"], row["label"])] for row in exact.to_pylist()}
    if len(exact) == len(matches):
        return matches
    with duckdb_engine(graph.manifest.root) as sql:
        sql.connection.register("names", entries)
        sql.connection.register("texts", pa.table({"text": [t for t in texts if not matches[t]]}))
        # Accents count only where they tell two names apart.
        for text, name, label in sql.fetch_rows(
            f"""SELECT DISTINCT text, name, label
                FROM (SELECT name, label, unnest([{", ".join(NAME_TEXTS)}]) AS spelling
                      FROM names WHERE present)
                JOIN texts ON {fold_text("spelling")} = {fold_text("trim(text)")}
                QUALIFY rank() OVER (PARTITION BY text ORDER BY lower(spelling) <> lower(text)) = 1
                ORDER BY ALL"""
        ):
            matches[text].append((name, label))
    return matches


def format_entries(entries: Sequence[Entry]) -> str:
    texts = [repr(name) + (f" (named {label!r})" if label else "") for name, label in entries]
    omitted_count = len(texts) - MAX_LISTED_ENTRIES
    return ", ".join(texts[:MAX_LISTED_ENTRIES]) + " and more" * (omitted_count > 0)


def describe_nearest_names(graph: StoredGraph, dictionary: str, name: str) -> str:
    """Return a sentence with the entries most similar to `name`: by id, label or IRI suffix."""
    with duckdb_engine(graph.manifest.root) as sql:
        sql.connection.register("names", graph.load_table(dictionary))
        return _describe_nearest(sql, "names", name)


def get_relation_id(sql: DuckDbEngine, name: str) -> int:
    query = "SELECT id FROM relations WHERE present AND name = ?"
    if not (rows := sql.connection.execute(query, [name]).fetchall()):
        raise InputError(
            f"The graph has no relation {name!r}. {_describe_nearest(sql, 'relations', name)}"
        )
    return rows[0][0]


def _describe_nearest(sql: DuckDbEngine, table: str, name: str) -> str:
    """Return the suggestions for `name`, which is also compared with each entry's first words."""
    query = fold_text("regexp_replace($name, '^.*://.*[/#]', '')")
    texts = ["CASE WHEN name NOT LIKE '%://%' THEN name END", *NAME_TEXTS[1:]]
    words = f"len(string_split({query}, ' '))"
    similarities = [
        f"jaro_winkler_similarity({text}, {query})"
        for folded in map(fold_text, texts)
        for text in (folded, f"array_to_string(string_split({folded}, ' ')[:{words}], ' ')")
    ]
    entries = sql.connection.execute(
        f"""SELECT name, label FROM (
                SELECT *, greatest({", ".join(similarities)}) AS similarity
                FROM {table} WHERE present)
            WHERE similarity >= {MIN_SIMILARITY}
            QUALIFY similarity >= max(similarity) OVER () - {MAX_SIMILARITY_GAP}
            ORDER BY similarity DESC, length(name), name LIMIT {SUGGESTION_COUNT}""",
        {"name": name[:MAX_QUERY_LENGTH]},
    ).fetchall()
    if not entries:
        return "No name is similar."
    return f"The nearest {'are' if len(entries) > 1 else 'is'} {format_entries(entries)}."
