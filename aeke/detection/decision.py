"""Decide from a sample of scores which triples to flag and explain, and what rate to report."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from aeke.detection.thresholds import find_flag_threshold
from aeke.evidence.network.prevalence import MIN_TRIPLES, compute_confirmed_probabilities
from aeke.evidence.source import SourceContext
from aeke.store.metadata import ScoreMetadata

EXPLAINED_COUNT, MAX_EXPLAINED_SHARE = 1000, 0.1  # of the least trusted triples get a reason
MIN_RELIABILITY = 0.1  # the lowest factor by which an uncertain prevalence scales the flags' odds
TOO_SMALL = (
    f"The graph has under {MIN_TRIPLES:,} triples that can be judged, too few to count errors in."
)
UNIDENTIFIED = (
    "Many of the graph's triples look as unsupported as planted errors do, as in a small slice or "
    "a sparse graph, so errors cannot be told from rare truths."
)


class Decision(NamedTuple):
    flag_logit: float
    reason_logit: float
    metadata: ScoreMetadata


def decide(context: SourceContext, logits: np.ndarray) -> Decision:
    """`logits` are those of a sample of the triples that can be judged."""
    size, network = context.graph.size, context.network
    share = min(EXPLAINED_COUNT / size, MAX_EXPLAINED_SHARE)
    reason_logit = float(np.quantile(logits, 1 - share)) if len(logits) else np.inf
    estimates = {name: p for name, p in network.spec.estimates.items() if p.estimate is not None}
    if (
        size < MIN_TRIPLES
        or not len(logits)
        or not ("single" in estimates or any(p.estimate for p in estimates.values()))
    ):
        cause = UNIDENTIFIED if len(logits) and size >= MIN_TRIPLES else TOO_SMALL
        abstention = f"{cause} The network ranks the triples, but flags none and gives no rate."
        return Decision(np.inf, reason_logit, ScoreMetadata(abstention=abstention))

    total, low, high = np.sum([*estimates.values()], axis=0)
    # The flags rest on the lower bound of the prevalence, to which the odds are proportional.
    margin = -np.log(max(low / total if total else 1, MIN_RELIABILITY))
    flag_logit = margin + find_flag_threshold(logits - margin, context.config.flag_precision)
    # Evidence that only ranks is left out of the rate, and widens its range.
    probabilities, shares = expit(logits), Counter[str]()
    rate = float(max(total, compute_confirmed_probabilities(logits).mean()))
    single_scale = estimates.get("single", (0,))[0] / network.error_prevalence.sum()
    for one, prevalence in zip(network.spec.error_classes, network.error_prevalence, strict=True):
        shares[one.kind] += prevalence * single_scale
    shares.update({name: p.estimate for name, p in estimates.items() if name != "single"})
    metadata = ScoreMetadata(
        anomaly_rate=round(rate, 5),
        anomaly_rate_range=[
            round(min(low, rate), 5),
            round(min(max(rate + high - total, probabilities.mean()), 1), 5),
        ],
        prevalence={kind: round(float(share), 5) for kind, share in shares.items()},
    )
    return Decision(flag_logit, min(reason_logit, flag_logit), metadata)
