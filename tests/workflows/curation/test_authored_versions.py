"""A verdict on a group or a blank node means what it meant in the version that its author saw."""

import shutil
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import aeke
from aeke.workflows.curation.authored_versions import compute_version_key
from tests.configs import build_local_config
from tests.graphs import generate_world, get_named_triples

CONFIG = build_local_config(200, repairs=False)
FIRST_MEMBERS = [(f"thing{index}", "is_a", "Island") for index in range(44)]
LATER_MEMBERS = [(f"thing{index}", "is_a", "Island") for index in range(44, 101)]
EXAMPLE = FIRST_MEMBERS[0]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A workspace whose pattern loses EXAMPLE and grows in version 2, and a time in version 1."""
    workspace_path = tmp_path_factory.mktemp("authored")
    first = aeke.audit(
        [*generate_world(300), *FIRST_MEMBERS], workspace_path, epochs=0, config=CONFIG
    )
    time = datetime.now(UTC).isoformat()
    second = first.refresh(add=LATER_MEMBERS, remove=[EXAMPLE])
    assert second.patterns(relation="is_a")["size"][0].as_py() == 100
    return workspace_path, time


@pytest.fixture
def audit(source, tmp_path):
    return aeke.open(shutil.copytree(source[0], tmp_path / "work"))


def get_version_key(audit, version):
    return compute_version_key(aeke.open(audit.manifest.root.url, version).manifest)


def review_group(audit, triple, scope="pattern", **columns):
    row = dict(zip(("head", "relation", "tail"), triple, strict=True))
    return audit.review([row | {"verdict": "false", "scope": scope} | columns])


def list_judged_false(audit):
    scores = audit.scores()
    return set(get_named_triples(scores.filter(pc.field("judged") == "false")))


@pytest.mark.parametrize("scope", ["pattern", "relation"])
@pytest.mark.parametrize("column", ["version_key", "time"])
def test_a_verdict_reviewed_after_a_refresh_covers_the_earlier_members(
    audit, source, scope, column
):
    evidence = {"version_key": get_version_key(audit, 1), "time": source[1]}
    review_group(audit, EXAMPLE, scope, **{column: evidence[column]})
    assert list_judged_false(audit) == set(FIRST_MEMBERS[1:])


def test_the_same_verdict_on_a_later_version_covers_the_new_members(audit):
    review_group(audit, EXAMPLE, version_key=get_version_key(audit, 1))
    assert review_group(audit, LATER_MEMBERS[0], version_key=get_version_key(audit, 2)).added == 1
    assert review_group(audit, EXAMPLE, version_key=get_version_key(audit, 1)).added == 0
    assert list_judged_false(audit) == {*FIRST_MEMBERS[1:], *LATER_MEMBERS}


def test_a_key_of_another_workspace_or_an_early_time_selects_the_reviewed_version(audit, source):
    review_group(audit, LATER_MEMBERS[0], version_key="v0123456789abcd", time=source[1])
    assert list_judged_false(audit) == {*FIRST_MEMBERS[1:], *LATER_MEMBERS}


def test_members_keep_the_verdict_when_their_pattern_dissolves(audit):
    review_group(audit, LATER_MEMBERS[0])
    refreshed = audit.refresh(remove=[*FIRST_MEMBERS[1:], *LATER_MEMBERS[3:]])
    assert refreshed.patterns(relation="is_a").num_rows == 0
    assert list_judged_false(refreshed) == set(LATER_MEMBERS[:3])


def test_a_verdict_on_a_pruned_version_is_left_out(audit, capsys):
    version_key = get_version_key(audit, 1)
    audit.prune(keep=1)
    assert review_group(audit, FIRST_MEMBERS[1], version_key=version_key).added == 0
    assert "pruned version 1 were left out: 1" in capsys.readouterr().err


def test_a_sheet_reviewed_after_its_blank_nodes_were_renumbered_stays_on_them(tmp_path):
    def write_graph(name, owners):
        template = "<x:{0}> <x:address> _:b{1} .\n_:b{1} <x:city> <x:paris> .\n"
        lines = (template.format(owner, index) for index, owner in enumerate(owners))
        (tmp_path / name).write_text("".join(lines))
        return tmp_path / name

    owners = [f"owner{index}" for index in range(20)]
    first = aeke.audit(write_graph("1.nt", owners), tmp_path / "work", epochs=0, config=CONFIG)
    sheet = first.sample(40).filter(pc.field("head") == "_:b0")
    sheet = sheet.set_column(sheet.column_names.index("verdict"), "verdict", pa.array(["false"]))
    second = aeke.audit(write_graph("2.nt", ["new", *owners]), tmp_path / "work")
    second.review(sheet)
    assert list_judged_false(second) == {("_:b1", "x:city", "x:paris")}
