"""IterefinE's experiments: a quarter of a graph's triples are replaced by errors, of which half are
type-compatible (`slot`) and half are not (`uniform`). No method is given labels.

Each graph is audited once, with its types and its ontology. A finished run is not repeated.
"""

import csv
import json
import shutil
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from aeke.formats.extensions import RULES
from benchmarks.harness import Cases, build_case_parser, run_aeke

NOISE = "uniform+slot --replace --rate 0.25"
GRAPHS = ("fb15k-237", "yago3-37k", "wn18rr")
METHODS = ("complex", "psl", "alpha-complex", "typee-complex", "implicit-complex")
CONVE_METHODS = ("conve", "conve+complex", "alpha-conve", "typee-conve")
CONVE_GRAPH, CONVE_SETTINGS = "wn18rr", {"rounds": 1, "epochs": 5, "dim": 32, "folds": 2}
FAMILIES = {
    "domain and range": ("domain", "range"),
    "subclass": ("subclass",),
    "exclusive types": ("exclusive_types",),
    "subproperty and inverse": ("subproperty", "inverse"),
    "exclusive relations": ("exclusive_relations",),
    "same entity": ("same_entity",),
    "functional and antisymmetric": ("functional", "antisymmetric"),
}
Run = tuple[str, str, dict[str, Any]]  # a graph, a name for the row, and settings


def list_runs(part: str, graphs: list[str]) -> Iterator[Run]:
    alone = {"detector": False}
    for graph in graphs:
        if part == "default":
            yield graph, "default", {}
        if part == "methods":
            for method in METHODS:
                yield graph, method, alone | {"method": method}
        if part == "conve" and graph == CONVE_GRAPH:
            for method in CONVE_METHODS:
                yield graph, method, alone | CONVE_SETTINGS | {"method": method}
    if part == "ablation":
        for name, kinds in FAMILIES.items():
            rest = [kind for kind in RULES if kind not in kinds]
            yield graphs[0], f"psl without {name}", alone | {"method": "psl", "rules": rest}


def audit_graph(cases: Cases, graph: str) -> Path:
    case, data = cases.create_case(graph, NOISE), cases.data / graph
    if not (case / "audit.json").exists():
        side = ["--types", data / "types.tsv.gz"]
        side += [
            part
            for kind in RULES
            for file in data.glob(f"{kind}.tsv*")
            for part in ("--ontology", file)
        ]
        (case / "audit.toml").write_text("repairs = false\n")
        settings = "--epochs", 0, "--config", case / "audit.toml"
        cost = run_aeke("audit", case / "triples.tsv", *side, *settings, "--out", case / "audit")[1]
        (case / "audit.json").write_text(
            json.dumps(grade_workspace(cases, case, case / "audit") | asdict(cost))
        )
    return case


def grade_workspace(cases: Cases, case: Path, workspace: Path) -> dict[str, Any]:
    """The grader's measures, the slides' three F1s, and the recall of each sort of error."""
    results = cases.grade_workspace(case, workspace)
    with (workspace / "scores.tsv").open(encoding="utf-8", newline="") as lines:
        rows = csv.DictReader(lines, delimiter="\t")
        flags = {(r["head"], r["relation"], r["tail"]): r["flagged"] == "true" for r in rows}
    errors, sources = (read_triple_set(case / f"{name}.tsv") for name in ("errors", "sources"))
    true = (flags.keys() - {*errors}) | {*sources}
    fillers = {(side, triple[1], triple[side]) for triple in true for side in (0, 2)}
    caught: dict[bool, list[bool]] = {True: [], False: []}
    for error in errors:
        caught[all((side, error[1], error[side]) in fillers for side in (0, 2))].append(
            flags[error]
        )
    kept = len(flags) - sum(flags.values())
    kept_true = kept - sum(not flags[error] for error in errors)
    true_f1, share = 2 * kept_true / (kept + len(flags) - len(errors)), len(errors) / len(flags)
    more = {
        "true_f1": true_f1,
        "weighted_f1": (1 - share) * true_f1 + share * results["flagged_f1"],
    }
    for name, fits in (("compatible", True), ("incompatible", False)):
        more[f"{name}_recall"] = sum(caught[fits]) / len(caught[fits])
    chosen = {name: results[name] for name in ("flagged_f1", "best_f1", "auc")}
    return chosen | {name: round(value, 4) for name, value in more.items()}


def read_triple_set(file: Path) -> list[tuple[str, ...]]:
    return [tuple(line.split("\t")) for line in file.read_text(encoding="utf-8").splitlines()]


def refine_case(cases: Cases, case: Path, name: str, settings: dict[str, Any]) -> dict[str, Any]:
    workspace = case / name.replace(" ", "_")
    result, config = (workspace.with_name(workspace.name + end) for end in (".json", ".toml"))
    if not result.exists():
        if not workspace.exists():
            shutil.copytree(case / "audit", workspace)
        config.write_text(
            "[refine]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items())
        )
        info, cost = run_aeke("refine", workspace, "--config", config)
        results = (
            grade_workspace(cases, case, workspace)
            | asdict(cost)
            | {"anomaly_rate": info["anomaly_rate"]}
        )
        result.write_text(
            json.dumps(results | by_round(case, workspace, info["refinement"]["rounds"]))
        )
    return json.loads(result.read_text())


def by_round(case: Path, workspace: Path, rounds: list[dict[str, Any]]) -> dict[str, Any]:
    """Each round's own F1, from its stored odds; and how many inferences are lost truths."""
    import numpy as np
    import safetensors.numpy

    from aeke import open as open_workspace
    from aeke.evidence.wording import Names
    from aeke.graph.stored import StoredGraph

    result, errors = open_workspace(workspace), {*read_triple_set(case / "errors.tsv")}
    graph, directory = StoredGraph(result.manifest), result.manifest.stages["refine"].key
    named = zip(
        *(ids.to_pylist() for ids in Names(graph).decode_columns(graph.incidence.triples)),
        strict=True,
    )
    wrong = np.array([triple in errors for triple in named])
    for number, facts in enumerate(rounds):
        stored = safetensors.numpy.load_file(
            workspace / f"work/{directory}/rounds/{number}.safetensors"
        )
        flags = stored["odds"] >= stored["cut"]
        facts["flagged_f1"] = round(2 * (flags & wrong).sum() / (flags.sum() + wrong.sum()), 4)
    lost, inferred = {*read_triple_set(case / "sources.tsv")}, {}
    for row in result.inferred().to_pylist():
        counts = inferred.setdefault(row["rule"].partition("(")[0], {"inferred": 0, "lost": 0})
        counts["inferred"] += 1
        counts["lost"] += (row["head"], row["relation"], row["tail"]) in lost
    return {"rounds": rounds, "inferred": inferred, "retypings": len(result.retypings())}


def main() -> None:
    parser = build_case_parser(__doc__)
    parts = ("default", "methods", "conve", "ablation")
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--graphs", nargs="+", default=GRAPHS, help="the ablation takes the first")
    arguments = parser.parse_args()
    cases = Cases.from_arguments(arguments)
    for part in arguments.parts:
        for graph, name, settings in list_runs(part, arguments.graphs):
            case = audit_graph(cases, graph)
            if part == "default":
                print(graph, "audit", (case / "audit.json").read_text())
            print(graph, name, json.dumps(refine_case(cases, case, name, settings)))
            sys.stdout.flush()


if __name__ == "__main__":
    main()
