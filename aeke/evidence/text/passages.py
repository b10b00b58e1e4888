"""The passages that each triple cites: in a column of its own, or by id in the documents."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.formats import extracted
from aeke.formats.config import ReadConfig
from aeke.formats.property_graph import explode_cells
from aeke.graph.stored import StoredGraph
from aeke.store.manifest import Manifest
from aeke.store.schemas import extra_column


class Citations(NamedTuple):
    """Distinct pairs of a triple and a passage."""

    rows: np.ndarray
    indices: np.ndarray  # into `texts`
    texts: pa.Array  # distinct


class PassageColumn(NamedTuple):
    name: str  # the user's
    stored_name: str  # in the table `provenance`
    holds_ids: bool

    @property
    def is_description(self) -> bool:
        """Whether the column holds the extractor's generated text, and not its source text."""
        return self.name.lower() == extracted.DESCRIPTION


def find_passage_column(manifest: Manifest) -> PassageColumn | None:
    """Prefer what `--columns` names, then ids of documents, a text column, and a description."""
    metadata = manifest.read_metadata
    stored = {name: extra_column(index) for index, name in enumerate(metadata.extra_columns)}
    names = [*stored]
    has_documents = manifest.count_rows("documents") > 0
    if ReadConfig(**manifest.config["read"]).chosen_columns.get("text") == "":
        return None
    stored |= {report["columns"].get("source"): "source" for report in metadata.reports}

    def get_chosen_name(field: str) -> str | None:
        return next(filter(None, (one.get(f"{field}_column") for one in metadata.reports)), None)

    id_name = get_chosen_name("text_id") or extracted.find_name(names, extracted.TEXT_ID_NAMES)
    source_name = next((name for name in stored if name and stored[name] == "source"), None)
    choices = [
        (get_chosen_name("text"), False),
        (id_name if has_documents else None, True),
        (extracted.find_name(names, extracted.TEXT_NAMES), False),
        (source_name if has_documents else None, True),
        (extracted.find_name(names, [extracted.DESCRIPTION]), False),
    ]
    columns = (
        PassageColumn(name, stored[name], holds_ids)
        for name, holds_ids in choices
        if name and name in stored
    )
    return next(columns, None) if manifest.count_rows("provenance") else None


@dataclass
class PassageReader:
    graph: StoredGraph
    column: PassageColumn

    def stream_citations(self, rows: np.ndarray | None = None) -> Iterator[Citations]:
        """Yield the citations of each shard; only those of `rows`, if it is given."""
        manifest = self.graph.manifest
        shards = manifest.list_shards("provenance")
        for index in range(len(shards)) if rows is None else np.unique(self.graph.get_shards(rows)):
            statements = shards[index].read_parquet(["triple", self.column.stored_name]).drop_null()
            if rows is not None:
                triple_ids = pa.array(self.graph.triple_ids[rows])
                statements = statements.filter(pc.is_in(statements["triple"], triple_ids))
            yield self._resolve_statements(statements)

    def _resolve_statements(self, statements: pa.Table) -> Citations:
        if self.column.holds_ids:
            ids, texts = self._documents
            statements = explode_cells(
                statements["triple"], statements.column(1), extracted.LIST_SEPARATOR
            )
            indices = pc.index_in(statements["value"], ids)
            triple_ids = statements.column(0).filter(indices.is_valid())
            cited = indices.drop_null().combine_chunks().dictionary_encode()
            distinct = texts.take(cited.dictionary).dictionary_encode()
            codes = distinct.indices.take(cited.indices)
        else:
            triple_ids, texts = statements.columns
            distinct = texts.cast(pa.large_string()).combine_chunks().dictionary_encode()
            codes = distinct.indices
        count = max(len(distinct.dictionary), 1)
        keys = np.unique(self.graph.get_rows(triple_ids) * count + codes.to_numpy())
        return Citations(keys // count, keys % count, distinct.dictionary)

    @cached_property
    def _documents(self) -> tuple[pa.Array, pa.Array]:
        ids, texts = self.graph.manifest.read("documents", ["document", "text"]).columns
        return ids.combine_chunks(), texts.cast(pa.large_string()).combine_chunks()
