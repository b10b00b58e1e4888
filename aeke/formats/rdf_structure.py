"""Resolve RDF constructs that span several statements: annotations and ontology axioms."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats.job import Job
from aeke.formats.spool import CREATE_PROVENANCE, append_rows, open_spool, read_sorted
from aeke.formats.vocabulary import PREFIXES
from aeke.store.blank_node_hashing import CONTENT_LABEL_PREFIX

SCAN_BYTES = 2**22
# A file has annotations only if its syntax's pattern occurs. RE2 skips quickly to a literal `#`.
_FULL_IRIS = "#(?:reifies|predicate|annotatedSource%s)"
_ANY_NAMES = "reifies|(?:ns#|rdf:)(?:predicate|annotation)|annotatedSource%s"
ANNOTATION_PATTERNS = {
    **dict.fromkeys(["N-Triples", "N-Quads"], _FULL_IRIS),
    **dict.fromkeys(["Turtle", "TriG"], rf"<<|\{{\||\s~|{_ANY_NAMES}"),
    **dict.fromkeys(["RDF/XML", "JSON-LD"], _ANY_NAMES),
}
# A file with fewer subclass axioms than one in so many bytes, past the base, is instance data.
BASE_ONTOLOGY_BYTES, MAX_BYTES_PER_AXIOM = 2**24, 20_000
MAX_ANNOTATION_DEPTH = 3  # of the anonymous nodes below a reifier that belong to it

# Line numbers, N-Quads statements, and any further columns for `ntriples.interpret_statements`.
type Batch = tuple[np.ndarray, pa.Array, dict[str, pa.Array]]

_TERMS = r"""SELECT line, s, p, o, rest[length(o) + 1:] AS ending FROM (SELECT line,
    split_part(text, ' ', 1) AS s, split_part(text, ' ', 2) AS p,
    text[length(s) + length(p) + 3:] AS rest,
    CASE rest[1:2] WHEN '<<' THEN regexp_extract(rest, '^<<.*>>')
        ELSE if(rest[1] = '"', regexp_extract(rest, '^".*"\S*'), split_part(rest, ' ', 1)) END AS o
    FROM batch)"""

# Aggregates select line numbers and not terms, because DuckDB cannot spill a string's aggregate.
_FIND_ANNOTATIONS = rf"""
    CREATE MACRO is_blank(term) AS starts_with(term, '_:');
    CREATE MACRO is_builtin(term) AS
        regexp_matches(term, '^<({"|".join(PREFIXES[name] for name in ("rdf", "rdfs", "owl"))})');
    CREATE MACRO get_value(term) AS
        if(term[1] = '"', regexp_extract(term, '^"(.*)"', 1), trim(term, '<>'));
    CREATE MACRO get_objects(property, synonym) AS TABLE
        SELECT s AS node, p, o FROM statements WHERE line IN (
            SELECT min(line) FROM statements WHERE p IN (property, synonym) GROUP BY s);
    CREATE TABLE restrictions AS
        SELECT node, a.o AS property, b.o AS filler FROM get_objects(owl:onProperty, NULL) AS a
        JOIN get_objects(owl:someValuesFrom, NULL) AS b USING (node)
        WHERE is_blank(node) AND NOT is_blank(a.o) AND NOT is_blank(b.o);
    -- "s is a subclass of (property some filler)" becomes the edge (s, property, filler).
    CREATE MACRO resolve_restrictions(name) AS TABLE
        SELECT t.* REPLACE (coalesce(property, p) AS p, coalesce(filler, o) AS o), node
        FROM query_table(name) AS t
        LEFT JOIN restrictions ON node = if(p = rdfs:subClassOf, o, NULL);
    CREATE TABLE reifications AS
        SELECT s AS reifier, line AS reifying_line, true AS is_explicit,
            unnest(regexp_extract(o, '^<<\( (\S+) (\S+) (.*) \)>>$', ['s', 'p', 'o']))
        FROM statements WHERE p = rdf:reifies AND starts_with(o, '<<')
        UNION ALL SELECT node, NULL, a.p = owl:annotatedSource, a.o, b.o, c.o
        FROM get_objects(rdf:subject, owl:annotatedSource) AS a
        JOIN get_objects(rdf:predicate, owl:annotatedProperty) AS b USING (node)
        JOIN get_objects(rdf:object, owl:annotatedTarget) AS c USING (node);
    -- An rdf:Statement whose triple is not asserted is the only record of it, and is left alone.
    CREATE TABLE reifiers AS
        SELECT reifier, reifying_line, coalesce(min(line), -1) AS owner
        FROM resolve_restrictions(reifications) LEFT JOIN resolve_restrictions(statements)
            USING (s, p, o)
        GROUP BY reifier, reifying_line HAVING bool_or(is_explicit) OR owner > 0;
    CREATE TABLE owned_nodes AS SELECT DISTINCT reifier AS node, owner FROM reifiers;
    CREATE TABLE single_parents AS
        SELECT o AS child, s AS parent FROM statements
        WHERE p NOT IN (rdf:subject, owl:annotatedSource) AND line IN (
            SELECT min(line) FROM statements WHERE starts_with(o, '{CONTENT_LABEL_PREFIX}')
            GROUP BY o HAVING count(*) = 1);
"""
_ADD_CHILD_NODES = """
    INSERT INTO owned_nodes
    SELECT child, owner FROM single_parents JOIN owned_nodes ON parent = node
    EXCEPT FROM owned_nodes;
