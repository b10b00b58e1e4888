"""Features of a name's form and roles that indicate a placeholder."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.engines.threads import split_range
from aeke.graph.incidence import Incidence
from aeke.graph.stored import StoredGraph
from aeke.graph.words import get_display_names, match_pattern, split_camel_case

PROPER, COMMON, REFERENCE, LITERAL, SYMBOL, OTHER = FORMS = range(6)
# English determiners and pronouns. They are a closed class of the grammar.
_DETERMINERS = "the|this|that|these|those|his|her|its|their|our|my|your"
_PRONOUNS = "he|she|it|they|we|him|her|them|this|these|those"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_ENCLOSED = r"^[^\pL\pN]*({})[^\pL\pN]*$"
# The first pattern that matches gives the form.
FORM_PATTERNS = {
    SYMBOL: r"^[\p{P}\p{Z}<>=|~^`$]*$",
    REFERENCE: _ENCLOSED.format(rf"(?i:{_PRONOUNS})|(?i:{_DETERMINERS})( [\p{{Ll}}'-]+){{1,2}}"),
    LITERAL: _ENCLOSED.format(
        rf"(?i:({_MONTH} )?\d[\d.,:/ -]*((st|nd|rd|th)? {_MONTH}[\d, ]*| ?([km]m?|kg|[mb]illion))?)"
    ),
    COMMON: _ENCLOSED.format(r"\p{Ll}[\p{Ll} '/-]*"),
    PROPER: r"\p{Lu}",
}
# A role with few entities, such as a gender, counts as having this share of proper names.
NEUTRAL_PEER_SHARE, PEER_SMOOTHING = 0.6, 2
BATCH_ENTITIES = 1 << 18


class PlaceholderFeatures(NamedTuple):
    """Arrays by entity. A share is of the entity's triples."""

    forms: np.ndarray
    degrees: np.ndarray
    role_counts: np.ndarray
    # The mean, over its triples, of the share of proper names among the others in that role.
    proper_peer_shares: np.ndarray
    name_overlap_shares: np.ndarray  # in which the relation's name contains the entity's
    is_schema_name: np.ndarray  # whether a relation or a type has its name
    head_shares: np.ndarray
    spellings: np.ndarray  # a code that entities share if they differ only in case or punctuation


def classify_forms(names: pa.Array) -> np.ndarray:
    matches = [match_pattern(names, pattern) for pattern in FORM_PATTERNS.values()]
    return np.select(matches, [*FORM_PATTERNS], OTHER).astype(np.int8)


def compute_placeholder_features(graph: StoredGraph) -> PlaceholderFeatures:
    names = get_display_names(graph.load_table("entities"))
    degrees = np.diff(graph.incidence.start)
    forms, spellings = classify_forms(names), _normalize_names(names)
    relation_names, type_names = (
        _normalize_names(split_camel_case(get_display_names(graph.load_table(table))))
        for table in ("relations", "type_names")
    )
    phrases, phrase_relations = _list_phrases(relation_names)
    phrase_codes, own_codes = (
        pc.index_in(texts, phrases).fill_null(-1).to_numpy().astype(np.int64)
        for texts in (spellings, phrases)
    )
    overlap_keys = own_codes * graph.relations + phrase_relations
    role_sizes, proper_counts = np.zeros((2, 2 * graph.relations))
    for entities, roles, _ in _iterate_roles(graph.incidence):
        np.add.at(role_sizes, roles, 1)
        np.add.at(proper_counts, roles, forms[entities] == PROPER)
    smoothing = PEER_SMOOTHING * min(proper_counts.sum() / role_sizes.sum(), NEUTRAL_PEER_SHARE)
    role_counts = np.zeros(graph.entities, np.int32)
    shares = np.zeros((3, graph.entities), np.float32)
    peer_shares, name_overlap_shares, head_shares = shares
    for entities, roles, counts in _iterate_roles(graph.incidence):
        values = (
            (proper_counts[roles] - (forms[entities] == PROPER) + smoothing)
            / (role_sizes[roles] - 1 + PEER_SMOOTHING),
            np.isin(phrase_codes[entities] * graph.relations + roles // 2, overlap_keys),
            roles % 2 == 0,
        )
        np.add.at(role_counts, entities, 1)
        for total, value in zip(shares, values, strict=True):
            np.add.at(total, entities, (value * counts / degrees[entities]).astype(np.float32))
    return PlaceholderFeatures(
        forms,
        degrees,
        role_counts,
        peer_shares,
        name_overlap_shares,
        pc.is_in(spellings, pa.concat_arrays([relation_names, type_names])).to_numpy(False),
        head_shares,
        spellings.dictionary_encode().indices.to_numpy(),
    )


def _iterate_roles(graph: Incidence) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield batches of distinct pairs of an entity and a role, with each pair's triple count."""
    for span in split_range(len(graph.start) - 1, BATCH_ENTITIES):
        offsets = graph.start[span.start : span.stop + 1]
        roles = graph.directed_relation[offsets[0] : offsets[-1]]
        entities = span.start + np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        starts = np.flatnonzero(np.diff(entities, prepend=-1) | np.diff(roles, prepend=-1))
        yield entities[starts], roles[starts], np.diff(starts, append=len(roles))


def _normalize_names(names: pa.Array) -> pa.Array:
    spaced = pc.replace_substring_regex(pc.utf8_lower(names), r"[^\pL\pN]+", " ")
    return pc.utf8_trim_whitespace(spaced)


def _list_phrases(names: pa.Array, max_words: int = 8) -> tuple[pa.Array, np.ndarray]:
    """Return the leading and the trailing words of each of `names`, and the index of each."""
    phrases = [
        pc.replace_substring_regex(names, pattern, "")
        for dropped in range(max_words)
        for pattern in (rf"^(\S+ ){{{dropped}}}", rf"( \S+){{{dropped}}}$")
    ]
    return pa.concat_arrays(phrases), np.tile(np.arange(len(names)), len(phrases))
