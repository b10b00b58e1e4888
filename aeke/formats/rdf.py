"""Read RDF. pyoxigraph parses each syntax and serializes it as canonical N-Quads."""

import io
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any
from xml.parsers import expat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyoxigraph import RdfFormat, parse, serialize

from aeke.errors import InputError
from aeke.formats import ntriples
from aeke.formats.input_digests import compute_input_digest
from aeke.formats.job import Job, ReadTables
from aeke.formats.lines import Block, join_bytes, read_line_blocks
from aeke.formats.rdf_blank_nodes import PARSER_LABEL, label_anonymous_nodes
from aeke.formats.rdf_iris import BASE_IRI, is_resolved, restore_relative_iris
from aeke.formats.rdf_limits import (
    MAX_DEPTH,
    LimitError,
    TurtleGuard,
    XmlGuard,
    check_json_ld,
    check_triple_terms,
)
from aeke.formats.rdf_structure import Batch, may_have_structure, resolve_structure
from aeke.formats.streams import ENCODING_REMEDY
from aeke.store.legacy_ids import CURRENT_ID_SCHEME, ID_SCHEME, LEGACY_ID_SCHEME, to_legacy_iris

SYNTAXES = {
    **dict.fromkeys([".nt", ".ntriples"], RdfFormat.N_TRIPLES),
    **dict.fromkeys([".nq", ".nquads"], RdfFormat.N_QUADS),
    **dict.fromkeys([".ttl", ".turtle", ".n3"], RdfFormat.TURTLE),
    ".trig": RdfFormat.TRIG,
    ".jsonld": RdfFormat.JSON_LD,
}
BATCH_STATEMENTS = 2**15
_NO_STATEMENT = r"""^[ \t]*(?:#|[\r\n]*$|VERSION[ \t]+["'][^"']*["'][ \t]*(?:#|[\r\n]*$))"""
_DIRECTIVE = r"^[ \t]*(?:@(?:prefix|base|version)|(?i:prefix|base))[ \t]"
# A line of Turtle with exactly three terms, none of them anonymous.
_SINGLE_STATEMENT = (
    r"""^[ \t]*(?:(?:<[^<>]*>|[^\s<>"'\[(,;]+)[ \t]*){2}"""
    r"""(?:<[^<>]*>|"(?:[^"\\]|\\.)*"[^\s,;]*|[^\s<>"'\[(,;]+)[ \t]*\.[ \t]*(?:#.*)?[\r\n]*$"""
)


def read_rdf(job: Job, syntax: RdfFormat | None = None) -> Iterator[ReadTables]:
    """Read `job` as `syntax`, or else as its content or its extension indicates."""
    with job.open_utf8() as stream:
        start = stream.read(2**16)
    if not start.strip() and len(start) < 2**16:
        return
    syntax = syntax or SYNTAXES.get(job.cache.get("rdf_extension", job.input.extension))
    if syntax is None:  # .owl and .rdf files come in either
        is_xml = re.match(rb"\s*(<[?!]|<[\w:.-]+\s)", start)
        syntax = RdfFormat.RDF_XML if is_xml else RdfFormat.TURTLE
    job.notes["format"] = syntax.name
    terms: ntriples.Terms = _DocumentTerms(job)
    if syntax in (RdfFormat.N_TRIPLES, RdfFormat.N_QUADS):
        terms, batches = ntriples.Terms(job), _read_lines(job, syntax)
    elif syntax == RdfFormat.TURTLE and _has_skippable_lines(job, start):
        job.is_line_based, batches = True, _read_lines(job, syntax)
    else:
        if job.notes.setdefault(ID_SCHEME, CURRENT_ID_SCHEME) != CURRENT_ID_SCHEME:
            terms = _LegacyTerms(job)
        batches = _read_document(job, syntax)
    if job.input.role == "triples" and may_have_structure(job):
        batches = resolve_structure(job, batches)
    for batch in batches:
        yield ntriples.interpret_statements(job, terms, *batch)


def restore_id_scheme(job: Job, report: dict[str, Any]) -> None:
    """Make `job` give its RDF terms the ids that they had in the reading that `report` is of."""
    job.notes[ID_SCHEME] = report.get(ID_SCHEME, LEGACY_ID_SCHEME)


