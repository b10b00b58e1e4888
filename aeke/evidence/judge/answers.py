"""The append-only log of a model's answers, which all versions share. They are never verdicts."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aeke.store.location import Location
from aeke.store.schemas import ID, TEXT, TRIPLE_COLUMNS
from aeke.store.verdicts import VERDICTS_DIRECTORY, append_entry, list_entries

ANSWERS_DIRECTORY = f"{VERDICTS_DIRECTORY}/model-labelled"
TOP, RANDOM, TRUSTED, CORRUPTED = PURPOSES = "top", "random", "trusted", "corrupted"
SAMPLE_SEED = 0x6A756467

# `triple` is the id of the triple, or of the one that was corrupted. `key` identifies the
# question, and `newest` is the graph's last triple id at the time. `score` is the model's
# probability that the triple is false, or null if it was unsure, refused, or broke the schema.
ANSWERS = pa.schema(
    dict.fromkeys(("model", "purpose", *TRIPLE_COLUMNS, "key"), TEXT)
    | {"triple": ID, "newest": ID, "score": pa.float64()}
)


def store_answers(root: Location, answers: pa.Table) -> None:
    append_entry(root, answers.select(ANSWERS.names).cast(ANSWERS), ANSWERS_DIRECTORY)


def read_answers(root: Location, model: str | None = None) -> pa.Table:
    """Return the answers of `model` in log order; by default, of the model that was asked last."""
    entries = sorted(list_entries(root, ANSWERS_DIRECTORY), key=lambda file: file.name)
    log = pa.concat_tables([ANSWERS.empty_table(), *(file.read_parquet() for file in entries)])
    return log.filter(pc.field("model") == (model or log["model"][-1])) if len(log) else log


def select_latest(answers: pa.Table, *purposes: str) -> pa.Table:
    """Return the last answer on each triple id for any of `purposes`, sorted by id."""
    answers = answers.filter(pc.field("purpose").isin(purposes))
    last = np.unique(answers["triple"].to_numpy()[::-1], return_index=True)[1]
    return answers.take(len(answers) - 1 - last)


def order_randomly(triple_ids: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the first `count` of `triple_ids` in one fixed random order.

    So a larger sample contains a smaller one, and a refresh changes few of its members.
    """
    keys = np.random.default_rng(SAMPLE_SEED).random(triple_ids.max(initial=0) + 1)[triple_ids]
    first = np.argpartition(keys, count)[:count] if count < len(keys) else np.arange(len(keys))
    return first[np.argsort(keys[first])]
