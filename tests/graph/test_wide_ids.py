"""Ids past 2^31. Sparse files, of which only the ends are used, stand in for so large a graph."""

import numpy as np
import pyarrow as pa
import pytest

import aeke
from aeke.engines.duckdb import duckdb_engine
from aeke.graph import incidence, stored
from aeke.graph.anchors import sample_anchor_rows
from aeke.graph.incidence import Incidence, build_incidence_in_memory, find_rows
from aeke.graph.neighbourhoods import sample_neighbourhood
from aeke.models.batch import Collator
from aeke.prepare import ids
from aeke.prepare.negatives import NegativeQueries
from aeke.store.location import Location
from tests.graphs import generate_random_ids, generate_world

FAR = 2**32 + 3  # cut to 32 bits, an id would still look like one
SMALL = generate_random_ids(200, 50, 3)
MOVED = SMALL + np.array([FAR, 0, FAR])


@pytest.fixture
def after_zeros(tmp_path_factory):
    def pad_array(array):
        file = tmp_path_factory.mktemp("sparse") / "array"
        long = np.memmap(file, array.dtype, "w+", shape=(FAR + len(array), *array.shape[1:]))
        long[FAR:] = array
        file.unlink()
        return np.asarray(long)

    return pad_array


def test_triples_are_found_sampled_and_batched_past_32_bits(after_zeros):
    _, start, row, slot, other = build_incidence_in_memory(SMALL, 50)
    row, other = (array.astype(np.int64) + FAR for array in (row, other))
    graph = Incidence(after_zeros(MOVED), after_zeros(start), row, slot, other)
    for array in graph:
        array.flags.writeable = False
    rows = FAR + np.arange(len(SMALL))
    assert find_rows(graph, MOVED).tolist() == rows.tolist()
    assert sorted(sample_anchor_rows(graph, 4, 0, 1, 9)) == rows.tolist()

    sample = sample_neighbourhood(graph, MOVED, rows, rows, (4, 2))
    assert (sample.triples == MOVED[sample.rows - FAR]).all()
    anchor, position = np.nonzero(sample.first >= 0)
    ends = MOVED[anchor, ::2, None], sample.triples[sample.first[anchor, position], None, ::2]
    assert len(anchor) > len(SMALL)
    assert np.equal(*ends).any(axis=(1, 2)).all()
    batch = Collator(after_zeros(np.full(len(SMALL), 0.5, "f4")), None, 1)(sample)
    assert (batch.entities[batch.nodes[::2]].T.numpy() == sample.triples[:, ::2]).all()
    assert (batch.confidence == 0.5).all()


def test_names_and_negatives_get_ids_past_32_bits(tmp_path):
    columns = dict(zip(("head", "relation", "tail"), MOVED.T.copy(), strict=True))
    with duckdb_engine(Location.of(tmp_path)) as sql:
        sql.connection.register("triples", pa.table(columns | {"id": FAR + np.arange(len(SMALL))}))
        negatives = NegativeQueries(3, 2 * FAR, 3, 0)
        sql.materialize_table("rejected", negatives.select_rejected())
        sql.materialize_table("redrawn", negatives.select_redrawn())
        drawn = np.array(sql.fetch_rows(f"FROM ({negatives.select_accepted()}) WHERE draw <> 1"))
        sql.create_view("used", "FROM (VALUES ('a'), ('b')) AS t(name)")
        sql.create_view("earlier", "SELECT 0::BIGINT AS id, 'a' AS name")
        sql.create_view("labels", "SELECT 'a' AS id, 'A' AS label")
        named = sql.fetch_rows(
            f"SELECT name, id FROM ({ids.build_dictionary_query('used', 'earlier', FAR)})"
        )
    assert len(drawn) == 2 * len(SMALL)
    assert drawn[:, 2].mean() == pytest.approx(FAR, rel=0.1)
    assert dict(named) == {"a": 0, "b": FAR}


def test_an_audit_in_64_bits_with_triple_ids_past_32_is_the_same(tmp_path, monkeypatch):
    from aeke.workflows import prepare_stage

    rows = aeke.corrupt(generate_world(people=250), kind="uniform", rate=0.05).triples
    options = {"config": {"fusion": {"networks": 1, "steps": 40}}, "epochs": 1}
    narrow = aeke.audit(rows, tmp_path / "narrow", **options)
    prepare = prepare_stage.prepare_shards
    monkeypatch.setattr(prepare_stage, "prepare_shards", lambda *given: prepare(*given[:-1], 2**32))
    for module in incidence, stored:
        monkeypatch.setattr(module, "get_index_type", lambda limit: np.int64)
    wide = aeke.audit(rows, tmp_path / "wide", **options)
    graph = stored.StoredGraph(wide.manifest)
    assert (graph.incidence.other.dtype, graph.triple_ids[0]) == (np.int64, 2**32)
    one, other = narrow.scores(), wide.scores()
    assert other["confidence"].to_numpy() == pytest.approx(one["confidence"].to_numpy(), abs=1e-4)
    assert other[:20].drop_columns("confidence").equals(one[:20].drop_columns("confidence"))
    assert len(wide.embeddings()) == len(narrow.embeddings())
