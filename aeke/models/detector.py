"""The default detector: AEKE's local and global views, trained to tell errors from a graph.

The local view encodes a triple's counted features, which include those of its ends' attributes.
The global view attends from a triple to a sample of the other triples of one of its ends.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MAX_STANDARD_SCORE = 6.0  # the network has not been trained on larger inputs
HEAD_DIM = 7  # values of an attention head, beside its weight
EMPTY_WEIGHT = 0.5  # added to the weights of a mean, which may be over no entries
# A group's members are so alike that a network trained on some of them as real triples recognises
# the rest. So each entity is judged by a copy of the global view that was trained on the others.
FOLD_COUNT = 2
# A triple that the local view supports this strongly is in no false group. Without this limit, a
# true group that is larger than all those of the other fold would pass for a planted one.
MIN_MEMBER_DOUBT, CEILING_SLOPE = -8.0, 4.0


class GlobalViewShape(NamedTuple):
    layer_count: int
    max_doubt: float  # at which the local view's outputs are clipped, as its inputs


class DetectorShape(NamedTuple):
    feature_count: int
    global_feature_count: int  # of those, that the global views read
    relation_count: int  # that have an embedding of their own, and one for all the rest
    class_count: int
    tie_count: int
    statistic_count: int
    member_count: int
    width: int
    attention_width: int
    global_views: dict[str, GlobalViewShape]  # by kind of group


class EnsembleLinear(nn.Module):
    """One linear layer for each member of an ensemble, applied as one batched product."""

    def __init__(self, member_count: int, input_count: int, output_count: int) -> None:
        super().__init__()
        weight = torch.empty(member_count, input_count, output_count).uniform_(-1, 1)
        self.weight = nn.Parameter(weight / input_count**0.5)
        self.bias = nn.Parameter(torch.zeros(member_count, 1, output_count))

    def forward(self, inputs: Tensor) -> Tensor:
        """inputs: (members, n, inputs), for as many of the first members as it has."""
        return torch.baddbmm(self.bias[: len(inputs)], inputs, self.weight[: len(inputs)])


class LocalView(nn.Module):
    """An ensemble of multi-layer perceptrons, with input gains and a bias for each relation."""

    def __init__(self, shape: DetectorShape) -> None:
        super().__init__()
        members, width, relation_count = shape.member_count, shape.width, shape.relation_count
        self.offsets = nn.Buffer(relation_count * torch.arange(members)[:, None], persistent=False)
        self.relation_gain = nn.Embedding(members * relation_count, shape.feature_count)
        self.input = EnsembleLinear(members, shape.feature_count, width)
        self.relation_bias = nn.Embedding(members * relation_count, width)
        self.hidden = EnsembleLinear(members, width, width // 2)
        self.output = EnsembleLinear(members, width // 2, shape.class_count)
        for layer in (self.relation_gain, self.relation_bias, self.output):
            nn.init.zeros_(layer.weight)

    def forward(self, inputs: Tensor, relation: Tensor) -> Tensor:
        """Return (members, n, classes) log likelihood ratios against true triples.

        inputs: (members, n, features); relation: (members, n), or (n,) for the same in each.
        """
        indices = relation + self.offsets[: len(inputs)]
        hidden = self.input(torch.addcmul(inputs, inputs, self.relation_gain(indices)))
        hidden = F.hardswish(hidden + self.relation_bias(indices))
        return self.output(F.hardswish(self.hidden(hidden)))


class ColumnLinear(nn.Linear):
    """A linear layer on (inputs, n). With n last, the attention's narrow heads vectorize well."""

    def forward(self, input: Tensor) -> Tensor:
        return torch.addmm(self.bias[:, None], self.weight, input)


class AttentionLayer(nn.Module):
    """Each head takes a weighted mean of the other entries that have one kind of tie to the query.

    An entry's weight depends only on that entry, which needs no softmax over pairs.
    """

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.projection = ColumnLinear(width, head_count * (HEAD_DIM + 1))
        self.hidden = ColumnLinear(width + head_count * (HEAD_DIM + 1), 2 * width)
        self.output = ColumnLinear(2 * width, width)

    def forward(self, tokens: Tensor, is_tied: Tensor) -> Tensor:
        """tokens: (width, rows * entries); is_tied: (heads, rows, entries, entries), 0 or 1."""
        head_count, row_count, entry_count, _ = is_tied.shape
        projected = self.projection(tokens).view(head_count, -1, row_count, entry_count)
        gates, values = projected.transpose(1, 2).split([1, HEAD_DIM], 2)
        weights = gates.sigmoid()
        sums, total = (torch.cat([values * weights, weights], 2) @ is_tied.mT).split(HEAD_DIM, 2)
        total = total + EMPTY_WEIGHT
        attended = torch.cat([(sums / total).transpose(1, 2), total.log().transpose(1, 2)], 1)
        inputs = torch.cat([tokens, attended.reshape(-1, tokens.shape[1])])
        return tokens + self.output(F.hardswish(self.hidden(inputs)))


