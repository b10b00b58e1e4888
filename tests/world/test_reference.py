"""An audit with a reference that has other ids and other relations."""

import numpy as np
import pytest

import aeke
from aeke.engines.duckdb import duckdb_engine
from aeke.errors import InputError
from aeke.evidence.reference.examples import Examples
from aeke.evidence.reference.files import read_reference
from aeke.evidence.reference.residual import fit_residual_model
from aeke.evidence.reference.stage import align_reference
from aeke.formats.config import ReadConfig
from aeke.formats.inputs import Inputs
from aeke.scoring.scorer import create_source_context
from aeke.store.location import Location
from tests.graphs import get_named_triples, write_tsv

STALE, CURRENT = ("person7", "works_for", "firm7"), ("person7", "works_for", "firm25")
OMITTED = {f"person{n}" for n in range(100, 110)}  # the reference lacks their employers


def build_reference(rows):
    """It has the inverse of works_for, and citizen_of only as lives_in followed by located_in."""
    reference = []
    for head, relation, tail in [*(row for row in rows if row != STALE), CURRENT]:
        if relation == "works_for":
            reference += [] if head in OMITTED else [(f"x:{tail}", "employs", f"x:{head}")]
        elif relation != "citizen_of":
            reference.append((f"x:{head}", f"ref_{relation}", f"x:{tail}"))
    return reference


def list_entities(rows):
    return sorted({entity for row in rows for entity in row[::2]})


@pytest.fixture(scope="module")
def checked(audited, tmp_path_factory):
    directory = tmp_path_factory.mktemp("reference")
    links = {entity: f"x:{entity}" for entity in list_entities(audited.rows)}
    links["person30"] = "x:stranger"
    stranger = [("x:stranger", "ref_lives_in", "x:city1"), ("x:firm1", "employs", "x:stranger")]
    unaligned = [("x:city1", f"other{n}", "x:city2") for n in range(9)]  # more than the graph has
    rows = build_reference(audited.rows) + stranger + unaligned
    reference = write_tsv(directory / "reference.tsv", rows)
    born = [(f"x:person{n}", "year", str(1900 + n % 90 + 30 * (n == 5))) for n in range(220)]
    result = aeke.audit(
        audited.rows,
        audited.copy_workspace(directory),
        reference=reference,
        reference_attributes=born,
        same_as=[pair[:: (-1) ** index] for index, pair in enumerate(links.items())],
    )
    reference.unlink()
    return result


def test_relations_align_directly_by_an_inverse_and_by_a_path(checked, cli, tmp_path):
    rows = {(r["id"], r["reference"], r["method"]) for r in checked.alignments().to_pylist()}
    assert rows >= {
        ("lives_in", "ref_lives_in", "direct"),
        ("works_for", "^employs", "inverse"),
        ("citizen_of", "ref_lives_in / ref_located_in", "path"),
        ("born", "year", "values"),
        ("city3", "x:city3", "given"),
    }
    assert (
        cli("export", checked.manifest.root, tmp_path / "a.tsv", "--what", "alignments").code == 0
    )
    assert "works_for\t^employs" in (tmp_path / "a.tsv").read_text()


def test_a_stale_fact_is_flagged_with_the_reference_as_reason_and_first_repair(audited, checked):
    assert aeke.open(audited.workspace).explain(*STALE).confidence > 0.9
    explanation = checked.explain(*STALE)
    assert explanation.confidence < 0.2
    assert explanation.flagged
    assert "The reference has (x:firm25, employs, x:person7) instead" in explanation.reasons[0]
    assert explanation.repairs[0].triple == CURRENT


def test_silence_flags_nothing_and_agreement_raises_confidence(checked):
    rows = checked.scores(relation="works_for").to_pylist()
    omitted = [row for row in rows if row["head"] in OMITTED]
    assert len(omitted) == 10
    assert all(not row["flagged"] and row["confidence"] > 0.8 for row in omitted)
    assert checked.explain("person3", "lives_in", "city3").terms["reference"] < -1


def test_an_addition_is_checked_against_the_reference(checked):
    [row] = checked.score([("person8", "works_for", "firm1")]).to_pylist()
    assert row["flagged"]
    assert "employs, x:person8) instead" in row["reason"]


def test_a_link_that_agrees_on_nothing_is_a_finding_and_no_evidence(checked, tmp_path):
    [finding] = [r for r in checked.patterns().to_pylist() if r["kind"] == "mismatched_link"]
    assert (finding["entity"], "x:stranger" in finding["reason"]) == ("person30", True)
    assert "contradictions" not in checked.explain("person30", "lives_in", "city12").terms
    checked.report(tmp_path / "page.html")
    assert "mismatched_link" in (tmp_path / "page.html").read_text()


def test_a_date_is_compared_with_a_year(checked):
    [finding] = [r for r in checked.values().to_pylist() if r["kind"] == "contradicts_reference"]
    assert (finding["entity"], finding["value"]) == ("person5", "1905-03-04")
    assert finding["reason"].startswith("The reference has year 1935.")


def test_a_refresh_reuses_the_reference_without_its_file_and_drop_removes_it(audited, checked):
    added = ("person8", "lives_in", "city2")
    refreshed = checked.refresh(add=[added])
    assert refreshed.manifest.keys["reference"] == checked.manifest.keys["reference"]
    assert "(x:person8, ref_lives_in, x:city8)" in " ".join(refreshed.explain(*added).reasons)
    assert STALE in get_named_triples(refreshed.scores(top=5))
    assert refreshed.values().equals(checked.values())
    dropped = aeke.audit(audited.rows, checked.manifest.root.url, drop="reference")
    assert "term_reference" not in dropped.scores(top=1).column_names


