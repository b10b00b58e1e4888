"""The figures of docs/reference.md and docs/judge.md.

reference  db15k and yago15k with `slot` errors, checked against FB15K-237
simulated  codex-s with its false triples, and a simulated judge
interval   the coverage and the width of the accuracy's interval
model      a real model at --endpoint, on the first triples of the queues of codex-s and kgeval-nell
"""

import argparse
import random
import shutil
from pathlib import Path
from typing import Any

import numpy as np

import aeke
from aeke.evidence.judge.answers import CORRUPTED, TOP, TRUSTED, read_answers
from aeke.feedback.accuracy_interval import Predictions, estimate_error_rate, select_reviewed_prefix
from aeke.feedback.accuracy_sample import draw_stratified_sample
from benchmarks import harness
from benchmarks.grader import datasets
from benchmarks.grader.datasets import Triple
from benchmarks.grader.metrics import compute_auc, compute_ranking_metrics
from benchmarks.simulated_judge import create_responder, serve_judge

PARTS = ("head", "relation", "tail")
ACCURACIES = (0.7, 0.8, 0.9, 0.95, 0.968, 0.98, 0.99)
SAMPLE_COUNT, VERDICT_COUNT = 2000, 300


def audit_graph(
    cases: harness.Cases, graph: str, triples: Path, copy: str = "", **options: Any
) -> aeke.Audit:
    """Audit `graph` once. A `copy` of that workspace reuses its network for other `options`."""
    directory, workspace = cases.data / graph, cases.work / graph
    side_files = datasets.get_side_file_options(directory)
    inputs = {str(o)[2:]: [f] for o, f in zip(side_files[::2], side_files[1::2], strict=True)}
    if relation_names := [*directory.glob("relation_names.tsv.gz")]:
        inputs["names"] += relation_names
    if graph == "kgeval-nell":  # its ids, as concept:athlete:pat_neshek, would double a prompt
        ids = sorted({part for triple in datasets.read_triples(triples) for part in triple})
        inputs["names"] = [(name, name.rpartition(":")[2].replace("_", " ")) for name in ids]
    inputs |= {"epochs": 0, "config": {"repairs": False}}
    if not workspace.exists():
        aeke.audit(triples, workspace, **inputs)
    if copy:
        shutil.rmtree(target := cases.work / f"{graph}-{copy}", ignore_errors=True)
        workspace = shutil.copytree(workspace, target)
    return aeke.audit(triples, workspace, **inputs, **options) if options else aeke.open(workspace)


def read_queue(result: aeke.Audit) -> tuple[list[Triple], np.ndarray]:
    queue = result.queue()
    triples = zip(*(queue[part].to_pylist() for part in PARTS), strict=True)
    return [*triples], queue["confidence"].to_numpy()


def print_metrics(name: str, result: aeke.Audit, errors: set[Triple], linked: Any = None) -> None:
    triples, confidence = read_queue(result)
    is_error = np.array([triple in errors for triple in triples])
    masks = {"all": np.ones(len(triples), bool)}
    if linked:
        masks["covered"] = np.array([h in linked and t in linked for h, _, t in triples])
    for scope, mask in masks.items():
        metrics = compute_ranking_metrics(confidence[mask], is_error[mask])
        print(
            f"{name}, {scope}: P@5% {metrics['p@5%']:.3f}, AUC {metrics['auc']:.3f}, false among "
            f"the queue's first 200: {is_error[mask][:200].mean():.3f}",
            flush=True,
        )


def measure_reference(cases: harness.Cases, arguments: argparse.Namespace) -> None:
    directory = cases.data / "fb15k-237"
    reference = {
        "reference": datasets.find_triple_files(directory),
        "reference_names": directory / "names.tsv.gz",
        "reference_attributes": directory / "literals.tsv.gz",
    }
    for graph, variants in (("db15k", ("given", "names", "shuffled")), ("yago15k", ("given",))):
        case = cases.create_case(graph, "slot")
        errors, triples = set(datasets.read_triples(case / "errors.tsv")), case / "triples.tsv"
        pairs = [*datasets.read_rows(cases.data / f"links/fb15k-237_{graph}.tsv.gz")]
        others, own = map(list, zip(*pairs, strict=True))
        print_metrics(graph, audit_graph(cases, graph, triples), errors, {*own})
        random.Random(cases.seed).shuffle(others)
        links = {"given": pairs, "names": None, "shuffled": [*zip(others, own, strict=True)]}
        for name in variants:
            result = audit_graph(cases, graph, triples, name, same_as=links[name], **reference)
            print_metrics(f"{graph} with {name} links", result, errors, {*own})


