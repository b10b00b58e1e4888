"""Copy a Turtle, TriG, RDF/XML or JSON-LD file in its own syntax, without some statements."""

import json
import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyoxigraph import RdfFormat, parse, serialize

from aeke.formats.job import Job
from aeke.formats.lines import join_bytes, mask_lines
from aeke.formats.rdf import Document
from aeke.formats.vocabulary import PREFIXES

COPY_BYTES = 2**22
_RELATIVE_IRI = r"[^:/?#>]*(?:[/?#][^>]*)?"
_TYPE_ALIAS = "x-aeke-type"


def split_document(
    syntax: RdfFormat,
    job: Job,
    lines: np.ndarray,
    kept: IO[bytes],
    removed: IO[bytes],
    added: tuple[pa.Array | None, pa.Array | None] = (None, None),
) -> None:
    """Write the statements with the sorted numbers `lines` to `removed`, and the rest to `kept`.

    Relative IRIs stay relative. An unlabelled node is labelled with its id, which preserves it.
    `added` has further N-Quads statements for `kept` and for `removed`.
    """
    with (
        job.open_utf8() as stream,
        tempfile.TemporaryFile() as kept_spool,
        tempfile.TemporaryFile() as removed_spool,
    ):
        document = Document(job, stream, syntax)
        writer = _Writer(syntax)
        first = 1
        for statements in map(writer.rewrite_statements, document.read_statements()):
            is_removed = mask_lines(lines, first, len(statements))
            for spool, mask in (kept_spool, ~is_removed), (removed_spool, is_removed):
                if mask.any():
                    spool.write(join_bytes(statements.filter(mask)))
            first += len(statements)
        for spool, statements in zip((kept_spool, removed_spool), added, strict=True):
            if statements:
                statements = pc.binary_join_element_wise(statements, "\n", "")
                spool.write(join_bytes(writer.rewrite_statements(statements)))
        for spool, target in (kept_spool, kept), (removed_spool, removed):
            spool.seek(0)
            target.writelines(writer.serialize_statements(spool, document.prefixes))


class _Writer:
    """Serialises N-Quads, avoiding the forms in which a relative IRI would not be resolved."""

    def __init__(self, syntax: RdfFormat) -> None:
        self._syntax = syntax
        self._terms: dict[str, str] = {}  # in JSON-LD, the key for each relative predicate

    def rewrite_statements(self, statements: pa.Array) -> pa.Array:
        """Return `statements` with aliases for the predicates that need them."""
        if self._syntax == RdfFormat.RDF_XML:
            # The serialiser would make the type an element's name, whose namespace is not resolved.
            pattern = rf"^(\S+ <{PREFIXES['rdf']})type(> <{_RELATIVE_IRI}> )"
            return pc.replace_substring_regex(statements, pattern, rf"\1{_TYPE_ALIAS}\2")
        if self._syntax == RdfFormat.JSON_LD:
            return self._replace_relative_predicates(statements)
        return statements

    def serialize_statements(self, source: IO[bytes], prefixes: dict[str, str]) -> Iterator[bytes]:
        quads = parse(source, RdfFormat.N_QUADS, lenient=True)  # which admits relative IRIs
        with tempfile.TemporaryFile() as output:
            serialize(quads, output, self._syntax, prefixes=None if self._terms else prefixes)
            output.seek(0)
            if self._terms:
                yield f'{{"@context":{json.dumps(self._build_context())},"@graph":'.encode()
            if self._syntax == RdfFormat.RDF_XML:
                while chunk := b"".join(output.readlines(COPY_BYTES)):
                    yield chunk.replace(f"<rdf:{_TYPE_ALIAS} ".encode(), b"<rdf:type ")
            else:
                yield from iter(lambda: output.read(COPY_BYTES), b"")
            if self._terms:
                yield b"}"

    def _replace_relative_predicates(self, statements: pa.Array) -> pa.Array:
        pattern = rf"(?s)^(?P<subject>\S+ <)(?P<predicate>{_RELATIVE_IRI})(?P<rest>> .*)"
        parts = pc.extract_regex(statements, pattern)
        if parts.null_count == len(parts):
            return statements
        subjects, predicates, rests = parts.flatten()
        for predicate in predicates.drop_null().unique().to_pylist():
            self._terms.setdefault(predicate, f"relative{len(self._terms) + 1}")
        indices = pc.index_in(predicates, pa.array(list(self._terms)))
        terms = pa.array(list(self._terms.values())).take(indices)
        return pc.coalesce(pc.binary_join_element_wise(subjects, terms, rests, ""), statements)

    def _build_context(self) -> list[dict[str, object]]:
        """Define each term through @vocab, which alone resolves a key against the base."""
        context: list[dict[str, object]] = []
        for iri, term in self._terms.items():
            context += [{"@vocab": iri, term: {"@id": ""}}, {"@vocab": None}]
        return context
