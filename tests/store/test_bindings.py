"""A verdict on a blank node follows the node between versions or lapses. It never moves."""

import json
from datetime import UTC, datetime

import pyarrow as pa
import pytest

import aeke
from aeke.formats import delimited
from aeke.store import verdicts


class Versions:
    """Prepares graphs in one workspace. Nothing is scored, since the log needs only their ids."""

    def __init__(self, directory):
        self.directory = directory

    def prepare_version(self, *texts, extension="ttl"):
        paths = [self.directory / f"{index}.{extension}" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return aeke.prepare_graph(paths, self.directory / "workspace").manifest


@pytest.fixture
def versions(tmp_path):
    return Versions(tmp_path)


def append_verdict(manifest, head, **columns):
    row = {"head": head, "relation": "x:city", "tail": "x:paris", "verdict": "false"}
    row |= {"scope": "triple", "time": datetime.now(UTC), **columns}
    verdicts.append_entry(manifest, pa.Table.from_pylist([row], verdicts.LOG))


def list_nodes(manifest, owner):
    links = manifest.read("statements").to_pylist()
    return [link["tail"] for link in links if link["head"] == f"x:{owner}"]


def list_judged_heads(manifest):
    """Return the heads of the standing verdicts that name an entity of the version."""
    names = set(manifest.read("entities")["name"].to_pylist())
    return [
        head for head in verdicts.get_latest_verdicts(manifest)["head"].to_pylist() if head in names
    ]


def write_labelled(*owners):
    template = "<x:{0}> <x:address> _:b{1} .\n_:b{1} <x:city> <x:paris> .\n"
    return "".join(template.format(owner, index) for index, owner in enumerate(owners))


def write_anonymous(*owners):
    return "".join(f"<x:{owner}> <x:address> [ <x:city> <x:paris> ] .\n" for owner in owners)


def test_a_verdict_follows_a_renumbered_label_in_every_column(versions):
    first = versions.prepare_version(write_labelled("ann", "bob"), extension="nt")
    append_verdict(first, "_:b0", correct_head="_:b1")
    append_verdict(first, "_:b1", scope="pattern", pattern=json.dumps(["hub", None, "_:b1", None]))
    second = versions.prepare_version(write_labelled("aaron", "ann", "bob"), extension="nt")
    triple, pattern = verdicts.get_latest_verdicts(second).to_pylist()
    assert (triple["head"], triple["correct_head"]) == ("_:b1", "_:b2")
    assert json.loads(pattern["pattern"]) == ["hub", None, "_:b2", None]
    assert list_judged_heads(first) == ["_:b0", "_:b1"]


def test_a_verdict_overrules_only_the_one_on_the_same_node(versions):
    append_verdict(versions.prepare_version(write_labelled("ann", "bob")), "_:b0")
    second = versions.prepare_version(write_labelled("bob", "ann"))
    append_verdict(second, "_:b0", verdict="true")
    append_verdict(second, "_:b1", verdict="unsure")
    rows = verdicts.get_latest_verdicts(second).select(["head", "verdict"]).to_pylist()
    assert rows == [{"head": "_:b0", "verdict": "true"}, {"head": "_:b1", "verdict": "unsure"}]


def test_a_verdict_lapses_while_its_node_is_gone_or_changed(versions):
    first = versions.prepare_version(write_labelled("ann", "bob"))
    append_verdict(first, "_:b0")
    gone = versions.prepare_version(write_labelled("bob"))
    changed = versions.prepare_version(write_labelled("ann", "bob") + '_:b0 <x:floor> "2" .')
    assert list_judged_heads(gone) == list_judged_heads(changed) == []
    assert (verdicts.count_lapsed(first, gone), verdicts.count_lapsed(gone, changed)) == (1, 0)
    assert list_judged_heads(versions.prepare_version(write_labelled("bob", "ann"))) == ["_:b1"]


@pytest.mark.parametrize("write", [write_labelled, write_anonymous])
def test_a_verdict_follows_its_node_to_another_file(versions, write):
    first = versions.prepare_version(write("ann"), write("bob"))
    append_verdict(first, list_nodes(first, "ann")[0])
    second = versions.prepare_version(write("bob"), write("ann"))
    assert list_judged_heads(second) == list_nodes(second, "ann") != list_nodes(first, "ann")


@pytest.mark.parametrize("write", [write_labelled, write_anonymous])
def test_a_verdict_does_not_pass_to_a_twin_in_another_file(versions, write):
    first = versions.prepare_version(write("ann", "bob"), write("ann"))
    append_verdict(first, list_nodes(first, "ann")[0])
    assert list_judged_heads(versions.prepare_version(write("ann"))) == []


def test_labelled_twins_keep_their_own_verdicts_when_reordered(versions):
    lines = write_labelled("ann", "ann").splitlines(keepends=True)
    append_verdict(versions.prepare_version("".join(lines)), "_:b0")
    assert list_judged_heads(versions.prepare_version("".join(reversed(lines)))) == ["_:b0"]


def test_a_verdict_does_not_pass_to_the_reifier_of_another_triple(versions):
    template = "<x:{}> <x:p> <x:b> ~ _:r . _:r <x:city> <x:paris> ."
    append_verdict(versions.prepare_version(template.format("ann")), "_:r")
    assert list_judged_heads(versions.prepare_version(template.format("bob"))) == []


def test_an_id_in_a_table_is_text_even_if_it_looks_like_a_label(versions):
    append_verdict(versions.prepare_version("_:b0\tx:city\tx:paris\n", extension="tsv"), "_:b0")
    second = versions.prepare_version(
        "_:b0\tx:city\tx:paris\n_:b0\tx:kind\tx:flat\n", extension="tsv"
    )
    assert list_judged_heads(second) == ["_:b0"]


@pytest.mark.parametrize(
    "is_bound", [False, True], ids=["stored by 0.2.0", "on a version of 0.2.0"]
)
def test_a_verdict_on_an_id_that_kept_its_formula_guard_follows_the_id(
    versions, monkeypatch, is_bound
):
    text = "from,type,to\n'@Q30,x:city,x:paris\n"
    with monkeypatch.context() as patch:  # as 0.2.0 read it
        patch.setattr(delimited, "remove_formula_guards", lambda cells: cells)
        patch.setattr(delimited, "UNGUARDED", "unused")
        first = versions.prepare_version(text, extension="csv")
    append_verdict(first if is_bound else first.root, "'@Q30")
    assert list_judged_heads(first) == ["'@Q30"]
    second = versions.prepare_version(text + "a,r,b\n", extension="csv")
    assert list_judged_heads(second) == ["@Q30"]
    append_verdict(second, "'@Q30")  # another id, which this version lacks
    assert sorted(verdicts.get_latest_verdicts(second)["head"].to_pylist()) == ["'@Q30", "@Q30"]
