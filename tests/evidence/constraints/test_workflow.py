"""Constraints and the properties of edges, through an audit and its refreshes."""

import math
import random
import shutil

import numpy as np
import pyarrow as pa
import pytest

import aeke
from aeke.errors import HeldBackError, InputError
from aeke.evidence.source import TripleBatch
from aeke.scoring.loader import load_scorer
from aeke.workflows.inheritance import inherit_config
from tests.configs import build_local_config
from tests.graphs import generate_world, get_named_triples

CONFIG = build_local_config(100, repairs=False)
PATH = "path(<citizen_of>, <lives_in>, <located_in>)"
# Person p lives in city p % 50, which is in country p % 50 % 12.
ERRORS = [(f"person{p}", "citizen_of", f"country{p + 3}") for p in range(4)]
WRONG_WEIGHT = ("person8", "lives_in", "city8")
WRONG_DISTANCE = ("person9", "lives_in", "city9")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    rng, rows = random.Random(0), [*generate_world(people=600), *ERRORS]
    latitudes = {row[i]: rng.uniform(-80, 80) for row in rows for i in (0, 2)}
    attributes = [(e, a, str(v)) for e, y in latitudes.items() for a, v in (("y", y), ("x", 120.5))]
    miles = [3959 * math.radians(abs(latitudes[h] - latitudes[t])) for h, _, t in rows]
    miles[rows.index(WRONG_DISTANCE)] *= 1.5
    table = pa.table(
        [*zip(*rows, strict=True), list(map(round, miles))], ["head", "relation", "tail", "miles"]
    )
    weights = [rng.uniform(1, 2) * (1e4 if row == WRONG_WEIGHT else 1) for row in rows]
    table = table.append_column("grams", pa.array(weights))
    out = tmp_path_factory.mktemp("constraints") / "workspace"
    aeke.audit(table, out, attributes=attributes, config=CONFIG, epochs=0)
    return out


def test_exceptions_are_the_least_trusted_and_are_explained(workspace):
    result = aeke.open(workspace)
    assert set(get_named_triples(result.scores(top=len(ERRORS)))) == set(ERRORS)
    # `explain` omits a source whose term is small, as it is where the network is already sure.
    scorer = load_scorer(result.manifest)
    source, triples = scorer.combiner.sources["constraints"], scorer.context.features.triples
    rows = np.flatnonzero([scorer.context.names.decode_triple(*t) == ERRORS[0] for t in triples])
    batch = TripleBatch(triples[rows], rows, logit=np.array([-6.0]))
    assert source.collect(batch).log_likelihood_ratio[0] > 4
    assert source.describe(batch)[0].endswith("which gives country0")
    [row] = [row for row in result.constraints().to_pylist() if row["constraint"] == PATH]
    assert (row["support"], row["exceptions"]) == (604, 4)
    assert row["description"] == "An entity's citizen_of is the located_in of its lives_in"


def test_wrong_properties_of_edges_are_the_only_suspect_values(workspace):
    values = aeke.open(workspace).values()
    kinds = dict(zip(get_named_triples(values), values["kind"].to_pylist(), strict=True))
    assert kinds == {WRONG_DISTANCE: "disagrees_with_ends", WRONG_WEIGHT: "outlier"}


def test_exports_are_passed_back_and_a_gate_counts_new_exceptions(workspace, tmp_path, cli):
    copy, table, query = tmp_path / "copy", tmp_path / "constraints.tsv", tmp_path / "firm.sql"
    shutil.copytree(workspace, copy)
    for file in (table, tmp_path / "shapes.ttl"):
        assert cli("export", copy, file, "--what", "constraints").code == 0
    assert PATH in (tmp_path / "shapes.ttl").read_text()
    table.write_text(table.read_text().replace(f"{PATH}\tmined", f"{PATH}\thard"))
    query.write_text("FROM triples WHERE head = 'firm5'")
    assert cli("score", copy, "--constraints", table, "--constraints", query).code == 0
    result = aeke.open(copy)
    assert result.explain("firm5", "based_in", "city5").confidence < 0.1
    with pytest.raises(InputError, match="one of the inputs"):
        result.export(table, "constraints")

    added = [("person10", "citizen_of", "country1"), ("person11", "citizen_of", "country1")]
    with pytest.raises(HeldBackError, match="new exceptions: 2, and max_new_exceptions is 1"):
        result.refresh(add=added, config={"gates": {"max_new_exceptions": 1}})
    result.review([(*ERRORS[0], "true"), (*added[0], "true")])
    result = result.refresh(add=added, config={"gates": {"max_new_exceptions": 1}})
    rows = [row for row in result.exceptions().to_pylist() if row["constraint"] == PATH]
    assert {row["head"] for row in rows if row["accepted"]} == {"person0", "person10"}
    assert len(rows) == 6
    assert "sql(firm.sql)" in result.constraints()["constraint"].to_pylist()
    root = result.manifest.root
    assert inherit_config(root, None, {}, ()).constraints
    assert not inherit_config(root, None, {}, ["constraints"]).constraints


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "constraint\nacyclic(<prat_of>)", "that the graph lacks"),
        ("a.sql", "FROM triples WHERE head::INT > 0", "Conversion Error"),
    ],
)
def test_a_constraint_that_fails_on_the_graph_stops_an_audit_before_the_detector(
    tmp_path, monkeypatch, name, text, message
):
    monkeypatch.setattr("aeke.workflows.detector_stages._create_refresh_context", pytest.fail)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        aeke.audit(generate_world(people=20), tmp_path / "workspace", constraints=tmp_path / name)
