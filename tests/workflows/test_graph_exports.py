"""`to_dgl`, `to_pyg` and `export --what dgl` give the same graph, in the user's own ids."""

import json
import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest
import torch

import aeke
from aeke.errors import InputError
from aeke.graph.dgl_blocks import import_dgl
from aeke.workflows import dgl_dataset
from aeke.workflows.pyg_export import import_pyg
from tests.graphs import generate_world, get_named_triples

AWKWARD_IDS = ["007", "7", "NA", "null", "=1+1", "1e3", 'a,"b"', "two\nlines", "東京\u2028", "\\"]
AWKWARD_TRIPLES = [(name, name, "person0") for name in AWKWARD_IDS]
TRIPLES = [*generate_world(people=60), *AWKWARD_TRIPLES]
SMALL_MODEL = {"method": "aeke", "epochs": 1, "config": {"model": {"dim": 8, "width": 4}}}


class LoadedGraph(NamedTuple):
    heads: torch.Tensor
    tails: torch.Tensor
    relations: torch.Tensor
    confidences: torch.Tensor
    embeddings: torch.Tensor | None
    node_count: int
    entity_names: list[str]
    relation_names: list[str]

    def get_confidences(self):
        columns = (self.heads, self.relations, self.tails, self.confidences)
        return {
            (self.entity_names[head], self.relation_names[relation], self.entity_names[tail]): value
            for head, relation, tail, value in zip(*(c.tolist() for c in columns), strict=True)
        }


def unpack_dgl_graph(graph, *names):
    edge_data = graph.edata["relation"], graph.edata["confidence"]
    node_data = graph.ndata.get("embedding"), graph.num_nodes()
    return LoadedGraph(*graph.edges(), *edge_data, *node_data, *names)


def load_dataset(directory):
    def read_ids(file_name):
        with (directory / file_name).open(encoding="utf-8") as lines:
            return [json.loads(line)["id"] for line in lines]

    [graph] = import_dgl().data.CSVDataset(str(directory), verbose=False).graphs
    assert (graph.ntypes, graph.etypes) == (["_N"], ["_E"])
    return unpack_dgl_graph(graph, read_ids("entities.jsonl"), read_ids("relations.jsonl"))


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(params=["to_dgl", "to_pyg", "dataset"])
def convert_graph(request, tmp_path, monkeypatch):
    def convert_to_dgl(result):
        graph = result.to_dgl()
        names = graph.entity_names.to_pylist(), graph.relation_names.to_pylist()
        return unpack_dgl_graph(graph, *names)

    def convert_to_pyg(result):
        data = result.to_pyg()
        assert data.validate()
        tensors = *data.edge_index, data.edge_type, data.edge_confidence, data.x
        names = data.entity_names.to_pylist(), data.relation_names.to_pylist()
        return LoadedGraph(*tensors, data.num_nodes, *names)

    def convert_to_dataset(result):
        monkeypatch.setattr(dgl_dataset, "BATCH_ROWS", 7)
        result.export(tmp_path / "dataset", "dgl")
        return load_dataset(tmp_path / "dataset")

    converters = {"to_dgl": convert_to_dgl, "to_pyg": convert_to_pyg, "dataset": convert_to_dataset}
    return converters[request.param]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """A second version, so that a triple's id is not its row, and one entity has no triple."""
    workspace = tmp_path_factory.mktemp("audited")
    aeke.audit([("removed", "knows", "person0"), *TRIPLES[::2]], workspace, **SMALL_MODEL)
    return aeke.audit(TRIPLES, workspace, **SMALL_MODEL)


@pytest.fixture
def audited_copy(audited, tmp_path):
    return aeke.open(shutil.copytree(audited.manifest.root.path, tmp_path / "workspace"))


@pytest.fixture(scope="module")
def unscored(tmp_path_factory):
    """Every id of this graph looks like a number."""
    triples = [("007", "1", "7"), ("7", "01", "7.0"), ("007", "01", "7")]
    return aeke.prepare_graph(triples, tmp_path_factory.mktemp("unscored"))


@pytest.fixture(scope="module")
def link_trained(tmp_path_factory):
    """It has an embedding, though the AEKE model was never trained."""
    prepared = aeke.prepare_graph(TRIPLES, tmp_path_factory.mktemp("link_trained"), epochs=0)
    return prepared.train({"links": {"dim": 4}}, model="complex", epochs=1, weights=False)


def test_each_triple_is_an_edge_with_its_confidence(audited, convert_graph):
    graph, scores = convert_graph(audited), audited.scores()
    expected = dict(zip(get_named_triples(scores), scores["confidence"].to_pylist(), strict=True))
    assert expected.keys() == set(TRIPLES)
    assert len(graph.heads) == len(TRIPLES)
    assert graph.get_confidences() == pytest.approx(expected, abs=1e-6)
    assert (graph.heads.dtype, graph.relations.dtype) == (torch.int64, torch.int64)
    assert graph.node_count == len(graph.entity_names)
    assert "removed" in graph.entity_names


@pytest.mark.parametrize("fixture_name", ["audited", "link_trained"])
def test_each_node_has_the_embedding_of_its_entity(request, fixture_name, convert_graph):
    result = request.getfixturevalue(fixture_name)
    graph, expected = convert_graph(result), result.embeddings().to_pydict()
    nodes = [graph.entity_names.index(name) for name in expected["id"]]
    assert graph.embeddings.dtype == torch.float32
    assert graph.embeddings[nodes].tolist() == expected["embedding"]