def _has_skippable_lines(job: Job, start: bytes) -> bool:
    """Return whether Turtle that begins with `start` has a statement on each line, and an error."""
    if job.config.on_bad_row != "skip":
        return False
    lines = [line for line in start.decode(errors="replace").splitlines() if line.strip()][:-1]
    patterns = re.compile(f"{_NO_STATEMENT}|{_DIRECTIVE}"), re.compile(r".*\.\s*(#.*)?$")
    if any(line.rstrip().endswith((";", ",", "[", '"""')) for line in lines):
        return False
    if sum(any(p.match(line) for p in patterns) for line in lines) < 0.9 * len(lines):
        return False
    try:
        with job.open_utf8() as stream:
            deque(Document(job, stream, RdfFormat.TURTLE).parse_batches(), maxlen=0)
    except InputError:
        return True
    return False


def _read_lines(job: Job, syntax: RdfFormat) -> Iterator[Batch]:
    pattern = ntriples.CANONICAL_QUAD if syntax == RdfFormat.N_QUADS else ntriples.CANONICAL_TRIPLE
    prologue = b""  # Turtle's directives so far
    for block in read_line_blocks(job):
        kept, lines = block.match_lines(pattern), block.lines
        if not kept.all():
            # Only irregular lines are canonicalized, because that dominates the parsing time.
            is_irregular = ~kept & ~block.match_lines(_NO_STATEMENT)
            directives = np.flatnonzero(
                is_irregular & block.match_lines(_DIRECTIVE) & job.is_line_based
            )
            if job.is_line_based:
                is_irregular[directives] = False
                _reject_other_turtle(job, block, is_irregular)
                job.context_lines.append(
                    pa.table({"line": directives + block.first, "owner": directives * 0})
                )
            parts = []
            indices = np.flatnonzero(is_irregular)
            for number, segment in enumerate(np.split(indices, indices.searchsorted(directives))):
                prologue += block.get_line(directives[number - 1]) if number else b""
                if len(segment):
                    parts.append(_canonicalize_lines(job, block, segment, syntax, prologue))
            lines = pc.replace_with_mask(lines, is_irregular, pa.concat_arrays([lines[:0], *parts]))
            kept = (kept | is_irregular) & lines.is_valid().to_numpy(zero_copy_only=False)
            lines = lines.filter(kept)
        yield np.flatnonzero(kept) + block.first, lines, {}


def _reject_other_turtle(job: Job, block: Block, is_candidate: np.ndarray) -> None:
    """Reject the lines in `is_candidate` that are not one whole statement, and unset them."""
    for index in np.flatnonzero(is_candidate & ~block.match_lines(_SINGLE_STATEMENT)).tolist():
        text = block.get_line(index).decode().rstrip("\r\n")
        job.reject_row(block.first + index, "not one whole Turtle statement", text)
        is_candidate[index] = False


def _canonicalize_lines(
    job: Job, block: Block, indices: np.ndarray, syntax: RdfFormat, prologue: bytes
) -> pa.Array:
    """Return the lines `indices` of `block` in canonical form, with null for each rejected one."""
    text = join_bytes(block.lines.take(indices)).to_pybytes()
    try:
        if text.count(b"<<") > MAX_DEPTH:
            check_triple_terms(io.BytesIO(text))
        quads = parse(prologue + text, syntax, base_iri=BASE_IRI if job.is_line_based else None)
        canonical = serialize(quads, format=RdfFormat.N_QUADS) or b""
        lines = Block.from_text(
            1, restore_relative_iris(canonical) if job.is_line_based else canonical
        ).lines
        if len(lines) != len(indices):
            raise SyntaxError("expected one statement on each line")
        return lines
    except SyntaxError as error:
        if len(indices) == 1:
            line = block.first + int(indices[0])
            problem = _describe_error(error, syntax).removesuffix(".")
            job.reject_row(line, problem, text.decode().rstrip("\r\n"))
            return pa.nulls(1, pa.string())
    # Bisect, because after an unclosed quote the parser consumes the following lines.
    first, second = np.array_split(indices, 2)
    before = _canonicalize_lines(job, block, first, syntax, prologue)
    if before.null_count and job.config.on_bad_row == "stop":
        return pa.nulls(len(indices), pa.string())
    return pa.concat_arrays([before, _canonicalize_lines(job, block, second, syntax, prologue)])


