"""Limits on RDF input, past which pyoxigraph overflows its stack or takes quadratic resources.

Each check raises LimitError before the parser sees the offending bytes.
"""

import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import IO, Any
from xml.parsers import expat

import numpy as np

from aeke.formats.config import MAX_LINE_BYTES

MAX_DEPTH = 256  # of triple terms, of JSON-LD values, and of JSON-LD term definitions
MAX_XML_DEPTH = 2_000  # an abbreviated list takes two elements for each of its cells
MAX_ENTITY_LENGTH = 10_000  # in RDF/XML they abbreviate namespaces
SCAN_BYTES = 2**22

# Everything up to the next `<<` or `>>` that is in no string, IRI or comment. Without one, the
# group captures the incomplete token at the end of the text.
_TRIPLE_BRACKET = re.compile(
    rb"""(?: [^"'<>\#\\]++ | \\. | \#[^\r\n]*+[\r\n] | <(?!<)[^>]*+> | >(?=[^>])
           | "{3}(?:[^"\\]++|\\.|"(?!""))*+"{3} | "(?:[^"\\]++|\\.)++" | ""(?=[^"])
           | '{3}(?:[^'\\]++|\\.|'(?!''))*+'{3} | '(?:[^'\\]++|\\.)++' | ''(?=[^'])
        )*+ (<<|>>|.*)""",
    re.VERBOSE | re.DOTALL,
)
# JSON can spell any character of a key as an escape.
_CONTEXT_KEY = "".join(rf"(?:{char}|\\u(?i:{ord(char):04x}))" for char in "@context")
_JSON_CONTEXT = re.compile(rf'"{_CONTEXT_KEY}"\s*:\s*(?=[\[{{])')
_NOT_JSON_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))

Opener = Callable[[], AbstractContextManager[IO[bytes]]]  # opens the same file again


class LimitError(SyntaxError):
    """The input may be valid, but is past a limit. `lineno` is set where it is known."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.lineno = line


def check_triple_terms(stream: IO[bytes]) -> None:
    """Check the depth of triple terms and reified triples in Turtle, TriG or N-Quads."""
    depth, rest = 0, b""
    # The parser refuses a token of over MAX_LINE_BYTES, and so reads nothing after it.
    while len(rest) <= 2 * MAX_LINE_BYTES and (chunk := stream.read(SCAN_BYTES)):
        tokens = _TRIPLE_BRACKET.findall(rest + chunk)
        rest = b"".join(token for token in tokens[-2:] if token not in (b"<<", b">>"))
        steps = [{b"<<": 1, b">>": -1}.get(token, 0) for token in tokens]
        depths = depth + np.cumsum(steps)
        if depths.max() > MAX_DEPTH:
            raise LimitError(
                f"triple terms are nested over {MAX_DEPTH} levels deep."
                " Give the inner triples reifiers, and refer to those."
            )
        depth = int(depths[-1])


class TurtleGuard(io.RawIOBase):
    """Wraps a Turtle or TriG stream, and checks the whole file once it has over MAX_DEPTH `<<`."""

    def __init__(self, stream: io.BufferedReader, reopen: Opener) -> None:
        self._stream, self._reopen, self._bracket_count = stream, reopen, 0

    def read(self, size: int = -1) -> bytes:
        data = self._stream.read(size)
        if self._bracket_count <= MAX_DEPTH:
            self._bracket_count += data.count(b"<<")
            if data.endswith(b"<"):  # the next read may complete the bracket
                self._bracket_count += self._stream.peek(1).startswith(b"<")
            if self._bracket_count > MAX_DEPTH:
                with self._reopen() as whole_file:
                    check_triple_terms(whole_file)
        return data


def check_json_ld(document: bytes) -> None:
    """Check the depth of a JSON-LD document's values and of its term definitions."""
    if exceeds_json_depth(document):
        raise LimitError(
            f"objects and arrays are nested over {MAX_DEPTH} levels deep."
            " Flatten the document: list its nodes under @graph, and refer to them by @id."
        )
    for context in _find_contexts(document.decode(errors="replace")):
        _check_term_definitions(context)


