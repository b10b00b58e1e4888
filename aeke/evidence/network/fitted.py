"""A trained network with all that it needs to judge any triple, and its stored form."""

from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np
import torch
from scipy.special import logit

from aeke.engines.threads import split_range
from aeke.evidence.kinds import GROUP_KINDS
from aeke.evidence.network.classes import CorruptionClass
from aeke.evidence.network.prevalence import Calibration, Prevalence
from aeke.evidence.network.relation_rates import RelationRates
from aeke.evidence.state import Arrays, load_state
from aeke.features.blocks import BLOCK_SIZE
from aeke.features.companions import Companions
from aeke.features.count_table import CountTable
from aeke.features.extractor import FeatureExtractor
from aeke.features.group import FeatureContext
from aeke.models.detector import Detector, DetectorShape
from aeke.store.manifest import Manifest
from aeke.training.distributed import select_device

STATE_TABLE, COUNTS_PREFIX = "network_state", "counts."
ARRAY_FIELDS = ("relation_index", "counted_sizes", "prevalence", "typical_features")
CHUNK_SIZES = {"cpu": 1024, "cuda": 1 << 16}  # triples in one forward pass


class NetworkSpec(msgspec.Struct, frozen=True):
    feature_groups: tuple[str, ...]
    classes: tuple[CorruptionClass, ...]  # the errors come first
    shape: DetectorShape
    # By "single", or by the kind of group.
    estimates: dict[str, Prevalence] = {}
    calibrations: dict[str, Calibration] = {}

    @property
    def error_classes(self) -> tuple[CorruptionClass, ...]:
        return tuple(one for one in self.classes if one.is_error)