def test_a_refresh_takes_a_new_reference_and_is_unchanged_by_the_same_one(audited, tmp_path):
    workspace = audited.copy_workspace(tmp_path)
    outdated = aeke.open(workspace).refresh(reference=audited.rows)
    assert outdated.explain(*STALE).terms["reference"] < 0
    options = {"reference": [CURRENT if row == STALE else row for row in audited.rows]}
    updated = outdated.refresh(**options)
    assert updated.explain(*STALE).flagged
    assert updated.refresh(**options).manifest.version == updated.manifest.version == 3


@pytest.mark.parametrize("is_counted", [False, True])
def test_the_residual_is_the_likelihood_ratio_that_the_logit_lacks(audited, is_counted):
    """A feature is N(0, 1) for true triples and N(2, 1) for errors, so its log ratio is 2x - 2."""
    rng, labels = np.random.default_rng(0), np.arange(20_000) % 2 * 1.0
    feature = rng.normal(2 * np.maximum(labels, rng.random(len(labels)) < 0.1))
    logits = np.log(0.1 / 0.9) + is_counted * (2 * feature - 2)
    relations, inputs = np.zeros(len(labels), np.int64), feature[:, None].astype(np.float32)
    examples = Examples(None, None, labels, np.ones(len(labels)), logits, 0.0, np.log(10))
    shape = create_source_context(aeke.open(audited.workspace).manifest).network.spec.shape
    model = fit_residual_model(shape, examples, inputs, relations, seed=0)
    residuals = model.compute_residuals(np.float32([[0], [1], [2]]), relations[:3])
    assert residuals == pytest.approx([0, 0, 0] if is_counted else [-2, 0, 2], abs=0.4)


def run_alignment(audited, directory, reference, names=(), same_as=()):
    """Run the two stages alone, and return the rows of the alignments."""
    manifest, directory = aeke.open(audited.workspace).manifest, Location.of(directory)
    with duckdb_engine(manifest.root) as sql:
        inputs = Inputs([reference], names=[names] if names else [])
        tables = read_reference(sql, inputs, same_as, ReadConfig(), directory / "read")
    with duckdb_engine(manifest.root) as sql:
        tables = align_reference(
            sql, manifest.with_running_stage("reference", directory, tables), directory
        )
    return tables["alignments"][0].read_parquet().to_pylist()


def get_links(rows):
    return {r["id"]: (r["reference"], r["method"]) for r in rows if r["kind"] == "entity"}


def test_entities_link_by_id_by_same_as_and_by_names_that_neighbours_confirm(audited, tmp_path):
    reference = [
        ("city1", "in", "Q1"),
        ("Q2", "home", "city1"),
        ("Q3", "home", "Q9"),  # named like person2, without any of its neighbours
        ("Q4", "home", "city1"),  # these two have one name and the same neighbour
        ("Q5", "home", "city1"),
        ("Q1", "owl:sameAs", "country1"),
    ]
    names = [("Q2", "Person1 (actor)"), ("Q3", "person2"), ("Q4", "person19"), ("Q5", "person19")]
    assert get_links(run_alignment(audited, tmp_path, reference, names)) == {
        "city1": ("city1", "id"),
        "country1": ("Q1", "sameAs"),
        "person1": ("Q2", "shared name"),
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("links.csv", "ours,theirs\r\ncity1,Q1\r\nQ2,city2\r\n"),
        ("links.tsv", "city1\towl:sameAs\tQ1\nQ2\towl:sameAs\tcity2\n"),
        ("links.txt", "city1 Q1\nQ2 city2\n"),
    ],
)
def test_a_file_of_links_has_pairs_or_triples_in_either_order(audited, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    rows = run_alignment(audited, tmp_path, [("Q1", "near", "Q2")], same_as=[str(tmp_path / name)])
    assert get_links(rows) == {"city1": ("Q1", "given"), "city2": ("Q2", "given")}


def test_a_file_of_other_triples_is_no_file_of_links(audited, tmp_path):
    links = write_tsv(tmp_path / "links.tsv", [("city1", "near", "Q1")])
    with pytest.raises(InputError, match=r"links.tsv.*--same-as takes two columns"):
        run_alignment(audited, tmp_path, [("Q1", "near", "Q2")], same_as=[links])


def test_shuffled_links_align_no_relation(audited, tmp_path):
    entities = list_entities(audited.rows)
    pairs = [(e, f"x:{entities[37 * n % len(entities)]}") for n, e in enumerate(entities)]
    rows = run_alignment(audited, tmp_path, build_reference(audited.rows), same_as=[pairs])
    assert {row["kind"] for row in rows} == {"entity"}


def test_bad_options_are_refused_before_a_workspace_exists(audited, tmp_path, cli):
    with pytest.raises(InputError, match="go with `reference`"):
        aeke.audit(audited.rows, tmp_path / "out", same_as=[("a", "b")])
    graph = write_tsv(tmp_path / "graph.tsv", audited.rows)
    ended = cli("audit", graph, "--out", tmp_path / "out", "--reference", tmp_path / "absent.tsv")
    assert (ended.code, "absent.tsv" in ended.err, (tmp_path / "out").exists()) == (2, True, False)
    with pytest.raises(InputError, match="audited with `reference`"):
        aeke.open(audited.workspace).alignments()
