"""Logistic regression with an independent Gaussian prior on each weight."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit

from aeke.metrics.blas import limit_blas_threads

type Design = np.ndarray | sparse.csr_array  # (examples, weights)
# Maps the linear predictor of each example to its logit, and to the derivative of that logit.
type LogitTransform = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

# On the gradient's norm. It bounds each weight's error, in prior standard deviations.
GRADIENT_TOLERANCE = 1e-3
MAX_ITERATIONS = 200


class LogisticFit(NamedTuple):
    weights: np.ndarray  # the posterior mode
    loss: float  # weighted cross-entropy plus the prior's penalty, in nats


def fit_logistic_regression(
    design: Design,
    labels: np.ndarray,
    *,
    offsets: np.ndarray | float = 0.0,
    sample_weights: np.ndarray | float = 1.0,
    prior_std: np.ndarray | float = 1.0,
    initial_weights: np.ndarray | None = None,
    transform: LogitTransform | None = None,
) -> LogisticFit:
    """Return the MAP weights of the model `P(label = 1) = expit(offsets + design @ weights)`.

    Args:
        design: (examples, weights), dense or sparse. No intercept column is added.
        labels: (examples,), from 0 to 1. A fraction is a soft label.
        offsets: scalar or (examples,). A fixed term of each linear predictor.
        sample_weights: scalar or (examples,). Multiplies each example's cross-entropy.
        prior_std: scalar or (weights,). The standard deviation of each weight's zero-mean prior.
            `np.inf` leaves a weight unpenalised, and 0 fixes it at zero.
        initial_weights: (weights,). The starting point; zero by default.
        transform: for a model whose logit is a nonlinear function of the linear predictor.
    """
    prior_std = np.broadcast_to(np.asarray(prior_std, float), design.shape[1])
    is_penalised = np.isfinite(prior_std)
    # The optimiser's parameters are weights / scales, so that every prior is standard normal.
    scales = np.where(is_penalised, prior_std, 1.0)
    curvature_cache: dict[bytes, np.ndarray] = {}

    def compute_logits(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        predictor = offsets + design @ (scales * parameters)
        return transform(predictor) if transform else (predictor, 1.0)

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits, derivatives = compute_logits(parameters)
        cross_entropy = np.sum(sample_weights * (np.logaddexp(0, logits) - labels * logits))
        residuals = sample_weights * (expit(logits) - labels) * derivatives
        penalised = is_penalised * parameters
        return cross_entropy + penalised @ penalised / 2, scales * (residuals @ design) + penalised

    def multiply_by_hessian(parameters: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """With a `transform` this is the Gauss-Newton matrix, which is never indefinite."""
        if (key := parameters.tobytes()) not in curvature_cache:
            logits, derivatives = compute_logits(parameters)
            curvature_cache.clear()
            curvature_cache[key] = sample_weights * expit(logits) * expit(-logits) * derivatives**2
        projected = curvature_cache[key] * (design @ (scales * vector))
        return scales * (projected @ design) + is_penalised * vector

    start = np.zeros(len(scales))
    if initial_weights is not None:
        np.divide(initial_weights, scales, out=start, where=scales > 0)
    with limit_blas_threads():
        result = optimize.minimize(
            compute_loss_and_gradient,
            start,
            method="trust-ncg",
            jac=True,
            hessp=multiply_by_hessian,
            options={"gtol": GRADIENT_TOLERANCE, "maxiter": MAX_ITERATIONS},
        )
    return LogisticFit(scales * result.x, float(result.fun))


def shift_to_rate(logits: np.ndarray, rate: float) -> float:
    """Return what to add to all `logits` for their mean probability to be `rate`."""
    return optimize.brentq(lambda shift: expit(logits + shift).mean() - rate, -99, 99)
