"""The solver against cvxpy and against PSL itself, and its cost on the whole of NELL-995.

The peers run in another environment, whose Python is `--peers`: pip install cvxpy pslpython.
"""

import argparse
import json
import resource
import subprocess
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np

import aeke
from aeke.formats.extensions import RULES
from aeke.graph.stored import StoredGraph
from aeke.ontology.binding import bind_rules, read_stored_rules
from aeke.ontology.rule_miner import mine_rules
from aeke.ontology.rules import Ontology, Rules
from aeke.ontology.statistics import RuleStatistics
from aeke.refinement.candidates import Candidates
from aeke.refinement.config import RefineConfig, Weights
from aeke.refinement.grounding import ground_ontology
from aeke.refinement.psl import PslModel
from aeke.refinement.solver import Observations, solve_map
from benchmarks.harness import run_aeke
from benchmarks.refine_programmes import generate_programme

OUTSIDE = Path(__file__).with_name("refine_outside.py")
AUTHORS = Weights(statement=1, false_prior=2, true_prior=1)


def run_peer_solver(arguments: argparse.Namespace, solver: str, problem: object) -> list:
    given, answer = arguments.work / f"{solver}.json", arguments.work / f"{solver}-answer.json"
    given.write_text(json.dumps(problem))
    subprocess.run([arguments.peers, OUTSIDE, solver, given, answer], check=True)
    return json.loads(answer.read_text())


def compare_cvxpy(arguments: argparse.Namespace) -> dict:
    programmes = [generate_programme(seed) for seed in range(100, 200)]
    plain = [
        [[a.tolist() for a in (terms.toarray(), *hinges)], [a.tolist() for a in claims], *priors]
        for (terms, *hinges), claims, *priors in programmes
    ]
    gaps = [
        (
            one.compute_objective(truth := solve_map(one)) / value - 1,
            np.abs(truth - peer_result).max(),
        )
        for one, (value, peer_result) in zip(
            programmes, run_peer_solver(arguments, "cvxpy", plain), strict=True
        )
    ]
    return dict(zip(("objective_gap", "truth_gap"), np.abs(gaps).max(axis=0), strict=True))


def load_nell(arguments: argparse.Namespace) -> tuple[Candidates, Ontology]:
    directory = arguments.data / "nell-995"
    side = {"types": directory / "types.tsv.gz", "ontology": arguments.data / "nell-ontology"}
    parts = [directory / f"{part}.tsv.gz" for part in ("train", "valid", "test")]
    graph = StoredGraph(aeke.prepare_graph(parts, arguments.work / "nell", **side).manifest)
    candidates = Candidates(graph, RefineConfig())
    given = bind_rules(read_stored_rules(graph.manifest), graph)
    counted = graph.incidence.triples, np.ones(graph.size), candidates.entity_types, graph.entities
    return candidates, mine_rules(
        RuleStatistics(*counted, given.ontology), np.arange(graph.entities), RULES
    )


def compare_psl(arguments: argparse.Namespace) -> dict:
    """On all that is stated of some entities, with random confidences and a few same entities."""
    (candidates, ontology), rng = load_nell(arguments), np.random.default_rng(7)
    triples, types = np.split(candidates.atoms, [candidates.graph.size])
    small = np.flatnonzero(np.bincount(triples[:, 0]) < 20)
    triples = triples[np.isin(triples[:, 0], rng.choice(small, arguments.entities))]
    atoms = np.vstack([triples, types[np.isin(types[:, 0], triples[:, ::2])]])
    same = Rules.build(
        "same_entity", *rng.choice(np.unique(triples[:, 0]), (2, 5), replace=False), 0.8
    )
    ontology, confidence = ontology.with_rules(same), rng.uniform(0.5, 1, len(atoms)).round(3)
    began = time.process_time()
    grounding, results = ground_ontology(ontology, atoms), {}
    grounded, spent = time.process_time() - began, 0.0
    for name, weights in (("authors", AUTHORS), ("defaults", Weights())):
        claims = Observations.build(np.arange(len(atoms)), confidence, weights.statement)
        began = time.process_time()
        aeke_result = PslModel(ontology, grounding, weights).infer_truth(claims)
        spent += grounded + time.process_time() - began
        rules = {
            kind: np.column_stack([*pairs[1:], ontology.rules.confidence[pairs.rule]]).tolist()
            for kind in RULES
            for pairs in [ontology.get_pairs(kind)]
        }
        problem = {"atoms": grounding.atoms.tolist(), "rules": rules, "weights": asdict(weights)}
        problem["candidates"] = np.column_stack([atoms, confidence]).tolist()
        results[name] = float(
            np.abs(aeke_result - run_peer_solver(arguments, "psl", problem)).max()
        )
    own, peer = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return {"triples": len(triples), "atoms": len(grounding.atoms), "truth_gaps": results} | {
        "ours": {"cpu_seconds": spent, "peak_gib": own.ru_maxrss / 2**20},
        "psl": {"cpu_seconds": peer.ru_utime + peer.ru_stime, "peak_gib": peer.ru_maxrss / 2**20},
    }


def measure_solver(arguments: argparse.Namespace) -> dict:
    (candidates, ontology), began = load_nell(arguments), (time.monotonic(), time.process_time())
    grounding = ground_ontology(ontology, candidates.atoms)
    weight = np.where(candidates.atoms[:, 1] < 0, Weights.type, 1) * Weights.statement
    PslModel(ontology, grounding, Weights()).infer_truth(
        Observations.build(np.arange(len(weight)), 1.0, weight)
    )
    return {
        "atoms": len(grounding.atoms),
        "ground_rules": grounding.ground_rule_count,
        "seconds": round(time.monotonic() - began[0], 1),
        "cpu_seconds": round(time.process_time() - began[1], 1),
        "peak_gib": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2),
    }


def measure_command(arguments: argparse.Namespace) -> dict:
    load_nell(arguments)
    info, cost = run_aeke("refine", arguments.work / "nell", "--method", "psl", "--no-detector")
    return asdict(cost) | {"flagged": info["flagged"]}


def main() -> None:
    parts = {
        "whole": measure_solver,
        "command": measure_command,
        "convex": compare_cvxpy,
        "psl": compare_psl,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--data", type=Path, required=True, help="has nell-995 and nell-ontology")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--entities", type=int, default=250, help="heads, in the sample for psl")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts:
        print(part, json.dumps(parts[part](arguments)), flush=True)


if __name__ == "__main__":
    main()
