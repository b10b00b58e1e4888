"""Identify a file's format by its first bytes, if its extension is missing or misleading."""

import re
from contextlib import suppress

from aeke.formats.job import Job

PREFIX_BYTES = 2**16
# The quantifiers are possessive where backtracking would take quadratic time.
_COMMENTS = r"(?:\s|[#!][^\r\n]*+)*+"
# The optional declaration, comments and DOCTYPE, then the start of the root element's name.
_XML_ROOT = r"(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE(?:[^\[>]|\[.*?\])*+>)*+<(?:[\w.-]+:)?"
_IRI = r"<[a-zA-Z][\w+.-]*+:[^\s<>]*+>"
_NODE = rf"(?:{_IRI}|_:[^\s<.]++(?:\.[^\s<.]++)*+)"
_LITERAL = rf'"(?:[^"\\\r\n]|\\.)*+"(?:@[\w-]++|\^\^{_IRI})?'
_TRIPLE = rf"{_NODE}[ \t]*+{_IRI}[ \t]*+(?:{_NODE}|{_LITERAL})[ \t]*+"
_VERSION = r"""(?:VERSION[ \t]+["'][^\r\n]*+\s*+)?"""
# A directive, or a statement that is followed by one or continues on another line.
_TURTLE = (
    rf"{_COMMENTS}{_VERSION}(?:@(?:prefix|base|version)\s|(?i:prefix ++[^\s:]*+:|base) +<"
    rf"|{_TRIPLE}(?:;\s|\..*?[\r\n]@prefix\s))"
)
_FIRST_LINE = r"(?![^\r\n]*\t)"  # with a tab in it, the line is more likely a table's row

# The pattern of each family. A key that starts with a dot is the extension of an RDF syntax.
SIGNATURES = {
    "graphml": rf"{_XML_ROOT}graphml[\s>]",
    "sparql": rf'{_XML_ROOT}sparql[\s>]|\s*\{{\s*"head"\s*:\s*\{{[^{{}}]*"vars"'
    r'|\s*\{\s*"results"\s*:\s*\{[^{}]*"bindings"',
    ".rdf": rf"{_XML_ROOT}RDF\s",
    ".trig": rf"""{_TURTLE}.*?[\r\n](?i:graph +)?[^\s"'#{{]*+[ \t]*\{{(?!\|)""",
    ".ttl": _TURTLE,
    ".nt": rf"{_COMMENTS}{_VERSION}{_TRIPLE}\.(?!\S)",
    ".nq": rf"{_COMMENTS}{_VERSION}{_TRIPLE}{_NODE}[ \t]*\.(?!\S)",
    "obo": rf"{_COMMENTS}(?:format-version:|\[Term\]\s)",
    "json": r'\s*(?:\[\s*)?(?:\{\s*"[^"\r\n]*"\s*:|\[\s*"[^"\r\n]*"\s*,)',
}

_CONVERT_OWL = "Convert it to RDF/XML or Turtle, as with `robot convert -i FILE -o out.ttl`."
_CONVERT_GRAPH = "Convert it to GraphML or an edge table, as with NetworkX or Gephi."
_EXPORT = "Export the triples as a table or as RDF."
_EXTRACT = "Extract it, and give the files."
# The pattern and the remedy for each format that has no reader.
UNSUPPORTED_FORMATS = {
    "OWL/XML": (
        rf"""{_XML_ROOT}Ontology\s(?![^>]*:about=)[^>]*["']http://www.w3.org/2002/07/owl#""",
        _CONVERT_OWL,
    ),
    "OWL functional syntax": (rf"{_COMMENTS}(?:Prefix|Ontology) *\(", _CONVERT_OWL),
    "OWL Manchester syntax": (rf"{_COMMENTS}(?:Prefix: +\S*: *<|Ontology:\s+<)", _CONVERT_OWL),
    "GEXF": (rf"{_XML_ROOT}gexf[\s>]", _CONVERT_GRAPH),
    "GML": (
        rf"{_COMMENTS}(?:(?:Creator|Version) [^\r\n]*+\s++)*+{_FIRST_LINE}graph\s*\[\s",
        _CONVERT_GRAPH,
    ),
    "Graphviz DOT": (r"\s*(?:strict )?(?:di)?graph\b[^\r\n{,\t]*+\s*+\{", _CONVERT_GRAPH),
    "Pajek": (r"\s*(?i:\*(?:vertices|network) )", _CONVERT_GRAPH),
    "a Cypher or SQL script": (
        rf"(?:\s|(?://|--)[^\r\n]*+)*+{_FIRST_LINE}(?::begin\s|UNWIND \[|INSERT INTO "
        r"|BEGIN[ A-Z]*;|BEGIN\r?\n"
        r"|(?:CREATE|MERGE|MATCH) *\(|CREATE (?:TABLE|CONSTRAINT|INDEX) )",
        f"Load it into its database. {_EXPORT}",
    ),
    "an HTML page": (
        rf"\s*(?i:<!doctype html|{_FIRST_LINE}<html[\s>])",
        "If it was downloaded, use the URL of the raw file.",
    ),
    "a Git LFS pointer": (r"version https://git-lfs\.", "Run `git lfs pull`."),
    "HDT": (r"\$HDT\x01", "Convert it to N-Triples with hdt2rdf."),
    "an SQLite database": (r"SQLite format 3\x00", _EXPORT),
    "a Python pickle": (r"\x80[\x02-\x05]", _EXPORT),
    "a zip archive or a workbook": (r"PK\x03\x04", "End its name with .zip or .xlsx."),
    "Parquet": (r"PAR1\x15", "End its name with .parquet."),
    "compressed with gzip": (r"\x1f\x8b\x08", "End its name with .gz."),
    "compressed with bzip2": (r"BZh\d1AY&SY", "End its name with .bz2."),
    "compressed with Zstandard": (r"\x28\xb5\x2f\xfd", "End its name with .zst."),
    "an xz, 7z or RAR archive": (r"\xfd7zXZ\x00|7z\xbc\xaf|Rar!\x1a", _EXTRACT),
    "XML, but not RDF/XML or GraphML": (
        rf"(?!.*22-rdf-syntax-ns#){_FIRST_LINE}(?=.*(?:</|/>)){_XML_ROOT}[\w.-]+"
        r"(?:\s+[\w:.-]+=|>\s*<[\w:.-]+(?:\s+[\w:.-]+=|/>|>[^\r\n]*</|>\s*[\r\n]))",
        _EXPORT,
    ),
}


def detect_family(job: Job) -> str:
    """Return the key of the reader for `job`. Refuse a known format that has no reader."""
    family = job.input.family
    if family in ("parquet", "spreadsheet", "memory"):
        return family
    prefix = ""
    with suppress(UnicodeError), job.open_utf8() as stream:  # the reader reports that error
        prefix = stream.read(PREFIX_BYTES).decode("latin-1")  # a character for each byte
    for name, pattern in SIGNATURES.items():
        if re.match(pattern, prefix, re.DOTALL | re.ASCII):
            if not name.startswith("."):
                return "rdf" if name == "json" and job.input.extension == ".jsonld" else name
            if family != "rdf" or name == ".rdf":  # an RDF extension takes precedence
                job.cache["rdf_extension"] = name
            return "rdf"
    for name, (pattern, remedy) in UNSUPPORTED_FORMATS.items():
        if re.match(pattern, prefix, re.DOTALL | re.ASCII):
            raise job.build_error(f"cannot be read, because it is {name}. {remedy}")
    return family
