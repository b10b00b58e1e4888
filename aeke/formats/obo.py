"""Read OBO flat files. Each `is_a` and `relationship` line of a term is an edge.

The lines are parsed with Arrow, since the OBO libraries do not report a clause's line number,
which a clean copy needs.
"""

import sys
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.cells import nullify_empty
from aeke.formats.config import MAX_LINE_BYTES
from aeke.formats.job import Job, ReadTables
from aeke.formats.lines import Block, read_line_blocks
from aeke.formats.vocabulary import rank_labels

_STANZA = r"^\s*\[(?P<kind>\w+)\]\s*(?:!.*\s*)?$"
_CLAUSE = r"^\s*(?P<tag>[\w-]+):[ \t]*(?P<text>[^\r\n]*)"
# A value, then optional {qualifiers} and an optional comment.
_VALUE = r"^(?P<value>(?:\\.|[^\\])*?)\s*(?:\{(?P<qualifiers>[\w:.-]+=.*)\})?\s*(?:\s!.*)?$"
_ID = r"(?:\\.|[^\s\\!])+"
_EDGE = rf"^(?P<relation>{_ID})\s+(?P<tail>{_ID})\s*(?:!.*)?$"
EDGE_TAGS = ("is_a", "instance_of", "relationship")
# The rule that each tag states, by the kind of stanza.
RULES = {
    "Term": {"is_a": "subclass", "disjoint_from": "exclusive_types"},
    "Typedef": {
        "is_a": "subproperty",
        "inverse_of": "inverse",
        "disjoint_from": "exclusive_relations",
    }
    | {"domain": "domain", "range": "range"},
}
UNARY_RULES = {"is_functional": "functional", "is_asymmetric": "antisymmetric"}


def read_obo(job: Job) -> Iterator[ReadTables]:
    pending = Block.from_text(1, b"")  # the last stanza so far, which the next block may continue
    for block in read_line_blocks(job, sys.maxsize):
        job.notes["format"] = "OBO"
        block = Block.from_text(pending.first, pending.text + block.text)
        last_start = int(np.flatnonzero(block.match_lines(_STANZA)).max(initial=0))
        pending = block.skip_lines(last_start)
        if len(pending.text) > MAX_LINE_BYTES:
            raise job.build_error(
                f"the stanza is longer than {MAX_LINE_BYTES >> 20} MiB.", pending.first
            )
        yield _interpret_stanzas(
            job, Block.from_text(block.first, block.text[: block.starts[last_start]])
        )
    yield _interpret_stanzas(job, pending)


def _interpret_stanzas(job: Job, block: Block) -> ReadTables:
    if not block.text:
        return {}
    clauses = _parse_clauses(job, block)
    tag, kind = pc.field("tag"), pc.field("kind")
    labels = clauses.filter(tag == "name")
    types = clauses.filter((tag == "namespace") & (kind == "Term"))
    edges = clauses.filter(tag.isin(EDGE_TAGS) & (kind != "Typedef"))
    job.counts["declarations"] += len(clauses) - len(labels) - len(types) - len(edges)
    job.counts["rows"] += len(clauses) - len(edges)
    unescaped = pc.replace_substring_regex(labels["value"], r"\\(.)", r"\1")
    return {
        "statements": _parse_edges(job, edges),
        "name_statements": rank_labels(labels["id"], unescaped, pa.nulls(len(labels), pa.string())),
        "type_statements": pa.table({"entity": types["id"], "type": types["value"]}),
        "ontology": _list_rules(clauses),
    }


