"""The operations behind the served page. They may be called from several threads."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from aeke.errors import require
from aeke.formats.verdict_columns import VERSION_KEY
from aeke.formats.verdicts import read_verdicts
from aeke.graph.dictionaries import take_dictionary_entries
from aeke.report.contents import build_lookup_tables
from aeke.report.page import render_page
from aeke.report.redaction import create_redactor
from aeke.report.text import get_display_name, truncate_text
from aeke.store import verdicts as log
from aeke.store.manifest import Manifest
from aeke.store.schemas import TEXT
from aeke.store.workspace import REPORT, Workspace
from aeke.workflows.curation.overlay import VERDICT_STAGE, evict_old_overlays
from aeke.workflows.curation.verdict_records import list_verdict_records
from aeke.workflows.entities import EntityIndex
from aeke.workflows.report import collect_report
from aeke.workflows.review import store_verdicts

MAX_MATCHES, MAX_FACTS = 100, 20_000
MAX_OPEN_VERSIONS = 2  # a tab may still show the version before a refresh
POSTED_VERDICTS = pa.schema(dict.fromkeys([*log.VERDICTS.names, VERSION_KEY], TEXT))
EMPTY_HISTORY = log.LOG.append(pa.field("review", pa.int64())).empty_table()


class _OpenVersion:
    """A version with its scores as of the last rescoring, and the verdict log in its ids."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.index = manifest, EntityIndex(manifest)
        self.redact = create_redactor(manifest)
        self._history, self._lock = EMPTY_HISTORY, threading.Lock()
        self.review_count = 0
        # Build the caches now, so that the first request does not wait for them.
        self.index.read_scores(self.index.list_rows(self.index.search_entities("", 1)[0])[:1])

    def is_evicted(self) -> bool:
        """Return whether a later publication or review has removed the rescored files."""
        manifest = self.index.graph.manifest
        is_rescored = VERDICT_STAGE in manifest.stages
        return is_rescored and not Path(manifest.get_files("scores")[0].path).exists()

    def read_history(self) -> pa.Table:
        """Return `log.read_history`, reading only the files that are new since the last call."""
        with self._lock:
            files = log.list_entries(self.manifest.root)[self.review_count :]
            tables = [
                table.append_column("review", pa.repeat(number, len(table)))
                for number, table in enumerate(
                    log.read_entries(self.manifest, files), self.review_count + 1
                )
            ]
            self._history = pa.concat_tables([self._history, *tables]).combine_chunks()
            self.review_count += len(files)
            return self._history


class Session:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._versions = dict[int, _OpenVersion]()
        self._page, self._page_version = b"", 0
        self._rescore_lock = threading.RLock()
        self._store_lock = threading.Lock()

    def get_page(self) -> bytes:
        """Return the page of the current version, with the scores of the last rescoring."""
        if self._page_version != self._workspace.last_version:
            with self._rescore_lock:
                if self._page_version != self._workspace.last_version:
                    self.rescore()
        return self._page

    def rescore(self) -> dict[str, Any]:
        """Apply all verdicts to the current version, for the page and for report.html."""
        with self._rescore_lock:
            manifest = self._workspace.get_version(self._workspace.last_version)
            overview, data = collect_report(manifest)
            version = self._open_version(manifest)
            if self._page:  # at the start, the file is up to date or was removed on purpose
                (manifest.root / REPORT).write_bytes(render_page(overview, data))
                evict_old_overlays(version.index.graph.manifest)
            self._page = render_page(overview, data, True)
            self._page_version = manifest.version
            return {"version": manifest.version}

    def search_entities(self, version: int, query: str) -> dict[str, Any]:
        index = self._get_version(version).index
        ids = index.search_entities(query, MAX_MATCHES)
        entries = take_dictionary_entries(index.entities, ids).to_pylist()
        return {
            "entities": [
                {"id": entry["id"], "name": entry["name"], "size": size}
                | {"title": get_display_name(entry["name"], entry["label"])}
                for entry, size in zip(entries, index.count_triples(ids).tolist(), strict=True)
            ]
        }

    def list_facts(self, version: int, entity: int, limit: int) -> dict[str, Any]:
        """Return the `limit` least trusted rows of `entity`, and the tables that decode them."""
        opened = self._get_version(version)
        index = opened.index
        require(0 <= entity < index.graph.entities, f"Version {version} has no entity {entity}.")
        require(1 <= limit <= MAX_FACTS, f"limit must be from 1 to {MAX_FACTS}, got {limit}.")
        all_rows = index.list_rows(entity)
        rows = all_rows[:limit]
        scores = index.read_scores(rows)
        reasons = {
            row: truncate_text(opened.redact(reason))
            for row, reason in zip(rows.tolist(), scores["reason"].to_pylist(), strict=True)
            if reason
        }
        tables = build_lookup_tables(index.graph, rows, scores, np.empty((0, 3), np.int64))
        return tables | {"rows": rows.tolist(), "size": len(all_rows), "reasons": reasons}

    def list_verdicts(self, version: int, since: int) -> dict[str, Any]:
        """Return the verdicts that have changed after the review number `since`."""
        opened = self._get_version(version)
        history = opened.read_history()
        return {
            "verdicts": list_verdict_records(opened.index.graph, history, since),
            "reviewCount": int(history["review"].to_numpy().max(initial=0)),
            "currentVersion": self._workspace.last_version,
        }

    def store_verdicts(self, version: int, rows: list[dict[str, str]]) -> dict[str, Any]:
        """Append `rows`, which have the columns of a verdict file, to the log without rescoring."""
        opened = self._get_version(version)
        given = read_verdicts(pa.Table.from_pylist(rows, POSTED_VERDICTS))

        def read_history(manifest: Manifest) -> pa.Table:
            is_open = manifest.version == version
            return opened.read_history() if is_open else log.read_history(manifest)

        with self._store_lock:
            stored = store_verdicts(opened.manifest, given, read_history=read_history)
        return {"conflicts": stored.conflicts, "queries": stored.queries}

    def _get_version(self, number: int) -> _OpenVersion:
        if (opened := self._versions.get(number)) and not opened.is_evicted():
            return opened
        with self._rescore_lock:
            return self._open_version(self._workspace.get_version(number))

    def _open_version(self, manifest: Manifest) -> _OpenVersion:
        opened = _OpenVersion(manifest)
        others = [item for item in self._versions.items() if item[0] != manifest.version]
        self._versions = dict([*others[1 - MAX_OPEN_VERSIONS :], (manifest.version, opened)])
        return opened
