"""Train a DGL graph attention network on AEKE's sampled batches.

    python examples/dgl_attention.py WORKSPACE [--epochs N]

The model learns which relation joins two entities from the triples around them. A triple that the
audit doubts counts for less, both as a neighbour and in the loss. It needs DGL: see docs/dgl.md.
"""

import argparse

import torch
from dgl import DGLGraph
from dgl.nn import GATConv
from torch import Tensor, nn
from torch.nn import functional as F

import aeke

SIZE, HEADS = 64, 4


class RelationPredictor(nn.Module):
    def __init__(self, entities: int, relations: int) -> None:
        super().__init__()
        self.entities, self.relations = nn.Embedding(entities, SIZE), nn.Embedding(relations, SIZE)
        self.encode = nn.Linear(3 * SIZE, SIZE)
        self.layers = nn.ModuleList(
            GATConv(SIZE, SIZE // HEADS, HEADS, allow_zero_in_degree=True) for _ in range(2)
        )
        self.classify = nn.Linear(3 * SIZE, relations)

    def forward(self, blocks: list[DGLGraph]) -> Tensor:
        """Logits of each anchor's relation, (anchors, relations)."""
        anchors = blocks[-1].num_dst_nodes()
        head, relation, tail = blocks[0].srcdata["triple"].T
        head, tail = self.entities(head), self.entities(tail)
        # The anchors come first. Their relations are the answer, so no layer may see them.
        relation = F.pad(self.relations(relation[anchors:]), (0, 0, anchors, 0))
        nodes = self.encode(torch.cat([head, relation, tail], dim=1))
        for layer, block in zip(self.layers, blocks, strict=True):
            trust = block.srcdata["confidence"][block.edges()[0]]
            mixed = layer(block, nodes, edge_weight=trust).flatten(1)
            nodes = F.elu(mixed + nodes[: block.num_dst_nodes()])
        return self.classify(torch.cat([head[:anchors], nodes, tail[:anchors]], dim=1))


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a DGL model on an AEKE workspace.")
    parser.add_argument("workspace")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    result = aeke.open(arguments.workspace)
    graph = result.to_dgl()
    model = RelationPredictor(graph.num_nodes(), len(graph.relation_names))
    optimiser = torch.optim.Adam(model.parameters(), 0.005)
    for epoch in range(arguments.epochs):
        total = right = 0.0
        for blocks in result.dgl_blocks(batch_size=256, fanout=(4, 2), seed=epoch):
            anchors = blocks[-1].dstdata
            logits, relation = model(blocks), anchors["triple"][:, 1]
            losses = F.cross_entropy(logits, relation, reduction="none")
            optimiser.zero_grad()
            (losses * anchors["confidence"]).mean().backward()
            optimiser.step()
            total += losses.sum().item()
            right += (logits.argmax(1) == relation).sum().item()
        loss, accuracy = total / graph.num_edges(), right / graph.num_edges()
        print(f"epoch {epoch + 1}: loss {loss:.3f}, training accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