@dataclass(frozen=True)
class FittedNetwork:
    extractor: FeatureExtractor
    companions: Companions
    spec: NetworkSpec
    parameters: Arrays
    relation_index: np.ndarray  # (relations,): each one's embedding. The rarest share index 0.
    counted_sizes: np.ndarray  # (relations,): each one's triples when the tables were counted
    prevalence: np.ndarray  # (classes,): the share of the graph's triples in each
    relation_rates: RelationRates
    typical_features: np.ndarray  # (embeddings, features): the medians of the likelier triples

    @cached_property
    def model(self) -> Detector:
        with torch.random.fork_rng(devices=[]):
            model = Detector(self.spec.shape)
        model.load_state_dict({name: torch.tensor(a) for name, a in self.parameters.items()})
        return model.to(select_device()).requires_grad_(False)

    @property
    def error_prevalence(self) -> np.ndarray:
        return self.prevalence[: len(self.spec.error_classes)]

    def compute_ratios(self, features: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """Return the local view's (triples, classes) log likelihood ratios."""
        return self.compute_member_ratios(features, relations).mean(axis=0)

    def compute_member_ratios(
        self, features: np.ndarray, relations: np.ndarray, member_count: int | None = None
    ) -> np.ndarray:
        """Return (members, triples, classes) for the first members."""
        model, member_count = self.model, member_count or self.spec.shape.member_count
        ratios = np.zeros((member_count, len(relations), len(self.spec.classes)), np.float32)
        for span in split_range(len(relations), CHUNK_SIZES[model.mean.device.type]):
            inputs = model.standardize(self._to_device(features[span]))
            relation = self._to_device(self.relation_index[relations[span]])
            ratios[:, span] = (
                model.local_view(inputs.expand(member_count, -1, -1), relation).cpu().numpy()
            )
        return ratios

    def compute_block_outputs(
        self, kind: str, fold: int, blocks: Arrays, doubt: np.ndarray
    ) -> np.ndarray:
        """Return the (rows, entries) outputs of the global view of `kind`, or NaN if it has none.

        `blocks` has features, role, ties and statistics. `doubt` is by entry.
        """
        model, outputs = self.model, np.full(doubt.shape, np.nan, np.float32)
        if kind not in self.spec.shape.global_views:
            return outputs
        for span in split_range(len(outputs), CHUNK_SIZES[model.mean.device.type] // BLOCK_SIZE):
            features, role, ties, statistics = (
                self._to_device(blocks[name][span])
                for name in ("features", "role", "ties", "statistics")
            )
            inputs = model.orient_features(model.standardize(features), role)
            result = model.get_global_view(kind, fold)(
                inputs, ties, statistics.float(), self._to_device(doubt[span]).float()
            )
            outputs[span] = result.cpu().numpy()
        return outputs

    def get_error_ratios(self, ratios: np.ndarray) -> np.ndarray:
        """Return the error classes' ratios against all true triples, with companions or not."""
        errors, truths = np.split(ratios, [len(self.error_prevalence)], axis=1)
        share = self.prevalence[errors.shape[1] :] / (1 - self.error_prevalence.sum())
        return errors - np.logaddexp(np.log1p(-share), np.log(share) + truths).sum(1, keepdims=True)

    def compute_error_ratio(self, ratios: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the log likelihood ratio of the mixture of error classes with `weights`."""
        weighted = self.get_error_ratios(ratios) + np.log(weights / weights.sum(-1, keepdims=True))
        top = weighted.max(axis=1)
        return top + np.log(np.exp(weighted - top[:, None]).sum(axis=1))

    def append_mixture_ratio(self, ratios: np.ndarray) -> np.ndarray:
        """Return the error classes' ratios, and a last column for the graph's mixture of them."""
        mixture = self.compute_error_ratio(ratios, self.error_prevalence)
        return np.column_stack([self.get_error_ratios(ratios), mixture])

    def combine_ratios(
        self, ratios: np.ndarray, prevalence: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the error logits, for the graph's prevalence of each error class or another."""
        prevalence = self.error_prevalence if prevalence is None else prevalence
        calibration = self.spec.calibrations.get("single", Calibration())
        ratio = self.compute_error_ratio(ratios, prevalence)
        return calibration.apply(ratio) + logit(prevalence.sum(-1))

    def compute_graph_logits(
        self, ratios: np.ndarray, relations: np.ndarray, is_incomplete: np.ndarray
    ) -> np.ndarray:
        """Return the error logits of the graph's own triples.

        True triples that only lack their companion also stand apart, so no gap counts against them.
        """
        by_relation = self.relation_rates.compute_logits(
            self.append_mixture_ratio(ratios), self.relation_index[relations]
        )
        by_relation[is_incomplete] = -np.inf
        calibration = self.spec.calibrations.get("single", Calibration())
        return calibration.cap(np.maximum(self.combine_ratios(ratios), by_relation))

    def calibrate_group_ratios(self, ratios: np.ndarray) -> np.ndarray:
        """Return logits for (..., group kinds) ratios. A kind that was never planted gets NaN."""
        logits = np.full_like(ratios, np.nan)
        for index, kind in enumerate(GROUP_KINDS):
            if calibration := self.spec.calibrations.get(kind):
                logits[..., index] = calibration.cap(calibration.apply(ratios[..., index]))
        return logits

    def with_error_prevalence(self, prevalence: np.ndarray) -> "FittedNetwork":
        return replace(self, prevalence=np.append(prevalence, self.prevalence[len(prevalence) :]))

    def with_estimate(
        self, name: str, estimate: Prevalence, calibration: Calibration
    ) -> "FittedNetwork":
        estimates, calibrations = (
            self.spec.estimates | {name: estimate},
            self.spec.calibrations | {name: calibration},
        )
        return replace(
            self,
            spec=msgspec.structs.replace(self.spec, estimates=estimates, calibrations=calibrations),
        )

    def standardize(self, features: np.ndarray) -> np.ndarray:
        return self.model.standardize(self._to_device(features)).cpu().numpy()

    def compute_doubt(self, ratios: np.ndarray) -> np.ndarray:
        return self.model.compute_doubt(self._to_device(ratios)).cpu().numpy()

    def judge(self, triples: np.ndarray, masked_rows: np.ndarray) -> np.ndarray:
        """Return `compute_ratios` for triples, each on the graph without its masked row."""
        return self.compute_ratios(self.extractor.compute(triples, masked_rows), triples[:, 1])

    def get_typical_features(self, relations: np.ndarray) -> np.ndarray:
        return self.typical_features[self.relation_index[relations]]

    def to_state(self) -> dict[str, Arrays]:
        spec = np.frombuffer(msgspec.json.encode(self.spec), np.uint8)
        fields = {name: getattr(self, name) for name in ARRAY_FIELDS}
        state = {
            "parameters": self.parameters,
            "network": fields | {"spec": spec},
            "relation_rates": self.relation_rates._asdict(),
        }
        return state | get_feature_state(self.extractor, self.companions)

    def _to_device(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, device=self.model.mean.device)


def get_feature_state(extractor: FeatureExtractor, companions: Companions) -> dict[str, Arrays]:
    tables = {COUNTS_PREFIX + name: table._asdict() for name, table in extractor.tables.items()}
    return tables | {"companions": companions._asdict()}


def get_count_tables(state: dict[str, Arrays]) -> dict[str, CountTable]:
    names = (name for name in state if name.startswith(COUNTS_PREFIX))
    return {name.removeprefix(COUNTS_PREFIX): CountTable(**state[name]) for name in names}


def load_network(manifest: Manifest, context: FeatureContext) -> FittedNetwork:
    state = load_state(manifest, STATE_TABLE)
    fields = dict(state["network"])
    spec = msgspec.json.decode(fields.pop("spec").tobytes(), type=NetworkSpec)
    extractor = FeatureExtractor(context, spec.feature_groups, get_count_tables(state))
    companions, relation_rates = (
        Companions(**state["companions"]),
        RelationRates(**state["relation_rates"]),
    )
    return FittedNetwork(
        extractor, companions, spec, state["parameters"], relation_rates=relation_rates, **fields
    )