def _read_document(job: Job, syntax: RdfFormat) -> Iterator[Batch]:
    """Yield batches numbered by statement, because the parser does not report line numbers."""
    with job.open_utf8() as stream:
        document, first = Document(job, stream, syntax), 1
        if job.notes[ID_SCHEME] == CURRENT_ID_SCHEME:
            batches = document.read_statements()
        else:
            batches = (Block.from_text(1, text).lines for text in document.parse_batches())
        for statements in batches:
            yield np.arange(first, first + len(statements)), statements, {}
            first += len(statements)


class Document:
    """A Turtle, TriG, RDF/XML or JSON-LD file, as batches of N-Quads with relative IRIs."""

    def __init__(self, job: Job, stream: io.BufferedReader, syntax: RdfFormat) -> None:
        self._job, self._stream, self._syntax = job, stream, syntax
        self.prefixes: dict[str, str] = {}  # those parsed so far, without the relative ones

    def read_statements(self) -> Iterator[pa.Array]:
        """Yield batches of lines in which every blank node has its final label."""
        # In a change to a graph, an unlabelled node is new, even if the graph has an identical one.
        salt = compute_input_digest(self._job.input) if self._job.partial else ""
        return label_anonymous_nodes(self.parse_batches(), salt)

    def parse_batches(self) -> Iterator[bytes]:
        """Yield batches of text in which a node with no label has a random one."""
        try:
            quads = parse(self._guard_stream(), self._syntax, base_iri=BASE_IRI)
            while text := serialize(islice(quads, BATCH_STATEMENTS), format=RdfFormat.N_QUADS):
                self.prefixes = {
                    p: iri for p, iri in quads.prefixes.items() if not is_resolved(iri)
                }
                yield restore_relative_iris(text)
        except (SyntaxError, expat.ExpatError) as error:
            raise self._job.build_error(
                _describe_error(error, self._syntax), error.lineno
            ) from None
        except MemoryError as error:  # the parser's own limit on the length of a term
            raise self._job.build_error(f"a term is too long: {error}") from None

    def _guard_stream(self) -> Any:
        reopen = Job(self._job.input, self._job.config).open_utf8
        if self._syntax == RdfFormat.RDF_XML:
            return XmlGuard(self._stream, reopen)
        if self._syntax == RdfFormat.JSON_LD:
            check_json_ld(content := self._job.read_document())
            return content
        return TurtleGuard(self._stream, reopen)


def _describe_error(error: Exception, syntax: RdfFormat) -> str:
    message = getattr(error, "msg", str(error))
    if isinstance(error, LimitError):
        return message
    if "remote contexts" in message:
        return "its @context is a URL, which is never fetched. Put the context in the file."
    problem = f"not valid {syntax.name} ({re.sub(r'^Parser error .*?: ', '', message)})"
    return f"{problem}. {ENCODING_REMEDY}" if "utf-8" in message.lower() else problem


class _DocumentTerms(ntriples.Terms):
    """The empty relative IRI, which means the document itself, has the id `<>`."""

    def to_ids(self, terms: pa.Array) -> pa.Array:
        ids, is_document = super().to_ids(terms), pc.equal(terms, "<>")
        return pc.if_else(is_document, terms, ids) if is_document.true_count else ids


class _LegacyTerms(_DocumentTerms):
    """The ids of 0.2.0, for matching a file's statements with a version that it stored."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._numbers: dict[str, int] = {}

    def to_ids(self, terms: pa.Array) -> pa.Array:
        anonymous = pc.match_substring_regex(terms, PARSER_LABEL).fill_null(False)
        labels = terms.filter(anonymous).to_pylist()
        known = self._numbers
        numbered = [f"_:~{known.setdefault(label, len(known) + 1)}" for label in labels]
        terms = pc.replace_with_mask(terms, anonymous, pa.array(numbered, pa.string()))
        return to_legacy_iris(super().to_ids(terms))
