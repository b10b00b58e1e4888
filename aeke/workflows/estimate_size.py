"""The size of a graph, from a manifest or from one read-only pass over its files."""

from dataclasses import dataclass

import numpy as np

from aeke.formats.config import ReadConfig
from aeke.formats.input_expansion import resolve_inputs
from aeke.formats.inputs import Inputs
from aeke.formats.reading import create_jobs, read_job_links
from aeke.store.manifest import Manifest

SKETCH_SIZE = 1 << 14  # a k-minimum-values sketch: exact below this count, and within 1% above
ROW_COUNT_KEYS = ("links", "attributes", "types")
HASH_QUERIES = {
    "triples": "SELECT hash(head, relation, tail) FROM links",
    "entities": "SELECT hash(head) FROM links UNION ALL SELECT hash(tail) FROM links",
    "relations": "SELECT hash(relation) FROM links",
}


@dataclass(frozen=True)
class Size:
    statements: int  # with duplicates
    attributes: int
    types: int
    triples: int
    entities: int
    relations: int

    @classmethod
    def from_manifest(cls, manifest: Manifest) -> "Size":
        """Before the prepare stage, statements count as triples and the entity count is 0."""
        reports = manifest.read_metadata.reports
        links, attributes, types = (
            sum(report[name] for report in reports) for name in ROW_COUNT_KEYS
        )
        triples, entities, relations = map(manifest.count_rows, HASH_QUERIES)
        return cls(links, attributes, types, triples or links, entities, relations)


def estimate_input_size(inputs: Inputs, config: ReadConfig) -> Size:
    import duckdb

    jobs = create_jobs(resolve_inputs(inputs), config)
    sketches = dict.fromkeys(HASH_QUERIES, np.empty(0, np.uint64))
    with duckdb.connect() as sql:
        for links in (links for job in jobs for links in read_job_links(job)):
            sql.register("links", links)
            for name, hashes in HASH_QUERIES.items():
                bound = sketches[name][-1] if len(sketches[name]) == SKETCH_SIZE else 2**64 - 1
                query = f"SELECT DISTINCT h FROM ({hashes}) AS hashes(h) WHERE h <= {bound}"
                new_hashes = sql.sql(query).fetchnumpy()["h"]
                sketches[name] = np.union1d(sketches[name], new_hashes)[:SKETCH_SIZE]
    statements, attributes, types = (
        sum(job.counts[name] for job in jobs) for name in ROW_COUNT_KEYS
    )
    triples, entities, relations = (
        len(sketch) if len(sketch) < SKETCH_SIZE else round(SKETCH_SIZE * 2**64 / int(sketch[-1]))
        for sketch in sketches.values()
    )
    if not triples:
        raise jobs[0].build_error("there are no links between entities.")
    return Size(statements, attributes, types, min(triples, statements), entities, relations)
