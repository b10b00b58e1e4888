"""Create `release-VERSION.tar.xz`: workspaces that the installed release stored.

Run it once for a release, with that release's interpreter. An existing archive is never replaced.

    python tests/store/formats/create_release_archive.py

The archive holds `NAME/workspace/`, and in `NAME/expected/` what the release read from it. The
workspaces start as copies of one audit, so one archive stores its fitted networks only once. The
input files are in a temporary directory, which no longer exists when the tests open the archive.
"""

import contextlib
import json
import runpy
import shutil
import tarfile
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

import aeke
from aeke.store.location import Location
from aeke.store.verdicts import read_history

# Loaded by path: with the repository on sys.path, `aeke` would not be the installed release.
GRAPHS = runpy.run_path(str(Path(__file__).parents[2] / "graphs.py"))
PERSON_COUNT, CITY_COUNT = 240, 20
WRONG_TRIPLE = ("person0", "citizen_of", "city3")
CONFIG = {
    "model": {"dim": 8, "width": 4},
    "fusion": {"networks": 1},
    "links": {"dim": 8},
    "refine": {"folds": 2, "dim": 8, "epochs": 2, "rounds": 1},
}
ONTOLOGY = [
    ("domain", "lives_in", "Person"),
    ("domain", "citizen_of", "Person"),
    ("domain", "works_for", "Person"),
    ("range", "lives_in", "City"),
    ("exclusive_types", "Person", "City"),
    ("inverse", "works_for", "employs"),
]
AUDIT_TABLES = ("scores", "patterns", "missing", "values", "repairs")
EMBEDDING_TABLES = ("embeddings", "relation-embeddings")
REFINEMENT_TABLES = ("inferred", "retypings", "ontology")


def build_triples():
    """Return a graph with single errors, a placeholder entity and missing reciprocal triples."""
    triples = GRAPHS["generate_world"](PERSON_COUNT)
    one_directional = [row for row in triples if row[1] == "knows" and row[0] < row[2]][::25]
    errors = [
        WRONG_TRIPLE,
        *((f"person{p}", "lives_in", f"city{(p + 5) % CITY_COUNT}") for p in range(10, 22)),
        *((f"firm{f}", "based_in", f"firm{f}") for f in range(6)),
        *((f"firm{f}", "based_in", "unknown") for f in range(20, 32)),
        *((f"person{p}", "works_for", "unknown") for p in range(100, 112)),
        *((f"city{c}", "located_in", "unknown") for c in range(12)),
    ]
    return sorted({*triples, *errors} - {*one_directional})


def run_audit(workspace):
    """person0 has a wrong type and a wrong height, and person1 has no type."""
    heights = [(f"person{p}", "height", str(150 + p % 47)) for p in range(1, PERSON_COUNT)]
    types = [(f"person{p}", "Person") for p in range(2, PERSON_COUNT)]
    aeke.audit(
        GRAPHS["write_tsv"](Path("graph.tsv"), build_triples()),
        workspace,
        attributes=[*heights, ("person0", "height", "17800")],
        types=[*types, ("person0", "City"), *((f"city{c}", "City") for c in range(CITY_COUNT))],
        names=[("city3", "Zürich"), ("person0", "Ada")],
        ontology=ONTOLOGY,
        epochs=1,
        config=CONFIG,
    )


def refresh_workspace(result):
    """Version 2 is from a snapshot that lacks person7. Version 3 is from `add` and `remove`."""
    snapshot = [row for row in build_triples() if "person7" not in row]
    snapshot += [("007", "lives_in", "city1"), ("007", "citizen_of", "country1")]
    result = result.refresh(GRAPHS["write_tsv"](Path("snapshot.tsv"), snapshot))
    result.refresh(add=[("007", "works_for", "city2")], remove=[("person10", "lives_in", "city15")])


def review_workspace(result):
    """Add verdicts of every value and scope and an accuracy sample, and then refresh."""
    scores = result.scores()
    pattern_member = GRAPHS["get_named_triples"](scores.filter(scores["pattern"].is_valid()))[0]
    verdicts = [
        (WRONG_TRIPLE, {"verdict": "false", "correct_tail": "country0"}),
        (("person10", "lives_in", "city15"), {"verdict": "false"}),
        (("person11", "lives_in", "city16"), {"verdict": "outdated"}),
        (("person12", "lives_in", "city17"), {"verdict": "unsure"}),
        (("person13", "lives_in", "city18"), {"verdict": "false"}),
        (("person30", "lives_in", "city10"), {"verdict": "true"}),
        (("person30", "lives_in", "firm2"), {"verdict": "false"}),  # not in the graph
        (pattern_member, {"verdict": "false", "scope": "pattern"}),
        (("city0", "located_in", "country0"), {"verdict": "true", "scope": "relation"}),
    ]
    defaults = {"correct_tail": "", "scope": "", "reviewer": "script", "time": "2026-01-01T00:00Z"}
    columns = ("head", "relation", "tail")
    result.review([dict(zip(columns, row, strict=True)) | defaults | v for row, v in verdicts])

    true_triples = set(GRAPHS["generate_world"](PERSON_COUNT))
    sample = GRAPHS["get_named_triples"](result.sample(60, purpose="accuracy"))
    labels = {row: row in true_triples for row in sample}
    labels["person13", "lives_in", "city18"] = True  # overrules the first review
    result.review([(*row, str(label).lower()) for row, label in labels.items()])
    result.refresh(remove=[("person10", "lives_in", "city15")])


WORKSPACE_UPDATES = {
    "refreshed": refresh_workspace,
    "refined": lambda result: result.refine(),
    "reviewed": review_workspace,
    "link-trained": lambda result: result.train(model="complex", epochs=3),
}


def export_expected_results(workspace, output_directory):
    """Write each version's tables as they are before verdicts, and the verdicts separately."""
    unreviewed = Path("unreviewed", workspace)
    shutil.copytree(workspace, unreviewed, ignore=shutil.ignore_patterns("verdicts"))
    versions = aeke.open(workspace).versions()
    for version in (entry["version"] for entry in versions):
        result = aeke.open(unreviewed, version)
        is_refined = bool(result.info().get("refinement"))
        for table in AUDIT_TABLES + EMBEDDING_TABLES + REFINEMENT_TABLES * is_refined:
            result.export(output_directory / str(version) / f"{table}.parquet", table)
        if (workspace / "verdicts").exists():
            scores = aeke.open(workspace, version).scores()
            judged = scores.select(["head", "relation", "tail", "judged"])
            pq.write_table(judged, output_directory / f"judged-{version}.parquet")
    if (workspace / "verdicts").exists():
        pq.write_table(read_history(Location.of(workspace)), output_directory / "verdicts.parquet")
        accuracy = aeke.open(workspace, 1).info()["accuracy"]
        (output_directory / "accuracy.json").write_text(json.dumps(accuracy))


def main():
    archive_path = Path(__file__).resolve().with_name(f"release-{aeke.__version__}.tar.xz")
    if archive_path.exists():
        raise SystemExit(f"{archive_path} exists. A release's archive is never replaced.")
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        run_audit("audited")
        for name, update_workspace in WORKSPACE_UPDATES.items():
            workspace = shutil.copytree("audited", Path(name, "workspace"))
            update_workspace(aeke.open(workspace))
            export_expected_results(workspace, Path(name, "expected"))
            for transient_directory in ("cache", "locks"):  # a lock names its host
                shutil.rmtree(workspace / transient_directory)
        with tarfile.open(archive_path, "x:xz") as archive:
            for name in WORKSPACE_UPDATES:
                archive.add(name)


if __name__ == "__main__":
    main()
