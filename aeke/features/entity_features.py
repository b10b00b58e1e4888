"""What is known of each entity besides its triples, as arrays with a fixed-width row for each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.attributes.values import parse_numbers
from aeke.engines.threads import split_range
from aeke.features.primitives import hash_key, make_read_only
from aeke.formats.vocabulary import match_terms
from aeke.graph.incidence import Allocate
from aeke.graph.kernel import kernel

MAX_TRAITS, MAX_WORDS, MAX_VALUES = 16, 6, 4
TRIGRAM_WORDS = 4  # 256 bits for a name's trigrams
WORD_BUCKETS = 1 << 22
MIN_HOLDERS = 8  # a rarer trait supports no statistics
MIN_WORD_SHARE = 2e-5  # of the entities: in a large graph, hash collisions fill every bucket
MAX_TRAIT_SHARE = 0.95  # a trait that nearly every entity has carries no information
BATCH_SIZE = 1 << 18
RANK_SAMPLE_SIZE = 2_000_000
# A trait is 3 * id + its category. A word's id is its bucket.
TYPE, ATTRIBUTE, WORD = range(3)


class EntityFeatures(NamedTuple):
    """Rows are padded with -1 or 0. An entity with too many of anything keeps the commonest."""

    traits: np.ndarray  # sorted: its types, the attributes that it has, common words of its name
    words: np.ndarray
    rarity: np.ndarray  # of each word: log(entities / entities that have it)
    trigrams: np.ndarray
    attribute: np.ndarray  # those that have a number or a date
    value: np.ndarray  # a date is in years
    rank: np.ndarray  # of the value among the attribute's, from 0 to 1
    totals: np.ndarray  # the numbers of traits and of values
    states_types: np.ndarray  # (relations,): whether types are read from its triples

    @property
    def has_traits(self) -> bool:
        return bool(self.totals[0])

    @property
    def has_values(self) -> bool:
        return bool(self.totals[1])


def build_entity_features(
    entities: pa.Table,
    relations: pa.Table,
    types: pa.Table,
    attributes: pa.Table,
    allocate: Allocate,
) -> EntityFeatures:
    """The prepared tables may be memory-mapped, and are read in batches."""

    def allocate_rows(name: str, width: int, dtype: type, padding: int = 0) -> np.ndarray:
        array = allocate(name, (len(entities), width), dtype)
        array[:] = padding
        return array

    features = EntityFeatures(
        traits=allocate_rows("traits", MAX_TRAITS, np.int32, -1),
        words=allocate_rows("words", MAX_WORDS, np.int32, -1),
        rarity=allocate_rows("rarity", MAX_WORDS, np.float32),
        trigrams=allocate_rows("trigrams", TRIGRAM_WORDS, np.int64),
        attribute=allocate_rows("attribute", MAX_VALUES, np.int32, -1),
        value=allocate_rows("value", MAX_VALUES, np.float32),
        rank=allocate_rows("rank", MAX_VALUES, np.float32),
        totals=allocate("totals", (2,), np.int64),
        states_types=allocate("states_types", (len(relations),), bool),
    )
    features.states_types[:] = match_terms(relations["name"], "rdf:type").to_numpy()
    _read_names(entities, features)
    _select_traits(types, attributes, features)
    _read_values(attributes, features)
    return EntityFeatures(*map(make_read_only, features))


def normalize_names(entities: pa.Table) -> pa.LargeStringArray:
    """Return labels, or else the last part of ids, as lower-case words between single spaces."""
    local = pc.replace_substring_regex(entities["name"], r"^[a-z]+://.*[/#]", "")
    text = pc.replace_substring_regex(pc.coalesce(entities["label"], local), r"[^\pL\pN]+", " ")
    return pc.utf8_lower(text).cast(pa.large_string()).combine_chunks()


def hash_words(names: pa.LargeStringArray) -> np.ndarray:
    """Return (names, MAX_WORDS): the buckets of each name's distinct words, from the last back."""
    words = np.full((len(names), MAX_WORDS), -1, np.int32)
    _split_words(*_get_buffers(names), words)
    return words


def _iterate_batches(table: pa.Table) -> Iterator[pa.Table]:
    return (table[span] for span in split_range(len(table), BATCH_SIZE))


def _get_buffers(names: pa.LargeStringArray) -> tuple[np.ndarray, np.ndarray]:
    _, offset_buffer, data = names.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[names.offset :][: len(names) + 1]
    return make_read_only(offsets), make_read_only(np.frombuffer(data or b"", np.uint8))


@kernel
def _split_words(offsets: np.ndarray, text: np.ndarray, words: np.ndarray) -> None:
    for name in range(len(words)):
        count, word = 0, np.int64(0)
        for index in range(offsets[name + 1] - 1, offsets[name] - 2, -1):
            if index >= offsets[name] and text[index] != 32:
                word = hash_key(word, np.int64(text[index]), word)
            elif word and count < MAX_WORDS:
                words[name, count], is_new = (word >> 1) % WORD_BUCKETS, True
                for i in range(count):
                    is_new &= words[name, i] != words[name, count]
                words[name, count] = words[name, count] if is_new else -1
                count, word = count + is_new, np.int64(0)


