"""The search for duplicates in a stored graph, and its result: the table `duplicates`."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke import progress
from aeke.duplicates.blocking import Variant, find_candidates
from aeke.duplicates.model import compute_probabilities
from aeke.duplicates.name_features import compare_names
from aeke.duplicates.names import NameIndex, build_name_index
from aeke.duplicates.profiles import Profiles, build_entity_profiles, build_relation_profiles
from aeke.duplicates.schema import DUPLICATES, ENTITY, RELATION
from aeke.engines.threads import split_range
from aeke.graph.stored import StoredGraph
from aeke.store.location import Location
from aeke.store.manifest import Manifest

MIN_PROBABILITY = 0.1  # of a pair that is listed
BATCH_SIZE = 1 << 16  # pairs
# The search holds the graph in one process's memory.
MAX_ENTITIES, MAX_TRIPLES = 5_000_000, 30_000_000
REASON_BY_VARIANT = {
    Variant.SAME_LABEL: "They have the same label",
    Variant.SPELLING: "The names differ only in case, accents, spaces or punctuation",
    Variant.WORD_ORDER: "The names have the same words in another order",
    Variant.TYPO: "The names are one typo apart",
    Variant.ABBREVIATION: "One name abbreviates the other",
    Variant.QUALIFIER: "One name is the other with a qualifier",
    Variant.ACRONYM: "One name is the other's initials",
    Variant.EXTRA_WORD: "One name is the other with one more word",
}
# By feature, the value above which the reason cites it, and the words.
REASON_BY_FEATURE = {
    "role_similarity": (0.7, "; they have similar roles"),
    "shared_neighbours": (0, "; they share a neighbour"),
    "agreement": (1, "; they share a rare value"),
    "linked": (0, "; but a triple links them"),
    "conflict": (1.5, "; but they differ in a value of which an entity usually has one"),
}


def write_duplicates(
    manifest: Manifest, directory: Location, previous: Manifest | None
) -> list[Location]:
    """Write the table `duplicates`. A refresh that changes no name keeps the previous one."""
    if previous and all(
        manifest.get_files(t) == previous.get_files(t) for t in ("entities", "relations")
    ):
        return previous.list_shards("duplicates")
    graph = StoredGraph(manifest)
    if graph.entities > MAX_ENTITIES or graph.size > MAX_TRIPLES:
        progress.log_message(
            f"Duplicates are not sought in a graph of over {MAX_ENTITIES:,} entities or "
            f"{MAX_TRIPLES:,} triples. Audit a part of it to find them."
        )
        return []
    file = directory / "duplicates.parquet"
    file.write_parquet(find_duplicates(graph))
    return [file]


def find_duplicates(graph: StoredGraph) -> pa.Table:
    """Return the pairs, the likeliest first. `duplicate_of` is the one with more facts."""
    tables = [
        *_search_dictionary(graph, "entities", ENTITY, build_entity_profiles),
        *_search_dictionary(graph, "relations", RELATION, build_relation_profiles),
    ]
    table = pa.concat_tables([DUPLICATES.empty_table(), *tables])
    return table.sort_by([("probability", "descending"), ("entity", "ascending")])


def _search_dictionary(
    graph: StoredGraph, table: str, kind: str, build_profiles: Callable[[StoredGraph], Profiles]
) -> Iterator[pa.Table]:
    dictionary = graph.load_table(table)
    names = build_name_index(dictionary)
    if not len(names.ids):
        return
    pairs, variants = find_candidates(names)
    if not len(pairs):
        return
    profiles = build_profiles(graph)
    spans = split_range(len(pairs), BATCH_SIZE)
    batches = [_compare_pairs(names, profiles, pairs[span], variants[span]) for span in spans]
    is_valid = np.concatenate([mask for mask, _ in batches])
    if not is_valid.any():
        return
    features = {name: np.concatenate([one[name] for _, one in batches]) for name in batches[0][1]}
    pairs, variants = pairs[is_valid], variants[is_valid]
    probabilities = compute_probabilities(pairs, variants, features)
    listed = np.flatnonzero(probabilities >= MIN_PROBABILITY)
    ids = names.ids[pairs[listed]]
    sizes = np.diff(profiles.facts.indptr)[ids]
    ids = np.where(sizes[:, :1] > sizes[:, 1:], ids[:, ::-1], ids)
    clauses = [
        pc.if_else(features[name][listed] > threshold, text, "")
        for name, (threshold, text) in REASON_BY_FEATURE.items()
    ]
    openings = pa.array([REASON_BY_VARIANT[one] for one in Variant]).take(variants[listed])
    columns = [
        *(dictionary["name"].take(column) for column in ids.T),
        probabilities[listed].round(4),
        pc.binary_join_element_wise(openings, *clauses, ".", ""),
        pa.repeat(kind, len(ids)),
        *(dictionary["label"].take(column) for column in ids.T),
    ]
    yield pa.table(columns, schema=DUPLICATES)


def _compare_pairs(
    names: NameIndex, profiles: Profiles, pairs: np.ndarray, variants: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return a mask of the valid `pairs`, and the features of those."""
    is_valid, features = compare_names(names, pairs, variants)
    features = {name: values[is_valid] for name, values in features.items()}
    features |= profiles.compare_pairs(names.ids[pairs[is_valid]])
    return is_valid, {name: values.astype(np.float32) for name, values in features.items()}