def measure_simulated(cases: harness.Cases, arguments: argparse.Namespace) -> None:
    case, directory = cases.create_case("codex-s", "labelled"), cases.data / "codex-s"
    errors, triples = set(datasets.read_triples(case / "errors.tsv")), case / "triples.tsv"
    files = (directory / f"{stem}.tsv.gz" for stem in ("names", "relation_names"))
    names = {row[0]: row[1] for file in files for row in datasets.read_rows(file)}
    rows = datasets.read_triples(triples)
    true_facts = {tuple(names.get(part, part) for part in t) for t in rows if t not in errors}
    print_metrics("codex-s", audit_graph(cases, "codex-s", triples), errors)
    for accuracy in (0.9, 0.5):
        result = audit_graph(cases, "codex-s", triples, "simulated")
        with serve_judge(create_responder(true_facts, accuracy)) as endpoint:
            print(result.judge(endpoint, "simulated", top=len(rows) // 10, neighbours=0))
        print_metrics(
            f"simulated judge, {accuracy:.0%}", aeke.open(str(result.manifest.root)), errors
        )


def simulate_intervals(
    probabilities: np.ndarray, is_false: np.ndarray, accuracy: float | None, seed: int
) -> str:
    """Each sample has new answers of a judge of that `accuracy`, on at most 3,000 triples."""
    rng, size, bounds = np.random.default_rng(seed), len(is_false), []
    for _ in range(SAMPLE_COUNT):
        rows, stratum, inclusion = draw_stratified_sample(probabilities, VERDICT_COUNT, rng)
        sample = select_reviewed_prefix(stratum, inclusion, rows >= 0, is_false[rows] * 1.0)
        predictions = None
        if accuracy:
            answers = (is_false == (rng.random(size) < accuracy)) * 1.0
            predictions = Predictions(answers[rows], rng.choice(answers, min(size, 3000), False))
        bounds.append(estimate_error_rate([sample], predictions)[1:])
    (low, high), rate = np.transpose(bounds), is_false.mean()
    return f"covers {np.mean((low <= rate) & (rate <= high)):.1%}, width {np.mean(high - low):.4f}"


def measure_interval(cases: harness.Cases, arguments: argparse.Namespace) -> None:
    rng = np.random.default_rng(cases.seed)
    for accuracy in ACCURACIES:
        # The detector's logits are 2 standard deviations higher for half of the errors.
        is_false = np.arange(5000) < round(5000 * (1 - accuracy))
        logits = 1.5 * (rng.normal(size=5000) + 2 * is_false * (rng.random(5000) < 0.5)) - 4
        results = (
            f"{judge}: {simulate_intervals(1 / (1 + np.exp(-logits)), is_false, judge, cases.seed)}"
            for judge in (None, 0.9, 0.5)
        )
        print(f"accuracy {accuracy:.1%}", *results, sep=" | ", flush=True)
    directory = cases.data / "kgeval-nell"
    labels = datasets.read_labels(directory / "labels.tsv.gz")
    triples, confidence = read_queue(
        audit_graph(cases, "kgeval-nell", directory / "triples.tsv.gz")
    )
    is_false = np.array([not labels[triple] for triple in triples])
    for judge in (None, 0.95, 0.5):
        print(
            f"kgeval-nell, {judge}:",
            simulate_intervals(1 - confidence, is_false, judge, cases.seed),
        )


def measure_model(cases: harness.Cases, arguments: argparse.Namespace) -> None:
    codex, nell = cases.create_case("codex-s", "labelled"), cases.data / "kgeval-nell"
    labels = datasets.read_labels(nell / "labels.tsv.gz")
    graphs = {
        "codex-s": (codex / "triples.tsv", set(datasets.read_triples(codex / "errors.tsv"))),
        "kgeval-nell": (
            nell / "triples.tsv.gz",
            {t for t, is_true in labels.items() if not is_true},
        ),
    }
    for graph, (file, errors) in graphs.items():
        before = audit_graph(cases, graph, file, "model")
        options = {"top": arguments.top, "neighbours": 0, "concurrency": 20, "timeout": 3000}
        print(before.judge(arguments.endpoint, arguments.model, **options))
        after = aeke.open(str(before.manifest.root))
        print_metrics(graph, before, errors)
        print_metrics(f"{graph} with {arguments.model}", after, errors)
        answers = read_answers(after.manifest.root).drop_null().to_pylist()
        for purposes in ((TOP,), (TRUSTED, CORRUPTED)):
            rows = [answer for answer in answers if answer["purpose"] in purposes]
            is_error = np.array(
                [a["purpose"] == CORRUPTED or tuple(map(a.get, PARTS)) in errors for a in rows]
            )
            auc = compute_auc(1 - np.array([answer["score"] for answer in rows]), is_error)
            print(f"Alone, on {purposes}: AUC {auc:.3f}, {is_error.sum()} false of {len(rows)}")


if __name__ == "__main__":
    measures = (measure_reference, measure_simulated, measure_interval, measure_model)
    parts = {function.__name__.removeprefix("measure_"): function for function in measures}
    parser = harness.build_case_parser(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--endpoint", help="for `model`: an OpenAI-compatible server")
    parser.add_argument("--model", help="for `model`: its name there")
    parser.add_argument("--top", type=int, default=160, help="for `model`: triples to ask about")
    parsed = parser.parse_args()
    parts[parsed.part](harness.Cases.from_arguments(parsed), parsed)
