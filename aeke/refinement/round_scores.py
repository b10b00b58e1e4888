"""Combine the scores of one round into error logits, as each method prescribes."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, logit

from aeke.refinement.calibration import (
    CalibrationSet,
    adjust_detector_logits,
    fit_error_logits,
    fit_with_estimated_rate,
)
from aeke.refinement.extractor import AuditResult, DetectorPredictions
from aeke.refinement.problem import PslProblem

ALPHA_GRID = np.linspace(0, 1, 6)


@dataclass(frozen=True)
class RoundScores:
    """Arrays have one row per triple of `problem`, or none if the method lacks them."""

    problem: PslProblem
    plausibilities: list[np.ndarray]  # (triples, 2) for each embedding
    feedback: np.ndarray = field(default_factory=lambda: np.empty(0))
    detector_logits: np.ndarray = field(default_factory=lambda: np.empty(0))
    error_rate: float = 0  # the detector's estimate
    audit_logits: tuple[np.ndarray, ...] = ()  # only if the detector was refitted

    def with_detector(
        self, audited: AuditResult, predictions: DetectorPredictions
    ) -> "RoundScores":
        """Return a copy with the logits of `predictions`, from the audit's or a refit detector."""
        problem, size = self.problem, len(audited.logits)
        audit_logits = np.append(
            audited.logits,
            audited.predictions.compute_logits(problem.injected, problem.replaced_rows),
        )
        if predictions is audited.predictions:
            return replace(self, detector_logits=audit_logits, error_rate=predictions.rate)
        real = predictions.compute_logits(problem.triples[:size], problem.masked_rows[:size])
        injected = predictions.compute_logits(problem.injected, problem.replaced_rows)
        logits = np.append(real + audited.other_terms, injected)
        return replace(
            self, detector_logits=logits, error_rate=predictions.rate, audit_logits=(audit_logits,)
        )

    def compute_logits(self, examples: CalibrationSet, base_problem: PslProblem) -> np.ndarray:
        """Return calibrated error logits.

        The rule effects of the graph's triples come from `base_problem`, which has no injected
        corruptions to conflict with them.
        """
        problem, method = self.problem, self.problem.candidates.config.method
        scores = [
            reduce(sides, axis=1) for sides in self.plausibilities for reduce in (np.min, np.max)
        ]
        if not scores or method.startswith(("typee", "alpha")):
            real_effects = self._compute_rule_effects(base_problem)
            scores.append(
                np.append(real_effects, self._compute_rule_effects(problem)[len(real_effects) :])
            )
        if self.plausibilities and method.startswith("alpha"):
            scores = [_select_mixture(scores[2:], scores[:2], examples)]
        if len(self.detector_logits):
            return adjust_detector_logits(
                self.detector_logits, [*scores, *self.audit_logits], examples, self.error_rate
            )
        return fit_with_estimated_rate(scores, examples).logits + problem.compute_stated_logits()

    def _compute_rule_effects(self, problem: PslProblem) -> np.ndarray:
        size = len(problem.triples)
        observations = problem.build_observations(self.detector_logits[:size], self.feedback[:size])
        return problem.compute_rule_effects(observations, problem.psl.infer_truth(observations))


def _select_mixture(
    psl_scores: list[np.ndarray], model_scores: list[np.ndarray], examples: CalibrationSet
) -> np.ndarray:
    """Return the logits of α · P(PSL) + (1 - α) · P(model), for the α that best fits `examples`."""
    probabilities = [
        expit(fit_with_estimated_rate(part, examples).logits) for part in (psl_scores, model_scores)
    ]
    mixtures = (
        np.dot([alpha, 1 - alpha], probabilities).clip(1e-9, 1 - 1e-9) for alpha in ALPHA_GRID
    )
    return min(map(logit, mixtures), key=lambda logits: fit_error_logits([logits], examples).loss)


def combine_plausibility(plausibility: np.ndarray) -> np.ndarray:
    """Return the soft minimum of the head's and the tail's `plausibility` (triples, 2)."""
    return np.log(2) - np.logaddexp(*-plausibility.T)