@kernel
def _hash_trigrams(
    offsets: np.ndarray,
    text: np.ndarray,
    is_common: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Count each trigram's occurrences, and set the bits of those that are not common."""
    for name in range(len(out)):
        trigram = np.int64(32)
        for index in range(offsets[name], offsets[name + 1] + 1):
            trigram = (trigram << 8 | (text[index] if index < offsets[name + 1] else 32)) & 0xFFFFFF
            key = hash_key(trigram, trigram, trigram) >> 1
            counts[key % len(counts)] += 1
            if index > offsets[name] and not is_common[key % len(is_common)]:
                out[name, (key >> 30) % TRIGRAM_WORDS] |= 1 << (key >> 40 & 63)


def _read_names(entities: pa.Table, features: EntityFeatures) -> None:
    holders = np.zeros(WORD_BUCKETS + 1, np.int64)  # the last is for the padding
    counts, is_common = np.zeros(1 << 18, np.int64), np.zeros(1 << 18, bool)
    sample = normalize_names(entities.slice(0, BATCH_SIZE))
    unused = np.zeros((len(sample), TRIGRAM_WORDS), np.int64)
    _hash_trigrams(*_get_buffers(sample), is_common, counts, unused)
    is_common = counts > max(len(sample) / 10, MIN_HOLDERS)  # such as those of a shared prefix
    spans = split_range(len(entities), BATCH_SIZE)
    for span in spans:
        names = normalize_names(entities[span])
        features.words[span] = hash_words(names)
        _hash_trigrams(*_get_buffers(names), is_common, counts, features.trigrams[span])
        np.add.at(holders, features.words[span].ravel(), 1)
    for span in spans:
        rarity = np.log(len(entities) / np.maximum(holders[features.words[span]], 1))
        features.rarity[span] = np.where(features.words[span] >= 0, rarity, 0)


@kernel
def _replace_rarest(
    entity: np.ndarray, member: np.ndarray, holders: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(entity)):
        row, rarest, min_count, out[i] = rows[entity[i]], -1, holders[member[i]], -1
        for column in range(len(row)):
            if row[column] == member[i]:
                rarest = -1
                break
            count = holders[row[column]] if row[column] >= 0 else 0
            if count < min_count:
                rarest, min_count = column, count
        if rarest >= 0:
            row[rarest], out[i] = member[i], rarest


def _insert_members(
    entity: np.ndarray, member: np.ndarray, holders: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Put each member in its entity's row. Return its column, or -1 if present or too rare."""
    columns = np.empty(len(entity), np.int64)
    _replace_rarest(np.array(entity, np.int64), np.array(member, np.int64), holders, rows, columns)
    return columns


def _select_traits(types: pa.Table, attributes: pa.Table, features: EntityFeatures) -> None:
    def iterate_traits() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for table, name, category in ((types, "type", TYPE), (attributes, "attribute", ATTRIBUTE)):
            for batch in _iterate_batches(table):
                yield batch["entity"].to_numpy(), 3 * batch[name].to_numpy() + category
        for span in split_range(len(features.words), BATCH_SIZE):
            entity, column = np.nonzero(features.words[span] >= 0)
            yield span.start + entity, 3 * features.words[span][entity, column] + WORD

    max_trait = max((int(trait.max(initial=0)) for _, trait in iterate_traits()), default=0)
    holders, entity_count = np.zeros(1 + max_trait, np.int64), len(features.traits)
    for _, trait in iterate_traits():
        np.add.at(holders, trait, 1)
    min_word_holders = max(MIN_HOLDERS, MIN_WORD_SHARE * entity_count)
    for entity, trait in iterate_traits():
        is_useful = holders[trait] >= np.where(trait % 3 == WORD, min_word_holders, MIN_HOLDERS)
        is_useful &= holders[trait] < MAX_TRAIT_SHARE * entity_count
        columns = _insert_members(entity[is_useful], trait[is_useful], holders, features.traits)
        features.totals[0] += (columns >= 0).sum()
    features.traits.view(np.uint32).sort()  # as unsigned numbers, so that the padding comes last


def _read_values(attributes: pa.Table, features: EntityFeatures) -> None:
    def parse_rows(table: pa.Table) -> tuple[np.ndarray, ...]:
        value = parse_numbers(table["value"])
        columns = table["entity"].to_numpy(), table["attribute"].to_numpy(), value
        return tuple(column[~np.isnan(value)] for column in columns)

    if not len(attributes):
        return
    # Entity ids come from hashes, so the first rows are a random sample.
    _, attribute, value = parse_rows(attributes.slice(0, RANK_SAMPLE_SIZE))
    sample = np.sort(attribute + 1j * value)  # complex numbers sort lexicographically
    holders = np.bincount(attribute, minlength=pc.max(attributes["attribute"]).as_py() + 1)
    starts = np.cumsum(holders) - holders
    for batch in _iterate_batches(attributes):
        entity, attribute, value = parse_rows(batch)
        column = _insert_members(entity, attribute, holders, features.attribute)
        is_stored = (column >= 0) & (features.attribute[entity, column] == attribute)
        entity, attribute, value, column = (
            a[is_stored] for a in (entity, attribute, value, column)
        )
        rank = np.searchsorted(sample, attribute + 1j * value) - starts[attribute]
        features.value[entity, column] = value
        features.rank[entity, column] = rank / holders[attribute]
        features.totals[1] += len(entity)
