"""Logistic regression whose prior standard deviations are estimated, one per block of weights."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit

from aeke.metrics.blas import limit_blas_threads
from aeke.metrics.logistic_regression import Design, fit_logistic_regression

MAX_SUBSAMPLE = 1200  # examples that estimate the priors; the cost is cubic in their number
UPDATE_COUNT = 8
HYPERPRIOR_STRENGTH = 2.0  # a block's initial prior counts as this many well-determined weights


class BlockFit(NamedTuple):
    weights: dict[str, np.ndarray]  # by block: (columns,)
    prior_stds: dict[str, float]


def fit_block_regression(
    blocks: Mapping[str, Design],
    initial_stds: Mapping[str, float],
    offsets: np.ndarray,
    labels: np.ndarray,
    sample_weights: np.ndarray,
) -> BlockFit:
    """Estimate each block's prior standard deviation, and return the MAP weights under it.

    Args:
        blocks: the design matrix by block, each (examples, columns).
        initial_stds: by block, the prior standard deviation to expect without data.
        offsets, labels, sample_weights: (examples,), as for `fit_logistic_regression`.
    """
    design = sparse.hstack([sparse.csr_array(block) for block in blocks.values()], "csr", float)
    widths = [block.shape[1] for block in blocks.values()]
    block_ids = np.repeat(np.arange(len(blocks)), widths)
    subsample = np.sort(np.random.default_rng(0).permutation(len(labels))[:MAX_SUBSAMPLE])
    with limit_blas_threads():
        prior_stds = _estimate_prior_stds(
            np.array([_compute_gram_matrix(block[subsample]) for block in blocks.values()]),
            np.array([initial_stds[name] for name in blocks]),
            offsets[subsample],
            labels[subsample],
            sample_weights[subsample],
        )
    fit = fit_logistic_regression(
        design,
        labels,
        offsets=offsets,
        sample_weights=sample_weights,
        prior_std=prior_stds[block_ids],
    )
    return BlockFit(
        dict(zip(blocks, np.split(fit.weights, np.cumsum(widths)[:-1]), strict=True)),
        dict(zip(blocks, prior_stds.tolist(), strict=True)),
    )


def _compute_gram_matrix(block: Design) -> np.ndarray:
    product = block @ block.T
    return (product if isinstance(product, np.ndarray) else product.toarray()).astype(np.float32)


def _estimate_prior_stds(
    gram_matrices: np.ndarray,
    initial_stds: np.ndarray,
    offsets: np.ndarray,
    labels: np.ndarray,
    sample_weights: np.ndarray,
) -> np.ndarray:
    """Maximise the Laplace approximation of the marginal likelihood with MacKay's updates.

    There can be far more weights than examples, so this works in the dual: `gram_matrices` is
    (blocks, examples, examples).
    """
    variances = initial_stds**2
    for _ in range(UPDATE_COUNT):
        kernel = np.tensordot(variances.astype(np.float32), gram_matrices, 1).astype(float)
        probabilities = _predict_at_mode(kernel, offsets, labels, sample_weights)
        dual_weights = (sample_weights * (labels - probabilities)).astype(np.float32)
        # The inverse of the kernel plus each example's noise variance, in a stable form.
        root = np.sqrt(sample_weights * probabilities * (1 - probabilities))
        inverse = linalg.inv(root[:, None] * kernel * root + np.eye(len(root)), assume_a="pos")
        inverse = (root[:, None] * inverse * root).astype(np.float32)
        squared_norms = variances**2 * (gram_matrices @ dual_weights @ dual_weights)
        effective_weight_counts = variances * np.tensordot(gram_matrices, inverse, 2)
        variances = (squared_norms + HYPERPRIOR_STRENGTH * initial_stds**2) / (
            effective_weight_counts + HYPERPRIOR_STRENGTH
        )
    return np.sqrt(variances)


def _predict_at_mode(
    kernel: np.ndarray, offsets: np.ndarray, labels: np.ndarray, sample_weights: np.ndarray
) -> np.ndarray:
    """Return each example's probability at the posterior mode of a kernel logistic regression."""
    # A pivoted Cholesky factor is a design matrix with this kernel, even if that is singular.
    factor, pivots, rank, _ = linalg.lapack.dpstrf(kernel, tol=1e-4, lower=True)
    design = np.tril(factor)[np.argsort(pivots), :rank]
    fit = fit_logistic_regression(design, labels, offsets=offsets, sample_weights=sample_weights)
    return expit(offsets + design @ fit.weights)
