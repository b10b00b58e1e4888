"""A perceptron that corrects the logit of a triple that the reference does not state.

Such a triple may still be supported there, by a path or by similar entities. The inputs include
the logit so far, so what the network has counted already is not counted again.
"""

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.nn import functional as F

from aeke.engines.threads import split_range
from aeke.evidence.reference.examples import Examples
from aeke.evidence.state import Arrays
from aeke.models.detector import MAX_STANDARD_SCORE, DetectorShape, LocalView
from aeke.training.stored_model import seed_torch

WIDTH, BATCH_SIZE, CHUNK_SIZE = 64, 256, 4096
EPOCHS = 3  # with more, it memorises the graph's errors as real triples
LEARNING_RATE, WARMUP_STEPS, WEIGHT_DECAY = 5e-3, 30, 0.1
# On the squared residual. It holds that near 0 where the logit is extreme and the loss is flat.
RESIDUAL_PENALTY = 1e-4


class ResidualModel(nn.Module):
    """An ensemble with the members and the relations of the network's `shape`."""

    def __init__(self, shape: DetectorShape, feature_count: int, seed: int = 0) -> None:
        super().__init__()
        self.member_count = shape.member_count
        self.mean = nn.Buffer(torch.zeros(feature_count))
        self.scale = nn.Buffer(torch.ones(feature_count))
        with seed_torch(seed):
            self.perceptrons = LocalView(
                shape._replace(feature_count=feature_count, class_count=1, width=WIDTH)
            )

    @classmethod
    def from_arrays(cls, shape: DetectorShape, arrays: Arrays) -> "ResidualModel":
        model = cls(shape, len(arrays["mean"]))
        model.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        return model

    def to_arrays(self) -> Arrays:
        return {name: tensor.numpy() for name, tensor in self.state_dict().items()}

    def forward(self, features: Tensor, relations: Tensor) -> Tensor:
        """Return (members, n) residuals. `features` is (n, features), or has an axis of members."""
        standardized = (features - self.mean) * self.scale
        inputs = standardized.clamp(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
        return self.perceptrons(inputs.expand(self.member_count, -1, -1), relations)[..., 0]

    @torch.no_grad()
    def compute_residuals(self, features: np.ndarray, relations: np.ndarray) -> np.ndarray:
        residuals = np.empty(len(features))
        for span in split_range(len(features), CHUNK_SIZE):
            residuals[span] = self(*map(torch.tensor, (features[span], relations[span]))).mean(0)
        return residuals


def fit_residual_model(
    shape: DetectorShape, examples: Examples, features: np.ndarray, relations: np.ndarray, seed: int
) -> ResidualModel:
    """`examples.logits` are the offsets, and `features` is (examples, n) float32."""
    model = ResidualModel(shape, features.shape[1], seed)
    if not (step_count := EPOCHS * len(features) // BATCH_SIZE):
        return model  # its output layer is zero
    model.mean[:] = torch.tensor(features.mean(axis=0))
    model.scale[:] = torch.tensor(1 / (features.std(axis=0) + 0.01))
    inputs, relation_ids = torch.from_numpy(features), torch.from_numpy(relations)
    offsets, labels, weights = torch.tensor(
        np.stack([examples.logits + examples.prior_shift, examples.labels, examples.weights])
    ).float()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    with seed_torch(seed), threadpool_limits(1):  # the result must not depend on the core count
        batches = torch.randint(len(features), (step_count, shape.member_count, BATCH_SIZE))
        for step, indices in enumerate(batches):
            rate_factor = min((step + 1) / WARMUP_STEPS, 1 - step / step_count)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * rate_factor
            residuals = model(inputs[indices], relation_ids[indices])
            logits = F.logsigmoid(offsets[indices] + residuals) + examples.log_ratio
            losses = F.binary_cross_entropy_with_logits(logits, labels[indices], reduction="none")
            optimizer.zero_grad()
            (weights[indices] * (losses + RESIDUAL_PENALTY * residuals**2)).mean().backward()
            optimizer.step()
    return model
