"""Column and file names of extraction tools: source text, its ids, and derived files."""

import posixpath
import re
from collections.abc import Collection, Sequence
from typing import Any

# Normalized column names, in order of preference.
TEXT_NAMES = (
    *("sentence", "sent", "sourcesentence", "sourcetext", "evidencetext", "supportingtext"),
    *("passage", "text", "pagecontent", "content", "chunk", "snippet", "excerpt", "quote"),
    *("evidence", "context"),
)
TEXT_ID_NAMES = (
    *("textunitids", "textunitid", "chunkids", "chunkid", "sentenceid", "passageid", "textid"),
    *("documentids", "documentid", "docid", "sourceid"),
)
DESCRIPTION = "description"
DESCRIBED_RELATION = "related_to"  # of an edge that has a description instead of a relation
# Columns of an edge table that cannot hold its relation.
NON_RELATION_NAMES = {
    *(*TEXT_NAMES, *TEXT_ID_NAMES, DESCRIPTION, "id", "humanreadableid", "weight", "rank"),
    *("combineddegree", "sourcedegree", "targetdegree", "keywords", "filepath", "createdat"),
    *("truncate", "order"),
}
LIST_SEPARATOR = "<SEP>"  # LightRAG's, between the ids or the descriptions in one value

# By the name of a tool's graph file, the files beside it that hold no graph.
_GRAPHRAG_PREFIX = "(create_final_)?"
_DERIVED_FILES = {
    rf"{_GRAPHRAG_PREFIX}relationships\.parquet": (
        rf"{_GRAPHRAG_PREFIX}(communities|community_reports|covariates|documents)\.parquet"
        r"|(create_final_nodes|create_base_\w+|embeddings\..*)\.parquet"
        r"|(context|stats)\.json|graph\.graphml|lancedb/.*"
    ),
    r"graph_chunk_entity_relation\.graphml": r"(vdb_|kv_store_(?!text_chunks\.))\w+\.json",
}


def find_derived_files(paths: Collection[str]) -> set[str]:
    """Return those of a directory's `paths` that GraphRAG or LightRAG derives from its graph."""
    derived_files = set()
    for directory, name in map(posixpath.split, paths):
        for graph_file, pattern in _DERIVED_FILES.items():
            if re.fullmatch(graph_file, name):
                prefix = re.escape(posixpath.join(directory, ""))
                derived_files |= set(filter(re.compile(f"{prefix}({pattern})").fullmatch, paths))
    return derived_files


def find_name(names: Sequence[str], candidates: Sequence[str]) -> str | None:
    """Return the first of `candidates` that `names` has, in the spelling of `names`."""
    known = {re.sub(r"[\W_]", "", name.lower()): name for name in reversed(names)}
    return next((known[candidate] for candidate in candidates if candidate in known), None)


def get_source_text(record: Any) -> str | None:
    """Return the text of a JSON `record`. LangChain keeps it in an inner document."""
    if not isinstance(record, dict):
        return None
    key = find_name([key for key, value in record.items() if isinstance(value, str)], TEXT_NAMES)
    return record[key] if key else get_source_text(record.get("source") or record.get("kwargs"))


def list_keyed_documents(value: Any, allows_strings: bool) -> list[tuple[str, str]]:
    """Return the id and text of each document if `value` maps ids to them, as LightRAG's does."""
    items = value.items() if isinstance(value, dict) else ()
    texts = [
        (key, item if allows_strings and isinstance(item, str) else get_source_text(item))
        for key, item in items
    ]
    documents = [(key, text) for key, text in texts if text is not None]
    return documents if len(documents) == len(texts) else []
