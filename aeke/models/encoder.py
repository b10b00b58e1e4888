"""The local view of a triple (Eq. 3)."""

import torch
from torch import Tensor, nn

from aeke.models.config import ModelConfig
from aeke.models.operators import gather_rows


class Concatenation(nn.Module):
    def forward(self, vectors: Tensor, nodes: Tensor) -> Tensor:
        return gather_rows(vectors, nodes.T).flatten(1)


class TripleLstm(nn.Module):
    """An LSTM over head, relation and tail, in one direction or both.

    It takes a third of nn.LSTM's time. The input weights are applied once to each distinct entity
    or relation, and one sigmoid serves all four gates: 2σ(x) - 1 is tanh(x / 2), so this is
    nn.LSTM with the candidate's weights doubled.
    """

    def __init__(self, dim: int, width: int, directions: int) -> None:
        super().__init__()
        hidden_size = width // directions
        # For each direction, the gates in the order input, forget, output, candidate.
        self.input = nn.Linear(dim, directions * 4 * hidden_size)
        bound = hidden_size**-0.5
        self.recurrent = nn.Parameter(torch.empty(directions, 4 * hidden_size, hidden_size))
        nn.init.uniform_(self.recurrent, -bound, bound)

    def forward(self, vectors: Tensor, nodes: Tensor) -> Tensor:
        """Return (triples, 3 * width). `nodes`: (3, triples) indexes `vectors`: (vectors, dim)."""
        directions, gate_count, _ = self.recurrent.shape
        direction = torch.arange(directions, device=nodes.device)[:, None]
        order = torch.stack([nodes, nodes.flip(0)][:directions], dim=1) * directions + direction
        outputs: list[Tensor] = []
        cell = None
        for inputs in gather_rows(self.input(vectors).view(-1, gate_count), order):
            gates = inputs.baddbmm(outputs[-1], self.recurrent.mT) if outputs else inputs
            input_gate, forget_gate, output_gate, candidate = gates.sigmoid().chunk(4, dim=2)
            update = input_gate * (2 * candidate - 1)
            cell = update if cell is None else update.addcmul(forget_gate, cell)
            outputs.append(output_gate * cell.tanh())
        states = [output.unbind() for output in outputs]
        by_column = [states[2 - t if d else t][d] for t in range(3) for d in range(directions)]
        return torch.cat(by_column, dim=1)


def create_triple_encoder(config: ModelConfig) -> nn.Module:
    if config.encoder == "concat":
        return Concatenation()
    directions = 2 if config.encoder == "bilstm" else 1
    return TripleLstm(config.embedding_dim, config.width, directions)