class GlobalView(nn.Module):
    """It has no parameters of a relation, by which it would recognise the graph's own groups."""

    def __init__(self, shape: DetectorShape, view_shape: GlobalViewShape) -> None:
        super().__init__()
        width, ties = shape.attention_width, shape.tie_count
        self.max_doubt = view_shape.max_doubt
        bits = torch.arange(256)[:, None] >> torch.arange(8) & 1
        self.byte_bits = nn.Buffer(bits.float(), persistent=False)
        self.input = ColumnLinear(shape.global_feature_count + shape.statistic_count, 2 * width)
        self.token = ColumnLinear(2 * width, width)
        self.doubt_input = ColumnLinear(2 * (ties + 1), width)
        self.layers = nn.ModuleList(
            AttentionLayer(width, ties) for _ in range(view_shape.layer_count)
        )
        self.output = ColumnLinear(width, 1)
        nn.init.zeros_(self.output.weight)

    def forward(self, inputs: Tensor, ties: Tensor, statistics: Tensor, doubt: Tensor) -> Tensor:
        """Return (rows, entries) log likelihood ratios of being a false member of a group.

        Args:
            inputs: (rows, entries, global features), from `Detector.orient_features`.
            ties: (rows, entries, ties) int64 bit masks of the row's other entries.
            statistics: (rows, entries, statistics).
            doubt: (rows, entries), the local view's log likelihood ratio of any error.
        """
        packed = ties.permute(2, 0, 1).contiguous()[..., None].view(torch.uint8)
        is_tied = F.embedding(packed[..., : ties.shape[1] // 8].int(), self.byte_bits).flatten(3)
        columns = torch.cat([inputs, statistics], 2).flatten(0, 1).T
        tokens = self.token(F.hardswish(self.input(columns)))
        summary = _summarize_doubt(doubt.clamp(max=self.max_doubt), is_tied)
        tokens = tokens + self.doubt_input(summary)
        for layer in self.layers:
            tokens = layer(tokens, is_tied)
        ceiling = CEILING_SLOPE * (doubt - MIN_MEMBER_DOUBT)
        return ceiling + F.logsigmoid(self.output(tokens).view_as(doubt) - ceiling)


def _summarize_doubt(doubt: Tensor, is_tied: Tensor) -> Tensor:
    """Return (2 * ties + 2, rows * entries): two scalings of `doubt`, by tie and for the entry."""
    values = torch.stack([(doubt - 2).sigmoid(), (doubt / 4).tanh(), torch.ones_like(doubt)], 1)
    sums, counts = (values @ is_tied.mT).split(2, 2)
    means = torch.cat([sums / (counts + EMPTY_WEIGHT), values[None, :, :2]])
    return 4 * means.transpose(1, 2).reshape(-1, doubt.numel())


class Detector(nn.Module):
    def __init__(self, shape: DetectorShape) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(shape.feature_count))
        self.scale = nn.Buffer(torch.ones(shape.feature_count))
        # The indices of the global views' features, for a block of a head and of a tail.
        self.global_features = nn.Buffer(torch.zeros(2, shape.global_feature_count).long())
        # The log weight of each class in `compute_doubt`.
        self.doubt_weights = nn.Buffer(torch.zeros(shape.class_count))
        self.local_view = LocalView(shape)
        self.global_views = nn.ModuleDict(
            {
                f"{kind}_{fold}": GlobalView(shape, view_shape)
                for kind, view_shape in shape.global_views.items()
                for fold in range(FOLD_COUNT)
            }
        )

    def get_global_view(self, kind: str, fold: int) -> nn.Module:
        return self.global_views[f"{kind}_{fold}"]

    def standardize(self, features: Tensor) -> Tensor:
        scores = (features.float() - self.mean) * self.scale
        return scores.clamp(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)

    def compute_doubt(self, ratios: Tensor) -> Tensor:
        """Return the log likelihood ratio of any error, for a mixture that is fixed in training."""
        return (ratios + self.doubt_weights).logsumexp(-1)

    def orient_features(self, inputs: Tensor, role: Tensor) -> Tensor:
        """Select the global views' features, with the block's own entity as the head."""
        return inputs.gather(-1, self.global_features[role % 2])