"""
_CLASSIFY = f"""
    CREATE TABLE annotations AS
        SELECT line, owner FROM statements JOIN owned_nodes ON s = node WHERE p <> rdf:reifies
        UNION SELECT line, owner FROM statements JOIN reifiers ON o = reifier;
    CREATE TABLE properties AS
        SELECT line, owner, reifier AS claim, p AS property, get_value(o) AS value
        FROM statements JOIN reifiers ON s = reifier
        WHERE owner > 0 AND p <> rdf:reifies AND NOT is_blank(o);
    {CREATE_PROVENANCE};
    CREATE VIEW asserted AS FROM statements ANTI JOIN annotations USING (line);
    CREATE TABLE schema_nodes AS
        SELECT s, bool_or(o = owl:Ontology) AS is_header,
            bool_or(o = owl:AnnotationProperty) AS is_annotation_property
        FROM statements WHERE p = rdfs:subClassOf OR p = rdf:type AND is_builtin(o)
            AND o NOT IN (owl:NamedIndividual, owl:Thing, rdfs:Resource) GROUP BY s;
"""
_IS_ONTOLOGY = """
    SELECT (SELECT count(*) FROM asserted WHERE p = rdfs:subClassOf) > count(*)
    FROM asserted ANTI JOIN schema_nodes USING (s)
    WHERE o[1] <> '"' AND NOT is_builtin(o) AND (p = rdf:type OR NOT is_builtin(p))
"""
_ONTOLOGY_EDGES = """
    SELECT *, NOT (is_blank(s) OR is_blank(o) OR is_builtin(o))
        AND (p IN (rdfs:subClassOf, rdf:type, owl:sameAs) OR NOT is_builtin(p))
        AND s NOT IN (SELECT s FROM schema_nodes WHERE is_header)
        AND p NOT IN (SELECT s FROM schema_nodes WHERE is_annotation_property) AS is_edge
    FROM resolve_restrictions(asserted)
"""
_DEPENDENT_LINES = """
    FROM annotations UNION ALL SELECT reifying_line, owner FROM reifiers WHERE reifying_line > 0
    UNION ALL SELECT parts.line, axioms.line FROM resolve_restrictions(statements) AS axioms
        JOIN statements AS parts ON parts.s = axioms.node WHERE axioms.p <> rdfs:subClassOf
"""


def may_have_structure(job: Job) -> bool:
    """Scan the bytes of `job` for annotations and subclass axioms, which few large files have."""
    axiom_count, byte_count, overlap = 0, 0, b""
    pattern = ANNOTATION_PATTERNS[job.notes["format"]]
    with job.open_utf8() as stream:
        while chunk := stream.read(SCAN_BYTES):
            text = pa.array([overlap + chunk])
            byte_count += len(chunk)
            overlap = chunk[-16:]
            if not pc.match_substring_regex(text, pattern % "|subClassOf").true_count:
                continue
            if pc.match_substring_regex(text, pattern % "").true_count:
                return True
            axiom_count += text[0].as_py().count(b"subClassOf")
    return axiom_count > 0 and byte_count < BASE_ONTOLOGY_BYTES + MAX_BYTES_PER_AXIOM * axiom_count


def resolve_structure(job: Job, batches: Iterator[Batch]) -> Iterator[Batch]:
    """Yield `batches` without annotations, and with the provenance that those give.

    If the file is an ontology, its edges are its subclass axioms and existential restrictions.
    """
    with open_spool() as sql:

        def run_query(query: str) -> pa.Table:
            return sql.sql(_expand_prefixes(query)).to_arrow_table()

        statement_count = 0
        for lines, statements, _ in batches:
            append_rows(sql, pa.table({"line": lines, "text": statements}), _TERMS)
            statement_count += len(lines)
            if job.rejected:  # an empty batch lets the caller report them now
                yield lines[:0], statements[:0], {}
        if not statement_count:
            return
        script = _FIND_ANNOTATIONS + _ADD_CHILD_NODES * MAX_ANNOTATION_DEPTH + _CLASSIFY
        sql.execute(_expand_prefixes(script))
        job.dependent_lines.append(run_query(_DEPENDENT_LINES))
        annotation_count = run_query("SELECT count(DISTINCT line) FROM annotations")[0][0].as_py()
        job.counts.update(rows=annotation_count, annotations=annotation_count)
        rows = "SELECT *, NULL::BOOLEAN AS is_edge FROM asserted"
        if run_query(_IS_ONTOLOGY)[0][0].as_py():
            rows, job.notes["dialect"] = _ONTOLOGY_EDGES, "ontology"
        query = f"""SELECT line, concat_ws(' ', s, p, o) || ending AS text, source,
                confidence::DOUBLE AS confidence, is_edge
            FROM ({rows}) LEFT JOIN provenance USING (line)"""
        for batch in read_sorted(sql, _expand_prefixes(query), "line, source, confidence"):
            extras = {name: batch[name] for name in batch.schema.names[2:]}
            yield batch["line"].to_numpy(), batch["text"], extras


def _expand_prefixes(query: str) -> str:
    """Replace each prefixed name in `query` by its N-Triples term, as an SQL string."""
    return re.sub(r"\b(rdfs?|owl):(\w+)", lambda m: f"'<{PREFIXES[m[1]]}{m[2]}>'", query)
