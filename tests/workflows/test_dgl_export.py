import runpy
import shlex
import sys
import sysconfig
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

import aeke
from aeke.errors import InputError
from aeke.graph.dgl_blocks import import_dgl
from aeke.models.attention import NEGATIVE_SLOPE, AttentionLayer
from tests.graphs import generate_random_ids, generate_world


@pytest.fixture(scope="module")
def dgl():
    return import_dgl()


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    """A second version, so that a triple's id is not its row, and one entity has no triple."""
    out, rows = tmp_path_factory.mktemp("dgl"), generate_world(people=120)
    aeke.audit([("gone", "knows", "person0"), *rows[::2]], out, method="aeke", epochs=1)
    return aeke.audit(rows, out, method="aeke", epochs=1)


@pytest.fixture(scope="module")
def multigraph(tmp_path_factory):
    """Hubs, self-loops and parallel triples. It is only prepared."""
    rows = [(f"e{h}", f"r{r}", f"e{t}") for h, r, t in generate_random_ids(150, 60, 3).tolist()]
    return aeke.prepare_graph(rows, tmp_path_factory.mktemp("tangled"))


def collect_pairs(sources, targets):
    return set(zip(sources.tolist(), targets.tolist(), strict=True))


def get_edges(block, dgl):
    sources, targets = block.edges()
    return block.srcdata[dgl.NID][sources], block.dstdata[dgl.NID][targets]


def find_adjacent_triples(graph, dgl):
    """DGL's line graph joins an edge's end to another's start, so edges are given both ways."""
    heads, tails = graph.edges()
    both = dgl.graph((torch.cat([heads, tails]), torch.cat([tails, heads])))
    adjacent = collect_pairs(*(ends % len(heads) for ends in dgl.line_graph(both).edges()))
    return {(a, b) for a, b in adjacent if a != b}


def test_with_an_unlimited_fanout_both_hops_are_dgl_s_line_graph(multigraph, dgl):
    graph = multigraph.to_dgl()
    expected, fanout = find_adjacent_triples(graph, dgl), 4 * int(graph.num_edges())
    for blocks in multigraph.dgl_blocks(batch_size=40, fanout=(fanout, fanout)):
        for block in blocks:
            targets = set(block.dstdata[dgl.NID].tolist())
            assert collect_pairs(*get_edges(block, dgl)) == {
                (a, b) for a, b in expected if b in targets
            }
            assert block.num_edges() == len(collect_pairs(*get_edges(block, dgl)))


def test_an_epoch_samples_the_line_graph_around_each_triple_once(audit, dgl):
    graph, anchors = audit.to_dgl(), []
    expected = find_adjacent_triples(graph, dgl)
    triples = torch.stack([graph.edges()[0], graph.edata["relation"], graph.edges()[1]], dim=1)
    for outer, inner in audit.dgl_blocks(batch_size=64, fanout=(4, 2)):
        assert torch.equal(outer.dstdata[dgl.NID], inner.srcdata[dgl.NID])
        for block, fanout in ((outer, 2), (inner, 4)):
            edges = block.srcdata[dgl.NID]
            assert collect_pairs(*get_edges(block, dgl)) <= expected
            assert block.in_degrees().max() == fanout
            assert torch.equal(block.srcdata["triple"], triples[edges])
            assert torch.equal(block.srcdata["confidence"], graph.edata["confidence"][edges])
        anchors += inner.dstdata[dgl.NID].tolist()
    assert sorted(anchors) == list(range(graph.num_edges()))


def test_attention_is_what_dgl_s_operators_give(audit, dgl):
    torch.manual_seed(0)
    block, _ = next(audit.dgl_blocks(batch_size=64, fanout=(4, 30)))
    sources, targets = block.edges()
    neighbours = torch.full((block.num_dst_nodes(), 30), -1)
    for target, row in enumerate(neighbours):
        row[: (targets == target).sum()] = sources[targets == target]
    layer, nodes = AttentionLayer(12), torch.randn(block.num_src_nodes(), 12)
    trust = torch.rand(len(nodes)).log()

    projected = layer.project(nodes)
    own_logits, neighbour_logits = layer.attend(projected).split(1, dim=1)
    logits = F.leaky_relu(
        dgl.ops.u_add_v(block, neighbour_logits, own_logits[: len(neighbours)]), NEGATIVE_SLOPE
    )
    weights = dgl.ops.edge_softmax(block, logits + trust[sources, None])
    expected = dgl.ops.u_mul_e_sum(block, projected, weights).sigmoid()

    assert (neighbours < 0).any()
    torch.testing.assert_close(layer(nodes, neighbours, trust), expected)


def test_the_example_learns(audit, dgl, monkeypatch, capsys):
    example = Path(__file__).parents[2] / "examples/dgl_attention.py"
    monkeypatch.setattr(sys, "argv", [str(example), audit.manifest.root.url, "--epochs", "8"])
    runpy.run_path(str(example), run_name="__main__")
    accuracies = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert accuracies[0] < 0.7 < 0.9 < accuracies[-1]


@pytest.mark.parametrize(
    ("package_source", "cause"),
    [
        ("raise ModuleNotFoundError(\"No module named 'dgl'\")", "No module named 'dgl'"),
        ("from collections import Mapping", "cannot import name 'Mapping'"),
        ("raise FileNotFoundError('Cannot find DGL C++ graphbolt library')", "graphbolt"),
        ("", "cannot import name 'create_block'"),
    ],
    ids=["not installed", "0.1.3", "2.1.0", "another package"],
)
def test_an_unusable_dgl_is_reported_with_the_install_commands(
    multigraph, dgl, tmp_path, monkeypatch, package_source, cause
):
    (tmp_path / "dgl.py").write_text(package_source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "dgl")
    for convert_graph in (multigraph.to_dgl, multigraph.dgl_blocks):
        with pytest.raises(InputError, match=cause) as raised:
            convert_graph()
        uninstall, _, install = map(shlex.split, str(raised.value).splitlines()[1:4])
        assert uninstall == [sys.executable, "-m", "pip", "uninstall", "--yes", "dgl"]
        assert install[-3:] == [
            "--target",
            sysconfig.get_path("platlib"),
            f"dgl=={dgl.__version__}",
        ]
