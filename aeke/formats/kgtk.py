"""Read KGTK edges, whose third column holds a node or a literal."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.cells import NULL
from aeke.formats.job import Job, ReadTables
from aeke.formats.layout import Layout
from aeke.formats.spool import CREATE_PROVENANCE, append_rows, open_spool, read_sorted
from aeke.formats.vocabulary import WIKIDATA, classify_literals, derive_types_and_rules
from aeke.store.schemas import TRIPLE_COLUMNS

_NUMBER = r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?"
# The first matching pattern gives a value's datatype. A value that matches none is a node.
DATATYPES = {
    "string": r'^".*"$',
    "language_string": r"^'.*'@[a-zA-Z]+(-\w+)*$",
    "date": r"^\^",
    "location": r"^@[-+\d.]",
    "number": rf"^({_NUMBER}|0[xX][\da-fA-F]+|0[oO][0-7]+|0[bB][01]+)$",
    "quantity": rf"^{_NUMBER}(\[.*\])?(Q\d+|[a-zA-Z]{{1,3}}([-/.*^\d]+[a-zA-Z]{{0,3}})*)?$",
    "boolean": "^(True|False)$",
}
_LITERAL = "^(?:" + "|".join(pattern[1:] for pattern in DATATYPES.values()) + ")"
_STRING = r"""^["'](?P<text>.*)["'](?:@(?P<language>[\w-]+))?$"""
_ITEM = r"""(".*"|'.*'@[\w-]+)"""
STRING_LIST = rf"^{_ITEM}(\|{_ITEM})*$"
# Wikidata's qualifiers come in a file of their own, and name their edge by an id of this form.
WIKIDATA_EDGE_ID = r"^[QPL]\d+(-[FS]\d+)?-P\d+-"

type Batch = tuple[Layout, np.ndarray, list[pa.Array]]  # with line numbers, and cells by column


def interpret_edges(job: Job, edges: pa.Table) -> ReadTables:
    is_literal = pc.match_substring_regex(edges["tail"], _LITERAL)
    # Plain tables use these column names too. If heads are numeric, a numeric tail is an id.
    numbered = pc.match_substring_regex(edges["head"], r"^\d")
    is_literal = pc.and_not(
        is_literal, pc.and_(numbered, pc.match_substring_regex(edges["tail"], r"^\d"))
    )
    links, literals = edges.filter(pc.invert(is_literal)), edges.filter(is_literal)
    job.counts["literals"] += len(literals)

    known = pc.index_in(links["relation"], pa.array(list(WIKIDATA)))
    standard = pc.coalesce(pa.array(list(WIKIDATA.values())).take(known), links["relation"])
    tables = derive_types_and_rules(links.set_column(1, "relation", standard)) | {
        "statements": links
    }
    if not literals:
        return tables
    return tables | parse_literals(literals["head"], literals["relation"], literals["tail"])


def parse_literals(
    ids: pa.ChunkedArray, attributes: pa.ChunkedArray, cells: pa.ChunkedArray
) -> ReadTables:
    """Return the names and attributes in `cells`, each a KGTK literal or a list of strings."""
    items = pc.replace_substring_regex(cells, r"""("|'@[\w-]+)\|(["'])""", "\\1\0\\2")
    lists = pc.split_pattern(items, "\0")
    indices = pc.list_parent_indices(lists)
    cells = pc.list_flatten(lists)
    tests = (pc.match_substring_regex(cells, pattern) for pattern in DATATYPES.values())
    datatypes = pc.case_when(pc.make_struct(*tests, field_names=list(DATATYPES)), *DATATYPES, NULL)
    strings = pc.extract_regex(cells, _STRING)
    texts = pc.replace_substring_regex(pc.struct_field(strings, "text"), r"""\\(["'|\\])""", r"\1")
    table = pa.table(
        {"entity": ids.take(indices), "attribute": attributes.take(indices)}
        | {"value": pc.coalesce(texts, pc.utf8_ltrim(cells, "^@")), "datatype": datatypes}
        | {"language": pc.struct_field(strings, "language")}
    )
    return classify_literals(table, label_attribute="label")


def separate_qualifiers(job: Job, layout: Layout, batches: Iterator[Batch]) -> Iterator[Batch]:
    """Yield `batches` without the rows whose node1 is an edge's id.

    Such a qualifier gives that edge a source or a confidence, and leaves a clean copy with it.
    """
    names = {name.lower(): f"c{index}" for index, name in enumerate(layout.names)}
    node1, label, node2 = (names[layout.fields[field].lower()] for field in TRIPLE_COLUMNS)
    edge_id = names.get("id", "NULL::VARCHAR")
    with open_spool() as sql:
        for _, lines, cells in batches:
            columns = {f"c{index}": column for index, column in enumerate(cells)}
            append_rows(sql, pa.table(columns | {"line": lines}))
            if job.rejected:  # an empty batch lets the caller report them now
                yield layout, lines[:0], [column[:0] for column in cells]
        # Numeric ids are ignored: a plain table can number both its rows and its nodes.
        sql.execute(
            f"""CREATE TABLE properties AS
                SELECT line, owner, 0 AS claim, {label} AS property,
                    trim({node2}, '"') AS value
                FROM statements LEFT JOIN (
                    SELECT {edge_id} AS id, line AS owner FROM statements
                    WHERE {edge_id} <> {node1} AND NOT regexp_matches({edge_id}, '^\\d*$')
                ) ON {node1} = id
                WHERE owner IS NOT NULL OR regexp_matches({node1}, '{WIKIDATA_EDGE_ID}');
            {CREATE_PROVENANCE}"""
        )
        owners = sql.sql(
            "SELECT line, coalesce(owner, -1) AS owner FROM properties"
        ).to_arrow_table()
        job.dependent_lines.append(owners)
        qualifier_count = len(owners["line"].unique())
        job.counts.update(rows=qualifier_count, annotations=qualifier_count)
        [counts] = sql.sql("SELECT count(source), count(confidence) FROM provenance").fetchall()
        pairs = zip(("source", "confidence"), counts, strict=True)
        added = {f: f"({f} qualifier)" for f, count in pairs if count and f not in layout.fields}
        selected = ", ".join([*columns, *added, "line"])
        layout = replace(
            layout, names=[*layout.names, *added.values()], fields=layout.fields | added
        )
        query = f"""SELECT {selected} FROM statements ANTI JOIN properties USING (line)
            LEFT JOIN provenance USING (line)"""
        for batch in read_sorted(sql, query, "line"):
            yield layout, batch["line"].to_numpy(), batch.columns[:-1]
