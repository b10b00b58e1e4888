"""Map a file name to its format and compression."""

from pathlib import PurePosixPath

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
COMPRESSIONS |= {".gzip": "gzip", ".bzip2": "bz2", ".zstd": "zstd"}
ARCHIVES = (".zip", ".tar", ".tgz")

# Each extension's family, which is the key of its reader. Any other file is "text". The
# file's first bytes can overrule it: see detection.py.
FAMILIES = {
    **dict.fromkeys([".tsv", ".tab", ".csv", ".psv", ".txt", ".kgtk", ""], "text"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "spreadsheet"),
    **dict.fromkeys([".nt", ".nq", ".ttl", ".trig", ".rdf", ".rdfs", ".owl", ".xml"], "rdf"),
    **dict.fromkeys([".jsonld", ".n3", ".ntriples", ".nquads", ".turtle"], "rdf"),
    **dict.fromkeys([".srj", ".srx"], "sparql"),
    ".graphml": "graphml",
    ".obo": "obo",
}


UNARY_RULES = ("functional", "antisymmetric")
# The rule names, which are also the file stems in an ontology directory.
RULES = (
    *("domain", "range", "subclass", "subproperty", "inverse"),
    *("exclusive_types", "exclusive_relations", "same_entity"),
    *UNARY_RULES,
)


def split_name(name: str) -> tuple[str, str, str | None]:
    """Return the stem, extension and codec of `name`: "a.TSV.gz" gives ("a", ".tsv", "gzip")."""
    path = PurePosixPath(name)
    compression = COMPRESSIONS.get(path.suffix.lower())
    if compression:
        path = PurePosixPath(path.stem)
    return path.stem, path.suffix.lower(), compression
