"""A directory or a glob does not read AEKE's own outputs as the graph."""

import shutil
from typing import get_args

import pytest
import xlsxwriter

import aeke
from aeke.evidence.reference.schema import ALIGNMENTS
from aeke.formats.input_digests import fingerprint_inputs
from aeke.formats.input_expansion import expand_source
from aeke.formats.inputs import Inputs
from aeke.formats.outputs import mark_clean_copy
from aeke.formats.writing import write_table
from aeke.refinement.schema import INFERRED, ONTOLOGY, RETYPINGS
from aeke.store.location import Location
from aeke.store.workspace import Workspace
from aeke.workflows.export_names import What
from aeke.workflows.nightly.monitoring import Monitor
from tests.engines.conftest import s3  # noqa: F401
from tests.graphs import get_named_triples, write_tsv
from tests.workflows.nightly.snapshots import PLAIN, SMALL

# Of the exports that need a refinement or a reference.
OPTIONAL_SCHEMAS = {
    "inferred": INFERRED,
    "retypings": RETYPINGS,
    "ontology": ONTOLOGY,
    "alignments": ALIGNMENTS,
}
FALSE_VERDICT = [(*SMALL[0], "false")]
PAGE_HEADER = (
    "head,relation,tail,verdict,scope,correct_head,correct_relation,correct_tail,reviewer,time"
)


