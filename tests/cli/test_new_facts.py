import json

import pyarrow.parquet as pq
import pytest

import aeke
from tests.configs import build_local_config
from tests.graphs import generate_world, get_named_triples, write_tsv

# person0 lives in city0, which is in country0.
WRONG, HELD_OUT = ("person0", "citizen_of", "country3"), ("person1", "citizen_of", "country1")
ROWS = [row for row in generate_world(people=400) if row != HELD_OUT]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fused")
    options = {"names": [("person0", "Ada")], "config": build_local_config(600), "epochs": 1}
    aeke.audit([*ROWS, WRONG], directory, **options)
    return directory


def test_the_summary_gives_reasons_and_the_anomaly_rate(cli, workspace):
    result = cli("score", workspace)
    [top_suspect] = aeke.open(workspace).scores(top=1).to_pylist()
    assert "Ada  citizen_of  country3\n" in result.out
    assert top_suspect["reason"] in result.out
    assert f"{aeke.open(workspace).info()['anomaly_rate']:.2%}" in result.out


def test_new_facts_keep_their_order_and_their_columns(cli, workspace, tmp_path):
    rows = [HELD_OUT, ("nobody", "knows", "person1"), ("person2", "lives_in", "firm5"), HELD_OUT]
    header = ("head", "relation", "tail", "kind")
    input_path = write_tsv(tmp_path / "new.tsv", [header, *((*row, "mine") for row in rows)])
    to = tmp_path / "checked.parquet"
    result = cli(
        "score",
        workspace,
        "--triples",
        input_path,
        "--to",
        to,
        "--prior",
        0.5,
        "--json",
        "--separately",
    )
    assert {"rows": 4, "flagged": 1, "unknown": 1}.items() <= json.loads(result.out).items()
    scores = pq.read_table(to)
    assert get_named_triples(scores) == rows
    assert scores["rank"].to_pylist() in ([2, None, 1, 3], [3, None, 1, 2])
    assert scores["input_kind"].to_pylist() == ["mine"] * 4
    assert (
        aeke.open(workspace)
        .score(rows, prior=0.5, separately=True)
        .equals(scores.drop_columns("input_kind"))
    )


def test_the_scores_never_replace_the_candidates(cli, workspace, tmp_path):
    input_path = write_tsv(tmp_path / "new.tsv", [HELD_OUT])
    assert cli("score", workspace, "--triples", input_path, "--to", input_path).code == 2
    assert input_path.read_text() == "\t".join(HELD_OUT) + "\n"


def test_explain_shows_the_triple_that_competes(cli, workspace):
    output = cli("explain", workspace, *WRONG).out
    assert "Ada  citizen_of  country0" in output.partition("Triples against it:")[2]
    explanation = json.loads(cli("explain", workspace, *WRONG, "--json").out)
    stored = aeke.open(workspace).scores()
    assert (
        explanation["confidence"]
        == stored["confidence"][get_named_triples(stored).index(WRONG)].as_py()
    )


def test_explaining_an_unknown_name_exits_2(cli, workspace):
    result = cli("explain", workspace, "Ada", "citizen_of", "country3")
    assert (result.code, "no entity Ada" in result.err) == (2, True)


def test_explaining_a_misspelt_name_suggests_the_right_one(cli, workspace):
    result = cli("explain", workspace, "person1", "citizen_off", "country3")
    assert "The nearest is 'citizen_of'" in result.err


def test_every_file_of_new_facts_is_checked(cli, workspace, tmp_path):
    first = write_tsv(tmp_path / "first.tsv", [HELD_OUT, WRONG])
    second = write_tsv(tmp_path / "second.tsv", ROWS[:1])
    output = tmp_path / "checked.parquet"
    result = cli("score", workspace, "--triples", first, "--triples", second, "--to", output)
    assert "Rows: 3," in result.out
    assert get_named_triples(pq.read_table(output)) == [HELD_OUT, WRONG, ROWS[0]]
    result = cli("score", workspace, "--triples", first, "--triples", second, "--to", first)
    assert result.code == 2


def test_a_file_without_links_is_not_reported_as_checked(cli, workspace, tmp_path):
    nodes = write_tsv(tmp_path / "new.tsv", [("id", "category", "name"), ("a", "Person", "Ada")])
    result = cli("score", workspace, "--triples", nodes, "--to", tmp_path / "checked.tsv")
    assert (result.code, "new.tsv" in result.err) == (2, True)
