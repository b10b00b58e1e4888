"""The gradients of LinkModel.compute_loss for ComplEx and TransE on a CPU, without autograd.

Between the matrix products, autograd reads every vector about thirty times, which takes as long as
the products. `is_transe` selects a sum in place of ComplEx's product. `x_grad` is x's gradient.
"""

import numba
import numpy as np
import torch
from torch import Tensor

from aeke.models.link_batch import LinkBatch
from aeke.models.scoring.function import split_directions
from aeke.models.scoring.shallow import MIN_SQUARE

_compile_kernel = numba.njit(  # type: ignore[call-overload]
    cache=True, nogil=True, fastmath=True, error_model="numpy", _nrt=False
)
MIN_LOGIT = -40  # relative to the answer's. Smaller probabilities are denormal, which is slow


class _ScoreMatrix:
    """ScoringFunction.score_all. The caller overwrites `scores` with their gradients."""

    def __init__(self, queries: Tensor, answers: Tensor, is_transe: bool) -> None:
        self.queries, self.answers, self.distances = queries, answers, None
        self.scores = queries @ answers.mT
        if is_transe:
            rows, columns = (v.norm(dim=-1, keepdim=True).square_() for v in (queries, answers))
            squares = self.scores.mul_(-2).add_(rows).add_(columns.mT)
            self.distances = squares.clamp_(min=MIN_SQUARE).sqrt_()
            self.scores = -self.distances

    def backward(self, query_grad: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the gradients of the queries, added to any `query_grad`, and of the answers.

        The answers may be overwritten.
        """
        grad = self.scores if self.distances is None else self.scores.div_(self.distances)
        if query_grad is None:
            query_grad = grad @ self.answers
        else:
            query_grad.addmm_(grad, self.answers)
        buffer = self.answers if self.distances is None else None  # it is still in cache
        answer_grad = torch.matmul(grad.mT, self.queries, out=buffer)
        if self.distances is not None:
            query_grad.addcmul_(self.queries, grad.sum(-1)[..., None], value=-1)
            answer_grad.addcmul_(self.answers, grad.sum(-2)[..., None], value=-1)
        return query_grad, answer_grad


@torch.no_grad()
def compute_gradients(
    entities: Tensor,
    relations: Tensor,
    batch: LinkBatch,
    is_transe: bool,
    relation_weight: float,
    penalty: float,
) -> tuple[Tensor, Tensor]:
    """Return the gradients of `entities` and `relations`, the vectors of the batch's ids."""
    assert batch.negatives is not None
    (_, group_count, size), dim = batch.ends.shape, entities.shape[1]
    count = group_count * size
    weights = batch.weights.flatten().numpy()
    vectors = entities.detach().numpy(), split_directions(relations.detach()).numpy()
    indices = batch.ends.flatten(1).numpy(), batch.relation_indices.flatten().numpy()
    queries, answers = torch.empty(2, 2, count, dim)
    pairs = torch.empty(count if relation_weight else 0, dim)
    _build_queries(is_transe, *vectors, *indices, queries.numpy(), answers.numpy(), pairs.numpy())

    shape = 2 * group_count, size, dim
    in_group = _ScoreMatrix(queries.view(shape), answers.view(shape), is_transe)
    shared = _ScoreMatrix(queries.view(-1, dim), entities[batch.negatives], is_transe)
    logits = [m.scores.view(2, count, m.scores.shape[-1]).numpy() for m in (in_group, shared)]
    _correct_logits(*logits, batch.corrections.numpy(), batch.segments.flatten().numpy())
    in_group.scores.exp_(), shared.scores.exp_()
    _compute_softmax_gradients(*logits, weights)
    query_grad, answer_grad = in_group.backward()
    entity_grad, relation_grad = torch.zeros_like(entities), torch.zeros_like(relations)
    if len(batch.negatives):
        entity_grad.index_add_(0, batch.negatives, shared.backward(query_grad.view(-1, dim))[1])

    pair_grad = pairs
    if relation_weight:
        # The mean of the forward vector and the inverse of the backward one.
        signs = torch.full((2, dim), 0.5)
        signs[1, 0 if is_transe else dim // 2 :] = -0.5
        matrix = _ScoreMatrix(pairs, (relations.view(-1, 2, dim) * signs).sum(1), is_transe)
        matrix.scores = matrix.scores.softmax(1).clamp_(min=np.exp(MIN_LOGIT))
        matrix.scores[torch.arange(count), batch.relation_indices.flatten()] -= 1
        matrix.scores *= 2 * relation_weight * batch.weights.view(-1, 1)
        pair_grad, mean_grad = matrix.backward()
        relation_grad = (mean_grad[:, None] * signs).flatten(1)
    inputs = (grad.view(2, count, dim).numpy() for grad in (query_grad, answer_grad))
    outputs = entity_grad.numpy(), split_directions(relation_grad).numpy()
    _scatter_gradients(is_transe, *vectors, *indices, *inputs, pair_grad.numpy(), *outputs)
    if penalty:
        use_counts = np.bincount(indices[0].ravel(), np.tile(weights, 2), len(entities))
        _add_n3_gradients(is_transe, vectors[0], 2 * penalty * use_counts, outputs[0])
        use_counts = np.bincount(indices[1], weights, len(relations)).repeat(2)
        _add_n3_gradients(is_transe, vectors[1], penalty * use_counts, outputs[1])
    return entity_grad, relation_grad


@numba.njit(inline="always")
def _write_sum(a: np.ndarray, b: np.ndarray, sign: float, out: np.ndarray) -> None:
    for k in range(len(out)):
        out[k] = a[k] + np.float32(sign) * b[k]


@numba.njit(inline="always")
def _add_vector(out: np.ndarray, values: np.ndarray, sign: float) -> None:
    for k in range(len(out)):
        out[k] += np.float32(sign) * values[k]


@numba.njit(inline="always")
def _write_product(
    a: np.ndarray, b: np.ndarray, sign: float, out: np.ndarray, accumulate: bool
) -> None:
    """Store the complex product in `out`, or add it. A `sign` of -1 conjugates b."""
    half = len(out) // 2
    a_real, a_imaginary, b_real, b_imaginary = a[:half], a[half:], b[:half], b[half:]
    real, imaginary = out[:half], out[half:]
    for k in range(half):
        signed = np.float32(sign) * b_imaginary[k]
        x = a_real[k] * b_real[k] - a_imaginary[k] * signed
        y = a_real[k] * signed + a_imaginary[k] * b_real[k]
        real[k], imaginary[k] = (real[k] + x, imaginary[k] + y) if accumulate else (x, y)


@_compile_kernel
def _build_queries(
    is_transe: bool,
    entities: np.ndarray,
    directed_relations: np.ndarray,
    ends: np.ndarray,
    relation_indices: np.ndarray,
    queries: np.ndarray,
    answers: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Fill `queries`, `answers` and `pairs`, which are the queries of relation prediction."""
    for i in range(len(relation_indices)):
        for side in range(2):
            end, answer = entities[ends[side, i]], answers[1 - side, i]
            relation = directed_relations[2 * relation_indices[i] + side]
            if is_transe:
                _write_sum(end, relation, 1.0, queries[side, i])
            else:
                _write_product(end, relation, 1.0, queries[side, i], False)
            for k in range(len(end)):
                answer[k] = end[k]
        if len(pairs) and is_transe:
            _write_sum(entities[ends[1, i]], entities[ends[0, i]], -1.0, pairs[i])
        elif len(pairs):
            _write_product(entities[ends[1, i]], entities[ends[0, i]], -1.0, pairs[i], False)


@_compile_kernel
def _correct_logits(
    in_group: np.ndarray, shared: np.ndarray, corrections: np.ndarray, segments: np.ndarray
) -> None:
    """Add the corrections, subtract the answer's logit, and clamp to ±MIN_LOGIT."""
    size = in_group.shape[2]
    for side in range(2):
        for i in range(len(segments)):
            row = corrections[side, segments[i]]
            target = in_group[side, i, i % size] + row[i % size]
            for logits, offsets in (in_group[side, i], row[:size]), (shared[side, i], row[size:]):
                for j in range(len(logits)):
                    logit = max(logits[j] + offsets[j] - target, np.float32(MIN_LOGIT))
                    logits[j] = min(logit, np.float32(-MIN_LOGIT))


@_compile_kernel
def _compute_softmax_gradients(
    in_group: np.ndarray, shared: np.ndarray, weights: np.ndarray
) -> None:
    """Replace the exponentials of the logits with the gradient of the weighted loss."""
    for side in range(2):
        for i in range(len(weights)):
            total = np.float32(0)
            for part in in_group[side, i], shared[side, i]:
                for j in range(len(part)):
                    total += part[j]
            scale = weights[i] / total
            for part in in_group[side, i], shared[side, i]:
                for j in range(len(part)):
                    part[j] *= scale
            in_group[side, i, i % in_group.shape[2]] -= weights[i]


@_compile_kernel
def _scatter_gradients(
    is_transe: bool,
    entities: np.ndarray,
    directed_relations: np.ndarray,
    ends: np.ndarray,
    relation_indices: np.ndarray,
    query_grad: np.ndarray,
    answer_grad: np.ndarray,
    pair_grad: np.ndarray,
    entity_grad: np.ndarray,
    relation_grad: np.ndarray,
) -> None:
    """The backward pass of `_build_queries`, added to `entity_grad` and `relation_grad`."""
    for i in range(len(relation_indices)):
        for side in range(2):
            end, relation, grad = ends[side, i], 2 * relation_indices[i] + side, query_grad[side, i]
            _add_vector(entity_grad[end], answer_grad[1 - side, i], 1.0)
            if is_transe:
                _add_vector(entity_grad[end], grad, 1.0)
                _add_vector(relation_grad[relation], grad, 1.0)
            else:
                _write_product(grad, directed_relations[relation], -1.0, entity_grad[end], True)
                _write_product(grad, entities[end], -1.0, relation_grad[relation], True)
        head, tail = ends[0, i], ends[1, i]
        if len(pair_grad) and is_transe:
            _add_vector(entity_grad[head], pair_grad[i], -1.0)
            _add_vector(entity_grad[tail], pair_grad[i], 1.0)
        elif len(pair_grad):
            _write_product(entities[tail], pair_grad[i], -1.0, entity_grad[head], True)
            _write_product(entities[head], pair_grad[i], 1.0, entity_grad[tail], True)


@_compile_kernel
def _add_n3_gradients(
    is_transe: bool, vectors: np.ndarray, weights: np.ndarray, gradients: np.ndarray
) -> None:
    half = vectors.shape[1] // 2
    for i in range(len(weights)):
        vector = vectors[i]
        gradient = gradients[i]
        weight = np.float32(3 * weights[i])
        if weight and is_transe:
            for k in range(len(vector)):
                gradient[k] += weight * abs(vector[k]) * vector[k]
        elif weight:
            real, imaginary = vector[:half], vector[half:]
            real_grad, imaginary_grad = gradient[:half], gradient[half:]
            for k in range(half):
                scale = weight * np.sqrt(real[k] * real[k] + imaginary[k] * imaginary[k])
                real_grad[k] += scale * real[k]
                imaginary_grad[k] += scale * imaginary[k]
