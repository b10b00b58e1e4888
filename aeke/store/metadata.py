"""The metadata that each stage stores in the manifest, beside the list of its files.

A field's stored JSON key never changes: `msgspec.field(name=...)` maps it to the attribute. A new
field needs a default, or a step in `migrations.py`.
"""

from typing import Any

import msgspec
from msgspec import Struct, field


class ReadMetadata(Struct, frozen=True, kw_only=True):
    inputs: list[dict[str, str]]  # the role, name and digest of each input file
    reports: list[dict[str, Any]]  # the format and row counts of each of `inputs`
    extra_columns: list[str]  # the names of the user's own columns
    has_provenance: bool = field(name="provenance")
    # The fields of a `Scan` for each group of Parquet inputs that the SQL engine reads in place.
    direct_scans: list[dict[str, Any]] = field(name="direct")
    # The fields below are set if the inputs were merged with those of an earlier version.
    merge_key: str | None = field(name="merged", default=None)  # identifies the merged result
    request_key: str | None = field(name="asked", default=None)  # identifies the new inputs
    is_edited: bool | None = field(name="edited", default=None)  # by --add or --remove
    removal_count: int = field(name="to_remove", default=0)  # distinct triples in --remove
    removal_files: list[dict[str, str]] = field(name="also_read", default=[])  # url and digest


class ChangeCounts(Struct, frozen=True, kw_only=True):
    """The differences between a prepared graph and that of the previous version."""

    added: int = 0  # triples
    removed: int = 0  # triples
    restated: int = 0  # triples whose provenance changed
    redescribed: int = 0  # entities whose attributes, types or label changed
    rules: int = 0  # ontology rules
    labels: int = 0

    @property
    def total(self) -> int:
        return sum(msgspec.structs.astuple(self))


class PrepareMetadata(Struct, frozen=True, kw_only=True):
    triple_count: int = field(name="triples")
    entity_count: int = field(name="entities")
    relation_count: int = field(name="relations")
    duplicate_count: int = field(name="duplicates")
    next_triple_id: int
    negatives_per_triple: int
    entities_not_in_first_file: int
    unmatched_ids: dict[str, int]  # by side file, the number of ids that the graph lacks
    changes: ChangeCounts = ChangeCounts()  # counted only if the read stage was a merge
    request_key: str = field(name="request", default="")  # identifies the inputs and settings


class TrainMetadata(Struct, frozen=True, kw_only=True):
    epochs: int | None = None
    steps: int | None = None
    embedding: "EmbeddingMetadata | None" = None  # None for the paper's model


class AnswersMetadata(Struct, frozen=True, kw_only=True):
    """A language model's answers. The term of one is `intercept + slope * logit(score)`."""

    model: str = ""
    answers: int = 0  # on this version's triples
    controls: int = 0  # trusted and corrupted triples, on which the weight was estimated
    verdicts: int = 0  # people's, on answered triples, which refine it
    intercept: float = 0.0
    slope: float = 0.0
    denial_rates: list[float] = []  # among the true and the false of those


class FitMetadata(Struct, frozen=True, kw_only=True):
    """The full run whose detector a series of incremental refreshes uses."""

    key: str  # of its score stage
    version: int
    triple_count: int = field(name="triples")
    relation_count: int = field(name="relations")
    anomaly_rate: float | None
    side_tables: list[str] = field(name="side_data")  # those that had rows


class RefreshMetadata(Struct, frozen=True, kw_only=True):
    """An incremental refresh. `added`, `removed` and `rescored` count its triples."""

    number: int = field(name="night")  # 1 for the first refresh after a full run
    added: int
    removed: int
    first_added_id: int
    changed_since_fit: int = field(name="changed")  # triples added or removed
    fit: FitMetadata
    rescored: int = 0
    drift: list[str] = []  # the reasons for which a full run is due


class ScoreSummary(Struct, frozen=True, kw_only=True):
    """The fields of every stage that writes the table `scores`."""

    flagged: int | None = None  # the number of flagged triples
    anomaly_rate: float | None = None
    anomaly_rate_range: list[float] | None = None  # the lower and the upper bound
    abstention: str | None = None  # a sentence: why the network flags nothing and gives no rate


class ScoreMetadata(ScoreSummary, frozen=True, kw_only=True):
    prevalence: dict[str, Any] | None = None  # by kind of error
    rescored: int | None = None  # triples scored by an incremental refresh
    refresh: RefreshMetadata | None = None  # None after a full run
    scored_in: int | None = None  # the version that first published these scores


class RefinementSummary(Struct, frozen=True, kw_only=True):
    method: str
    detector: bool
    tuned_on: str | None
    given_rules: int
    mined_rules: int
    atoms: int
    ground_rules: int
    rounds: list[dict[str, Any]]
    problems: list[dict[str, Any]]
    settings: dict[str, Any] = {}  # the fields of `RefineConfig`


class RefineMetadata(ScoreSummary, frozen=True, kw_only=True):
    refinement: RefinementSummary | None = None
    ontology_files: list[dict[str, str]] = field(name="also_read", default=[])  # url and digest


class EmbeddingMetadata(Struct, frozen=True, kw_only=True):
    model: str
    dim: int
    epochs: int
    held_out_mrr: list[float]
    seed: int
    settings: dict[str, Any]  # the fields of `LinkConfig`


class LinksMetadata(Struct, frozen=True, kw_only=True):
    embedding: EmbeddingMetadata | None = None


class VerdictMetadata(ScoreSummary, frozen=True, kw_only=True):
    """The stage that applies the verdicts to a version. It is cached and never published."""

    verdict_count: int = 0
    decision_threshold: float | None = None  # an error logit; None if nothing is flagged by score


def encode_metadata(metadata: Struct) -> dict[str, Any]:
    """Return `metadata` as JSON values under the stored keys. NumPy scalars are accepted."""
    return msgspec.to_builtins(metadata, enc_hook=lambda scalar: scalar.item())