def list_inputs(source, role="triples"):
    return [file.location.name for file in expand_source(source, role)]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A directory that holds graph.tsv, its workspace, and every kind of output."""
    data = tmp_path_factory.mktemp("data")
    graph = write_tsv(data / "graph.tsv", SMALL[:-1])
    config = PLAIN | {"repairs": True, "train": {"epochs": 1}, "model": {"dim": 4, "width": 2}}
    result = aeke.audit(graph, data / "work", config=config).refresh(write_tsv(graph, SMALL))
    for index, what in enumerate(get_args(What)):
        if schema := OPTIONAL_SCHEMAS.get(what):
            write_table(schema.empty_table().to_reader(), Location.of(data / f"{index}.tsv"))
        else:
            result.export(data / (str(index) if what == "dgl" else f"{index}.tsv"), what)
    for name in ("s.csv", "s.tsv.gz", "s.jsonl.zst", "s.parquet", "s.xlsx", "shards"):
        result.export(data / name, top=3)
    for name in ("e.parquet", "e.safetensors"):
        result.export(data / name, "embeddings")
    for name in ("c.tsv", "c.parquet", "copies"):
        result.clean(data / name, verdicts=FALSE_VERDICT)
    result.sample(3, to=data / "teaching.xlsx")
    result.sample(to=data / "accuracy.csv", purpose="accuracy")
    result.score(SMALL[:2], to=data / "checked.tsv")
    result.predict(head="person1", relation="knows", to=data / "predicted.tsv")
    result.diff(to=data / "changes.tsv")
    result.report(data / "page.html", top=4)
    aeke.corrupt(graph, data / "planted", kind="uniform")
    (data / "saved.csv").write_text(f"{PAGE_HEADER}\na,r,b,false,triple,,,,,\n", "utf-8-sig")
    with xlsxwriter.Workbook(data / "filled.xlsx") as workbook:  # with shared strings, as Excel's
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["head", "relation", "tail", "verdict"])
        sheet.write_row(1, 0, ["a", "r", "b", "false"])
    return data


@pytest.fixture
def data(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "data")


@pytest.mark.parametrize("pattern", ["", "*", "**", "**/*.*", "*.tsv"])
def test_every_output_is_skipped(exported, pattern, capsys):
    assert list_inputs(exported / pattern) == ["graph.tsv"]
    assert "Skipped AEKE's own outputs" in capsys.readouterr().err


def test_deleted_rows_stay_deleted_in_a_refresh_and_in_a_new_audit(cli, data, tmp_path):
    write_tsv(data / "graph.tsv", SMALL[5:])
    result = cli("refresh", data / "work", data)
    assert result.err.count("0.tsv (scores)") == 1
    assert sorted(get_named_triples(aeke.open(data / "work").scores())) == SMALL[5:]
    assert aeke.prepare_graph(data, tmp_path / "other").info()["triples"] == len(SMALL) - 5


def test_a_clean_copy_is_recognised_without_its_removed_rows(data):
    (data / "c.removed.tsv").unlink()
    assert list_inputs(data) == ["graph.tsv"]


def test_a_renamed_clean_copy_is_skipped_after_another_export(data):
    for name in ("c.tsv", "c.removed.tsv", "copies"):
        (data / name).rename(data / f"monday-{name}".replace(".removed", "-rows"))
    mark_clean_copy(
        Location.of(write_tsv(data / "c.tsv", SMALL[2:])),
        {},
        [str(data / "graph.tsv")],
    )
    assert list_inputs(data) == ["graph.tsv"]


def test_a_removed_suffix_alone_skips_nothing(tmp_path):
    for name in ("people.tsv", "places.tsv", "people.removed.tsv"):
        write_tsv(tmp_path / name, SMALL[:2])
    with pytest.raises(aeke.InputError, match=r"people\.removed\.tsv.*without a marker"):
        list_inputs(tmp_path)


def test_user_files_named_like_planted_errors_are_read(tmp_path):
    names = ["errors.tsv", "sources.tsv", "triples.tsv"]
    for name in names:
        write_tsv(tmp_path / name, SMALL[:2])
    assert list_inputs(tmp_path) == names


def test_an_edited_clean_copy_is_read_only_without_other_data(exported, tmp_path):
    for name in ("c.removed.tsv", ".c.tsv.aeke"):
        shutil.copy(exported / name, tmp_path)
    write_tsv(tmp_path / "c.tsv", SMALL[3:])
    assert list_inputs(tmp_path) == ["c.tsv"]
    write_tsv(tmp_path / "graph.tsv", SMALL)
    with pytest.raises(aeke.InputError, match=r"c\.tsv.*a clean copy that has changed"):
        list_inputs(tmp_path)


def test_a_clean_copy_that_replaced_its_input_is_not_skipped_for_a_new_file(exported, tmp_path):
    for name in ("c.tsv", "c.removed.tsv", ".c.tsv.aeke"):
        shutil.copy(exported / name, tmp_path)
    write_tsv(tmp_path / "new.tsv", [("a", "r", "b")])
    with pytest.raises(aeke.InputError, match=r"c\.tsv.*whose input is not among"):
        list_inputs(tmp_path)
    (tmp_path / "c.tsv").rename(tmp_path / "graph.tsv")
    assert list_inputs(tmp_path) == ["graph.tsv", "new.tsv"]


def test_an_input_of_the_current_version_is_never_skipped(exported, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    scores = shutil.copy(exported / "0.tsv", data)
    result = aeke.audit(scores, tmp_path / "work", config=PLAIN)
    write_tsv(data / "new.tsv", SMALL[:1])
    with pytest.raises(aeke.InputError, match=r"0\.tsv is an input of the current version"):
        result.refresh(data)
    with pytest.raises(aeke.InputError, match=r"0\.tsv is an input of the current version"):
        aeke.audit(data, tmp_path / "work")


def test_metrics_are_skipped_under_any_name(data):
    status, metrics = (Location.of(data / name) for name in ("status.json", "metrics.txt"))
    Monitor(Workspace.open(data / "work"), status, metrics).record_result("published", 0)
    assert (data / "metrics.txt").exists()
    assert list_inputs(data) == ["graph.tsv"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("c.tsv", "c.tsv"),
        ("s.csv", "s.csv"),
        ("copies", "graph.tsv"),
        ("copies.removed", "graph.tsv"),
        ("c.rem*.tsv", "c.removed.tsv"),
        ("shards", "scores-000000.parquet"),
        ("planted", "triples.tsv"),
    ],
)
def test_an_output_that_is_named_is_read(exported, source, expected):
    assert list_inputs(exported / source) == [expected]


@pytest.mark.parametrize("is_renamed", [False, True])
def test_a_clean_copy_can_replace_its_input(exported, tmp_path, is_renamed):
    for name in ("c.tsv", "c.removed.tsv", ".c.tsv.aeke", "s.csv"):
        shutil.copy(exported / name, tmp_path)
    if is_renamed:
        (tmp_path / "c.tsv").rename(tmp_path / "graph.tsv")
    assert list_inputs(tmp_path) == ["graph.tsv" if is_renamed else "c.tsv"]


def test_outputs_among_several_named_files_are_read_and_reported(exported, capsys):
    assert len(fingerprint_inputs(Inputs([exported / "graph.tsv", exported / "c.tsv"]))) == 2
    assert "since they were named: c.tsv (clean copy)" in capsys.readouterr().err


def test_user_data_under_an_outputs_name_is_read(data):
    rows = [("head", "relation", "tail", "confidence", "rank"), (*"arb", "1", "1")]
    write_tsv(data / "0.tsv", rows)
    assert list_inputs(data) == ["0.tsv", "graph.tsv"]


def test_a_directory_of_outputs_alone_is_refused(exported, tmp_path):
    shutil.copy(exported / "s.csv", tmp_path)
    with pytest.raises(aeke.InputError, match=r"only AEKE's own outputs: s\.csv \(scores\)"):
        list_inputs(tmp_path)
    with pytest.raises(aeke.InputError, match="is an AEKE workspace"):
        list_inputs(exported / "work")


@pytest.mark.parametrize(("role", "name"), [("labels", "saved.csv"), ("ontology", "ontology.tsv")])
def test_verdicts_and_rules_are_read_in_their_own_roles(exported, tmp_path, role, name):
    shutil.copy(exported / "saved.csv", tmp_path)
    write_table(ONTOLOGY.empty_table().to_reader(), Location.of(tmp_path / "ontology.tsv"))
    assert name in list_inputs(tmp_path, role)


@pytest.mark.parametrize("name", ["g.parquet", "g.xlsx", "g.tsv.gz"])
def test_a_damaged_file_is_left_to_its_reader(tmp_path, name):
    (tmp_path / name).write_bytes(b"truncated")
    assert list_inputs(tmp_path) == [name]


def test_outputs_are_skipped_on_s3(s3, exported, tmp_path):  # noqa: F811
    directory = f"graphs/{tmp_path.name}"
    for name in ("graph.tsv", "c.tsv", ".c.tsv.aeke", "s.parquet", "s.xlsx", "s.tsv.gz"):
        s3.pipe_file(f"{directory}/{name}", (exported / name).read_bytes())
    assert list_inputs(f"s3://{directory}") == list_inputs(f"s3://{directory}/*") == ["graph.tsv"]
