"""Turn the global view's outputs into probabilities of batches and confusions."""

import numpy as np

from aeke.evidence.kinds import BATCH, GROUP_KINDS
from aeke.evidence.network.examples import MEMBER
from aeke.evidence.network.fitted import FittedNetwork
from aeke.evidence.network.prevalence import (
    UNCONFIRMED_CEILING,
    WINDOWS,
    Calibration,
    Prevalence,
    WeightedScores,
    estimate_prevalence,
    find_gap,
    fit_calibration,
)
from aeke.evidence.network.training_set import TrainingSet
from aeke.evidence.source import spread_indices
from aeke.evidence.state import Arrays
from aeke.metrics.logistic_regression import shift_to_rate
from aeke.models.detector import FOLD_COUNT

# Held-out members of planted groups. With fewer, one large true group would decide the estimate.
MIN_GROUP_EXAMPLES = 800
MAX_LOOKALIKE_SHARE = 0.02  # of a graph in which a group stands out, however few were planted
MAX_GROUP_PREVALENCE = 0.12  # a graph with more has true groups that look like planted ones
ASSUMED_GROUP_PREVALENCE = (1e-4, 2e-3)  # without an estimate: half its upper bound, in this range
MIN_GROUP_CONTRAST, MIN_GROUP_TOP = 4, 1.0  # one true group can make a weaker gap
# A few true groups can look just like planted ones. Below this prevalence a group is a finding,
# but its triples stay below the default flag precision, unless it is a batch beyond a gap.
MIN_FLAGGED_PREVALENCE, FINDING_CEILING = 0.01, 0.7
MAX_SAMPLE = 500_000


def calibrate_groups(
    network: FittedNetwork, training_set: TrainingSet, outputs: np.ndarray
) -> FittedNetwork:
    """`outputs` has the global view's (rows, sides, kinds) ratios for the whole graph."""
    rows = spread_indices(len(outputs), MAX_SAMPLE)
    sample, triples = np.nan_to_num(outputs[rows], nan=-30), network.extractor.context.triples
    for kind, blocks in training_set.held_out_blocks.items():
        planted = np.concatenate(
            [_judge_members(network, kind, fold, blocks) for fold in range(FOLD_COUNT)]
        )
        if len(planted):
            by_side = sample[:, :, GROUP_KINDS.index(kind)]
            entities = triples[rows, 2 * by_side.argmax(axis=1)]
            result = calibrate_group_kind(kind, by_side.max(axis=1), entities, planted)
            network = network.with_estimate(kind, *result)
    return network


def _judge_members(network: FittedNetwork, kind: str, fold: int, blocks: Arrays) -> np.ndarray:
    """Return the ratios of the planted triples in the share of `blocks` that falls to `fold`."""
    blocks = {name: array[fold::FOLD_COUNT] for name, array in blocks.items()}
    features, role = blocks["features"], blocks["role"]
    ratios = network.compute_ratios(features.reshape(-1, features.shape[2]), role.ravel() // 2)
    doubt = network.compute_doubt(ratios).reshape(role.shape)
    return network.compute_block_outputs(kind, fold, blocks, doubt)[blocks["label"] == MEMBER]


def _widen_for_clusters(prevalence: Prevalence, entities: np.ndarray) -> Prevalence:
    """Lower the bound by two standard errors of a count whose units are the `entities`."""
    sizes = np.unique_counts(entities).counts
    relative_error = float(np.linalg.norm(sizes) / max(len(entities), 1))
    low = (prevalence.estimate or 0) * max(1 - 2 * relative_error, 0)
    return prevalence._replace(low=min(low, prevalence.low))


def calibrate_group_kind(
    kind: str, real: np.ndarray, entities: np.ndarray, planted: np.ndarray
) -> tuple[Prevalence, Calibration]:
    """Return the prevalence of a kind of group, and the map from its view's outputs to logits.

    Args:
        real: (n,) outputs for the graph's triples.
        entities: (n,) the entity in whose block each of those was judged.
        planted: outputs for the members of held-out planted groups.
    """
    scores = WeightedScores.from_scores(real), WeightedScores.from_scores(planted)
    suspects = entities[real >= np.median(planted)]
    prevalence = _widen_for_clusters(estimate_prevalence(*scores), suspects)
    is_counted = (
        len(planted) >= MIN_GROUP_EXAMPLES
        and 0 < (prevalence.estimate or 0) <= MAX_GROUP_PREVALENCE
    )
    if is_counted and prevalence.low >= MIN_FLAGGED_PREVALENCE:
        # Many members of a group score as true triples do, so the extrapolation is too low.
        rate = min(prevalence.high, MAX_GROUP_PREVALENCE)
        return prevalence._replace(estimate=rate), fit_calibration(*scores, rate)

    gap = find_gap(*scores, MIN_GROUP_CONTRAST, MIN_GROUP_TOP)
    if gap and gap.prevalence.estimate and gap.prevalence.low <= MAX_GROUP_PREVALENCE:
        calibration = fit_calibration(*scores, gap.prevalence.estimate)
        # The triples above the gap are the errors, however low they score.
        shift = max(shift_to_rate(calibration.apply(real), gap.prevalence.low), 0)
        ceiling = None if kind == BATCH else FINDING_CEILING
        intercept = calibration.intercept + shift
        return gap.prevalence, calibration._replace(intercept=intercept, ceiling=ceiling)

    lookalike_share = np.mean(real >= np.quantile(planted, 1 - WINDOWS.max()))
    if not is_counted and lookalike_share > MAX_LOOKALIKE_SHARE:
        prevalence = prevalence._replace(estimate=None, low=0)
    # A view that has seen few groups scores any unusual entity highly.
    reliability = min(len(planted) / MIN_GROUP_EXAMPLES, 1)
    assumed_rate = reliability * float(np.clip(prevalence.high / 2, *ASSUMED_GROUP_PREVALENCE))
    ceiling = UNCONFIRMED_CEILING if prevalence.estimate is None else FINDING_CEILING
    calibration = fit_calibration(*scores, prevalence.estimate or assumed_rate)
    return prevalence, calibration._replace(ceiling=ceiling)