def exceeds_json_depth(text: bytes) -> bool:
    """Return whether the objects and arrays of JSON `text` are nested over MAX_DEPTH deep."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in text else text
    depth, in_string = 0, False
    for start in range(0, len(unescaped), SCAN_BYTES):
        structure = unescaped[start : start + SCAN_BYTES].translate(None, _NOT_JSON_STRUCTURE)
        codes = np.frombuffer(b" " + structure, np.uint8)
        is_quoted = np.logical_xor.accumulate(codes == ord('"')) ^ in_string
        brackets = codes[~is_quoted & (codes > ord('"'))]
        steps = np.where((brackets == ord("[")) | (brackets == ord("{")), 1, -1)
        depths = np.cumsum(np.append(depth, steps))
        if depths.max() > MAX_DEPTH:
            return True
        depth, in_string = int(depths[-1]), bool(is_quoted[-1])
    return False


def _find_contexts(text: str) -> list[dict[str, Any]]:
    """Return the objects in and below each @context that have enough terms to pass the limit."""
    contexts: list[dict[str, Any]] = []

    def collect_context(value: dict[str, Any]) -> dict[str, Any]:
        if len(value) > MAX_DEPTH:
            contexts.append(value)
        return value

    # `int` raises ValueError for a number with thousands of digits, which would end the search.
    decoder = json.JSONDecoder(object_hook=collect_context, parse_int=float)
    end = 0
    with suppress(ValueError):  # the parser reports invalid JSON
        while match := _JSON_CONTEXT.search(text, end):
            end = decoder.raw_decode(text, match.end())[1]
    return contexts


def _check_term_definitions(context: dict[str, Any]) -> None:
    """Check the chains of terms in which each is defined by the next: the parser recurses."""

    def list_dependencies(term: str) -> Iterator[str]:
        definition = context[term]
        values = definition.values() if isinstance(definition, dict) else [definition]
        for iri in (value for value in (term, *values) if isinstance(value, str)):
            yield from {iri, iri.partition(":")[0]} - {term}

    indices = {term: index for index, term in enumerate(context)}
    edges = [
        (indices[term], indices[dependency])
        for term in context
        for dependency in list_dependencies(term)
        if dependency in indices
    ]
    sources, targets = np.array(edges, np.int64).reshape(-1, 2).T
    is_reached = np.ones(len(context), bool)
    for _ in range(MAX_DEPTH):
        reached = targets[is_reached[sources]]
        is_reached[:] = False
        is_reached[reached] = True
    if is_reached.any():
        raise LimitError(
            f"the @context has a cycle or a chain of over {MAX_DEPTH} terms that are each defined"
            f" by the next, through {list(context)[is_reached.argmax()]!r}. Use full IRIs in it."
        )


def forbid_entities(parser: expat.XMLParserType) -> None:
    """Make `parser` refuse entity declarations, for the XML formats that have no use for them."""

    def refuse_entity(name: str, *_: Any) -> None:
        message = f"it declares the entity {name[:40]}, which is not allowed. Expand it first."
        raise LimitError(message, parser.CurrentLineNumber)

    parser.EntityDeclHandler = refuse_entity


def check_xml(stream: IO[bytes]) -> None:
    """Check that an XML document declares no entities, and is at most MAX_DEPTH levels deep."""
    forbid_entities(parser := expat.ParserCreate())
    check_xml_depth(stream, parser, MAX_DEPTH)


def check_xml_depth(stream: IO[bytes], parser: expat.XMLParserType, max_depth: int) -> None:
    depth = 0

    def change_depth(step: int, *_: Any) -> None:
        nonlocal depth
        depth += step
        if depth > max_depth:
            raise LimitError(
                f"elements are nested over {max_depth:,} levels deep."
                " Move the inner nodes to the top level, and refer to them by rdf:nodeID.",
                parser.CurrentLineNumber,
            )

    parser.StartElementHandler = partial(change_depth, 1)
    parser.EndElementHandler = partial(change_depth, -1)
    parser.ParseFile(stream)


class XmlGuard(io.RawIOBase):
    """Wraps an XML stream and validates it, because pyoxigraph accepts a truncated file.

    Python handlers for each element would slow reading by half. So it keeps an upper bound on the
    depth, and checks the whole file once that passes the limit.
    """

    def __init__(self, stream: IO[bytes], reopen: Opener) -> None:
        self._stream = stream
        self._parser = expat.ParserCreate()
        self._ended = False
        self._reopen, self._depth_bound, self._is_depth_checked = reopen, 0, False
        self._lengths: dict[str, int] = {}
        self._closed_elements: list[str] = []
        self._parser.EntityDeclHandler = self._check_entity
        self._parser.EndElementHandler = self._closed_elements.append

    def _check_depth(self, data: bytes) -> None:
        start_tag_count = data.count(b"<") - data.count(b"</")  # with comments and CDATA
        if self._depth_bound + start_tag_count > MAX_XML_DEPTH and not self._is_depth_checked:
            self._is_depth_checked = True
            with self._reopen() as whole_file:
                check_xml_depth(whole_file, expat.ParserCreate(), MAX_XML_DEPTH)
        self._depth_bound += start_tag_count - len(self._closed_elements)
        self._closed_elements.clear()

    def _check_entity(self, name: str, _: bool, value: str | None, *__: str | None) -> None:
        """pyoxigraph expands each entity in full, which takes exponential time for nested ones."""
        inner = re.findall(r"&([^;]+);", value or "")
        self._lengths[name] = len(value or "") + sum(
            self._lengths.get(reference, 0) for reference in inner
        )
        if self._lengths[name] > MAX_ENTITY_LENGTH:
            raise LimitError(f"the entity {name} is over {MAX_ENTITY_LENGTH:,} characters long.")

    def read(self, size: int = -1) -> bytes:
        data = self._stream.read(size)
        if not self._ended:
            self._ended = not data
            self._parser.Parse(data, self._ended)
            self._check_depth(data)
        return data