def _parse_clauses(job: Job, block: Block) -> pa.Table:
    """Return the clauses of the whole stanzas in `block`, each with its stanza's kind and id."""
    lines, numbers = block.lines, np.arange(len(block)) + block.first
    is_start = block.match_lines(_STANZA)
    start_indices = np.maximum.accumulate(np.where(is_start, np.arange(len(block)), 0))
    tags, texts = pc.extract_regex(lines, _CLAUSE).flatten()
    kinds = pc.extract_regex(pc.if_else(is_start, lines, ""), _STANZA).flatten()[0]
    kinds = kinds.take(start_indices)
    rows = pa.table({"line": numbers, "tag": tags, "text": texts, "kind": kinds})
    rows = rows.append_column("stanza_line", pa.array(numbers[start_indices]))
    is_malformed = ~is_start & ~block.match_lines(rf"^\s*(?:!|$)|{_CLAUSE}")
    job.reject_rows(
        pa.table([numbers, pc.utf8_rtrim_whitespace(lines)], ["line", "text"]),
        pa.array(is_malformed),
        "expected `tag: value`",
    )
    rows = rows.filter(pc.field("tag").is_valid() & pc.field("kind").is_valid())
    # Only a few tags are interpreted, and the pattern is slow on long definitions.
    used_tags = [
        "id",
        "name",
        "namespace",
        *EDGE_TAGS,
        *UNARY_RULES,
        *RULES["Term"],
        *RULES["Typedef"],
    ]
    texts = pc.if_else(pc.is_in(rows["tag"], pa.array(used_tags)), rows["text"], "")
    values, qualifiers = pc.extract_regex(texts, _VALUE).flatten()
    rows = rows.append_column("value", values).append_column("qualifiers", qualifiers)
    ids = rows.filter(pc.field("tag") == "id")
    for index in np.flatnonzero(np.diff(ids["stanza_line"].to_numpy()) == 0)[:1].tolist():
        raise job.build_error(
            "a second id in one stanza. Put [Term] above it.", ids["line"][index + 1].as_py()
        )
    indices = pc.index_in(rows["stanza_line"], ids["stanza_line"].combine_chunks())
    rows = rows.append_column("id", nullify_empty(ids["value"]).take(indices))
    rows = rows.append_column("id_line", ids["line"].take(indices))
    rows = _reject_clauses(job, rows, rows["id"].is_null(), "its stanza has no id")
    return rows.filter(pc.field("tag") != "id")


def _reject_clauses(job: Job, clauses: pa.Table, is_bad: pa.ChunkedArray, problem: str) -> pa.Table:
    job.reject_rows(clauses.select(["line", "tag", "text"]), is_bad, problem)
    return clauses.filter(pc.invert(is_bad))


def _parse_edges(job: Job, edges: pa.Table) -> pa.Table:
    prefixed = pc.binary_join_element_wise(edges["tag"], edges["value"], " ")
    texts = pc.if_else(pc.equal(edges["tag"], "relationship"), edges["value"], prefixed)
    relations, tails = pc.extract_regex(texts, _EDGE).flatten()
    edges = edges.append_column("relation", relations).append_column("tail", tails)
    edges = _reject_clauses(job, edges, tails.is_null(), "expected a relation and one id")
    job.counts["rows"] += len(edges)
    # With these qualifiers an edge holds only in a context, is negated, or need not exist.
    is_conditional = pc.match_substring_regex(
        edges["qualifiers"], r'gci_relation=|\b(maxC|c)ardinality="?0\b|all_only="?true'
    )
    job.counts["declarations"] += pc.sum(is_conditional, min_count=0).as_py()
    edges = edges.filter(pc.invert(is_conditional))
    for name in ("stanza_line", "id_line"):
        job.context_lines.append(pa.table({"line": edges[name], "owner": edges["line"]}))
    [sources] = pc.extract_regex(edges["qualifiers"], r'\bsource="(?P<source>[^"]+)"').flatten()
    links = pa.table(
        {"head": edges["id"]} | {name: edges[name] for name in ("relation", "tail", "line")}
    )
    return links.append_column("source", sources) if sources.null_count < len(sources) else links


def _list_rules(clauses: pa.Table) -> pa.Table:
    tag, tables = pc.field("tag"), []
    clauses = clauses.filter(~pc.match_substring(pc.field("qualifiers"), "gci_relation="))
    for kind, rules in RULES.items():
        for name, rule in rules.items():
            rows = clauses.filter((tag == name) & (pc.field("kind") == kind))
            tables.append([pa.repeat(rule, len(rows)), rows["id"], rows["value"]])
    for name, rule in UNARY_RULES.items():
        rows = clauses.filter((tag == name) & (pc.field("value") == "true"))
        tables.append([pa.repeat(rule, len(rows)), rows["id"], pa.nulls(len(rows), pa.string())])
    return pa.concat_tables(pa.table(table, ["rule", "subject", "object"]) for table in tables)
