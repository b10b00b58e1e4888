"""CKRL (Xie et al., 2018), as a baseline: TransE whose margin loss is weighted by a confidence.

The confidence adds a local term (LT), which falls each time a triple misses its margin, and two
terms from the paths between its ends: how often they go with its relation (PP), and how near their
vectors are to its relation's (AP).
"""

import numba
import numpy as np
import torch
from torch.nn import functional as F

from aeke.graph.incidence import Incidence
from aeke.models.embedding import Embedding
from aeke.models.scoring.shallow import TransE

DIM, BATCH, RATE, MARGIN = 100, 4096, 0.005, 1.0
FALL, RISE = 0.9, 1e-4  # of LT
BY_LOCAL, BY_PRIOR, BY_ADAPTIVE = 1.5, 0.1, 0.4
MIN_RESOURCE, SMOOTHING = 0.01, 0.01


@numba.njit(cache=True)
def _fan_out(graph: Incidence) -> np.ndarray:
    """For each entry, how many its entity has in that slot."""
    fans = np.empty(len(graph.directed_relation))
    for entity in range(len(graph.start) - 1):
        first = graph.start[entity]
        slots = graph.directed_relation[graph.start[entity] : graph.start[entity + 1]]
        counts = np.searchsorted(slots, slots, side="right") - np.searchsorted(slots, slots)
        fans[first : first + len(slots)] = counts
    return fans


@numba.njit(cache=True)
def _find_paths(graph: Incidence, slots: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each triple's paths of one or two steps: its row, the path, and its share of the resource."""
    fans, rows, paths, shares = _fan_out(graph), [0][:0], [0][:0], [0.0][:0]
    # The head's entries that lead to each neighbour, as linked lists.
    last, before = np.full(len(graph.start), -1), np.empty(len(graph.directed_relation), np.int64)
    back = np.empty(2 * len(graph.triples), np.int64)  # each row's entry at either end
    for index in range(len(graph.row)):
        back[2 * graph.row[index] + (graph.directed_relation[index] & 1)] = index
    for head in range(len(graph.start) - 1):
        entries = range(graph.start[head], graph.start[head + 1])
        for index in entries:
            before[index], last[graph.other[index]] = last[graph.other[index]], index
        for own in entries:
            if graph.directed_relation[own] & 1:
                continue
            tail, flow = graph.other[own], {0: 0.0}
            for second in range(graph.start[tail] - 1, graph.start[tail + 1]):
                direct = second < graph.start[tail]  # the first turn is for paths of one step
                step = slots if direct else graph.directed_relation[second] ^ 1
                first = last[tail if direct else graph.other[second]]
                while first >= 0:
                    if first != own and (direct or graph.row[second] != graph.row[own]):
                        fan = 1.0 if direct else fans[back[2 * graph.row[second] + (step & 1)]]
                        path = graph.directed_relation[first] * (slots + 1) + step
                        flow[path] = flow.get(path, 0.0) + 1 / (fans[first] * fan)
                    first = before[first]
            total = sum([resource for resource in flow.values()])  # noqa: C416
            for path, resource in flow.items():
                if resource > MIN_RESOURCE * total:
                    rows.append(graph.row[own]), paths.append(path), shares.append(resource / total)
        for index in entries:
            last[graph.other[index]] = -1
    return np.array(rows), np.array(paths), np.array(shares)


def train_ckrl(graph: Incidence, relations: int, epochs: int) -> Embedding:
    torch.manual_seed(0)
    triples, entities = torch.tensor(graph.triples).long(), len(graph.start) - 1
    row, path, share = map(torch.from_numpy, _find_paths(graph, 2 * relations))
    pairs, pair, together = (path * relations + triples[row, 1]).unique(True, True, True)
    of_pair, relation = pairs // relations, pairs % relations
    steps = of_pair // (2 * relations + 1), of_pair % (2 * relations + 1)

    def along_paths(values: torch.Tensor) -> torch.Tensor:
        return row.bincount(share * values[pair], len(triples)).float()

    prior = along_paths(SMOOTHING + (1 - SMOOTHING) * together / path.bincount()[of_pair])
    ends, moves = (F.normalize(torch.randn(n, DIM)).requires_grad_() for n in (entities, relations))
    optimiser, local = torch.optim.Adam([ends, moves], RATE, fused=True), torch.ones(len(triples))

    def compute_energy(some: torch.Tensor) -> torch.Tensor:
        head, tail = F.embedding(some[:, ::2].T, ends)
        return (head + F.embedding(some[:, 1], moves) - tail).norm(dim=1)

    for _ in range(epochs):
        with torch.no_grad():
            slots = F.pad(torch.hstack([moves, -moves]).view(-1, DIM), (0, 0, 0, 1))
            gaps = (moves[relation] - slots[steps[0]] - slots[steps[1]]).norm(dim=1)
            by_paths = BY_PRIOR * prior + BY_ADAPTIVE * along_paths(1 / (gaps + 1e-6)).sigmoid()
        for rows in torch.randperm(len(triples)).split(BATCH):
            wrong, index = triples[rows], torch.arange(len(rows))
            wrong[index, 2 * torch.randint(2, index.shape)] = torch.randint(entities, index.shape)
            losses = F.relu(MARGIN + compute_energy(triples[rows]) - compute_energy(wrong))
            optimiser.zero_grad()
            (losses * (BY_LOCAL * local[rows] + by_paths[rows])).sum().backward()
            optimiser.step()
            ends.data.div_(ends.data.norm(dim=1, keepdim=True).clamp(min=1))
            local[rows] = torch.where(losses > 0, FALL * local[rows], RISE + local[rows]).clamp(
                max=1
            )
    function = TransE(relations, DIM)
    function.relations.data = torch.hstack([moves, -moves]).detach()
    return Embedding(function, ends.detach().numpy(), graph)