def test_an_unscored_graph_has_confidence_one_and_no_embedding(unscored, convert_graph):
    graph = convert_graph(unscored)
    expected = {("007", "1", "7"): 1, ("7", "01", "7.0"): 1, ("007", "01", "7"): 1}
    assert graph.get_confidences() == expected
    assert (graph.confidences.dtype, graph.embeddings) == (torch.float32, None)


def test_a_second_conversion_has_the_verdicts_added_since(audited_copy, convert_graph):
    """CSVDataset has cached the first export by the time of the second."""
    assert convert_graph(audited_copy).get_confidences()[TRIPLES[0]] > 0
    audited_copy.review([(*TRIPLES[0], "false")])
    assert convert_graph(audited_copy).get_confidences()[TRIPLES[0]] == 0


def test_an_export_copied_over_a_cached_one_is_reloaded(audited, unscored, tmp_path):
    unscored.export(tmp_path / "remote", "dgl")
    assert len(load_dataset(tmp_path / "remote").heads) == 3
    audited.export(tmp_path / "local", "dgl")
    shutil.copytree(tmp_path / "local", tmp_path / "remote", dirs_exist_ok=True)
    assert len(load_dataset(tmp_path / "remote").heads) == len(TRIPLES)


def test_a_second_export_removes_the_stale_cache_and_keeps_other_files(audited, unscored, tmp_path):
    unscored.export(tmp_path, "dgl")
    load_dataset(tmp_path)
    [stale_cache] = tmp_path.glob("*/*.bin")
    (tmp_path / "model").mkdir()
    (tmp_path / "model/model.bin").write_text("weights")
    audited.export(tmp_path, "dgl")
    assert not stale_cache.parent.exists()
    assert (tmp_path / "model/model.bin").read_text() == "weights"


@pytest.mark.parametrize("file_name", ["meta.yaml", "edges.csv", "entities.jsonl"])
def test_an_export_does_not_replace_a_file_of_the_user(unscored, tmp_path, file_name):
    (tmp_path / file_name).write_text("dataset_name: mine\n")
    with pytest.raises(InputError, match=f"{file_name} exists and is not from"):
        unscored.export(tmp_path, "dgl")
    assert read_files(tmp_path) == {tmp_path / file_name: b"dataset_name: mine\n"}


def test_an_export_does_not_replace_an_exported_file_that_became_an_input(unscored, tmp_path):
    unscored.export(tmp_path / "dataset", "dgl")
    files, columns = read_files(tmp_path / "dataset"), "head=src_id,tail=dst_id,relation=relation"
    result = aeke.prepare_graph(tmp_path / "dataset/edges.csv", tmp_path / "work", columns=columns)
    with pytest.raises(InputError, match=r"edges\.csv is one of the inputs"):
        result.export(tmp_path / "dataset", "dgl")
    assert read_files(tmp_path / "dataset") == files


def test_an_interrupted_export_does_not_load_and_can_be_rerun(audited, unscored, tmp_path):
    def raise_disk_full(*_):
        raise OSError("disk full")

    audited.export(tmp_path, "dgl")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(dgl_dataset, "_format_floats", raise_disk_full)  # in edges.csv
        with pytest.raises(OSError, match="disk full"):
            unscored.export(tmp_path, "dgl")
    with pytest.raises(import_dgl().DGLError, match="Validation Error"):
        load_dataset(tmp_path)
    unscored.export(tmp_path, "dgl")
    assert len(load_dataset(tmp_path).heads) == 3


def test_bad_export_arguments_are_refused(cli, unscored, tmp_path):
    workspace = unscored.manifest.root.path
    single_edge = aeke.prepare_graph([("a", "r", "b")], tmp_path / "single").manifest.root.path
    (tmp_path / "file").write_text("text")
    for arguments, message in [
        ((workspace, tmp_path / "out", "--top", 1), "do not go with dgl"),
        ((workspace, tmp_path / "file"), "is a file"),
        ((workspace, f"{workspace}/work"), "part of the workspace"),
        ((single_edge, tmp_path / "out"), "fewer than 2 edges"),
    ]:
        outcome = cli("export", *arguments, "--what", "dgl")
        assert outcome.code == 2
        assert message in " ".join(outcome.err.split())
    assert not (tmp_path / "out").exists()


def test_the_export_command_needs_neither_dgl_nor_torch(audited, tmp_path):
    program = (
        "import sys; sys.modules.update(dgl=None, torch=None); "
        "from aeke.cli.main import main; main(sys.argv[1:])"
    )
    arguments = ["export", audited.manifest.root.path, tmp_path, "--what", "dgl", "--json"]
    output = subprocess.check_output([sys.executable, "-c", program, *arguments])
    assert json.loads(output)["rows"] == len(TRIPLES)
    assert load_dataset(tmp_path).get_confidences().keys() == set(TRIPLES)


def test_a_pyg_layer_trains_on_a_filtered_graph(audited):
    data = audited.to_pyg()
    is_trusted = data.edge_confidence > data.edge_confidence.median()
    trusted = data.edge_subgraph(is_trusted).clone().to("cpu")
    assert torch.equal(trusted.edge_type, data.edge_type[is_trusted])
    assert trusted.edge_confidence.min() > data.edge_confidence.median()
    layer = import_pyg().nn.RGCNConv(data.num_node_features, 3, len(data.relation_names))
    layer(trusted.x, trusted.edge_index, trusted.edge_type).sum().backward()
    assert layer.weight.grad.abs().sum() > 0


def test_a_missing_pyg_is_reported_with_its_install_command(unscored, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_geometric", None)
    with pytest.raises(InputError, match="pip install torch_geometric"):
        unscored.to_pyg()
