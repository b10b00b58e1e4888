"""One method on one case: a cell of the paper's tables."""

import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa

import aeke
from aeke.formats.reading import read_triples
from aeke.formats.writing import write_table
from aeke.graph.dictionaries import encode_triples
from aeke.graph.stored import StoredGraph
from aeke.metrics.ranks import compute_rank_metrics
from aeke.models.config import ModelConfig
from aeke.models.embedding import Embedding
from aeke.store.location import Location
from aeke.store.schemas import TRIPLE_COLUMNS
from aeke.training.links.config import MODELS, LinkConfig
from aeke.training.links.job import create_link_trainer
from benchmarks import harness
from benchmarks.ckrl import train_ckrl
from benchmarks.grader.metrics import grade_case, read_scores
from benchmarks.paper import VARIANTS

# An embedding learns the errors too, so one that is to detect them gets as few epochs as AEKE.
DETECTOR = {"dim": 100, "epochs": 3, "held_out": 0, "weights": False, "relation_weight": 0.0}
CKRL_EPOCHS = {"detection": 20, "completion": 200}
ATTRIBUTES = "-attributes"


def measure_detection(
    cases: harness.Cases, graph: str, case: Path, method: str
) -> dict[str, float]:
    attributes = cases.data / graph / "attributes.tsv.gz"
    if method == "default":
        return cases.grade_workspace(case, Path(_audit_case(case, attributes).manifest.root.url))
    if method.startswith("aeke"):
        return cases.grade_workspace(
            case, Path(_train_aeke(case, attributes, method).manifest.root.url)
        )
    stored = _prepare_graph(case, attributes)
    if method == "ckrl":
        embedding = train_ckrl(stored.incidence, stored.relations, CKRL_EPOCHS["detection"])
    else:
        embedding = _train_baseline(stored, method)
    triples = stored.incidence.triples
    names = [stored.load_table(table)["name"] for table in ("entities", "relations", "entities")]
    columns = {
        part: names[index].take(triples[:, index]) for index, part in enumerate(TRIPLE_COLUMNS)
    }
    columns["confidence"] = np.unique(embedding.score_triples(triples), return_inverse=True)[
        1
    ] / len(triples)
    write_table(pa.table(columns).to_reader(), Location.of(case / "baseline.tsv"))
    return grade_case(case, read_scores(case / "baseline.tsv"))


def measure_completion(
    cases: harness.Cases, graph: str, case: Path, method: str
) -> dict[str, float]:
    """A scoring function's name stands for it without confidences, and "default" for ours."""
    attributes = cases.data / graph / "attributes.tsv.gz"
    test, valid = case / "test.tsv", case / "valid.tsv"
    if method.startswith("aeke"):
        return _train_aeke(case, attributes, method).evaluate(links=test, known=valid)
    if method == "ckrl":
        stored, began = _prepare_graph(case, None), time.process_time()
        embedding = train_ckrl(stored.incidence, stored.relations, CKRL_EPOCHS["completion"])
        links, known = (encode_triples(stored, read_triples(file)) for file in (test, valid))
        ranks = embedding.compute_ranks(*(ids[(ids >= 0).all(axis=1)] for ids in (links, known)))
        missed = np.full(2 * len(links) - ranks.size, np.inf)
        return compute_rank_metrics(np.append(ranks, missed)) | {
            "cpu_seconds": time.process_time() - began
        }
    method, _, epochs = method.partition("@")
    if method == "default":
        root, options = _audit_case(case, None).manifest.root, ["--model", MODELS[0]]
    else:
        root = _prepare_graph(case, None).manifest.root
        options = ["--model", method, "--no-weights"]
    info, cost = harness.run_aeke(
        "train", root, *options, *(["--epochs", epochs] if epochs else [])
    )
    results = aeke.open(root.url).evaluate(links=test, known=valid)
    return results | asdict(cost) | {"epochs": info["embedding"]["epochs"]}


def _prepare_graph(case: Path, attributes: Path | None) -> StoredGraph:
    prepared = aeke.prepare_graph(case / "triples.tsv", case / "prepared", attributes=attributes)
    return StoredGraph(prepared.manifest)


def _audit_case(case: Path, attributes: Path | None) -> aeke.Audit:
    """The confidences depend neither on AEKE's training nor on the repairs."""
    options = {"attributes": attributes, "config": {"repairs": False}, "epochs": 0}
    return aeke.audit(case / "triples.tsv", case / "audit", **options)


def _train_aeke(case: Path, attributes: Path, method: str) -> aeke.Audit:
    """ "aeke", "aeke-VARIANT" or "aeke-SETTING=VALUE"."""
    variant = method.partition("-")[2] or "whole"
    settings = case / "aeke.toml"
    settings.write_text(f'method = "aeke"\n[model]\n{VARIANTS.get(variant, variant)}\n')
    return aeke.audit(case / "triples.tsv", case / "aeke", attributes=attributes, config=settings)


def _add_attribute_vectors(weights: np.ndarray, graph: StoredGraph) -> None:
    """Add a random vector for each of an entity's attributes to its initial vector."""
    sets, rng = graph.attributes, np.random.default_rng(0)
    vectors = rng.normal(size=(sets.member.max() + 1, weights.shape[1])) / weights.shape[1] ** 0.5
    counts = np.diff(sets.start)
    owner = np.repeat(np.arange(len(counts)), counts)
    np.add.at(weights, owner, vectors[sets.member] / np.sqrt(counts[owner, None]))


def _train_baseline(graph: StoredGraph, method: str) -> Embedding:
    config = LinkConfig(method.removesuffix(ATTRIBUTES), **DETECTOR)
    trainer = create_link_trainer(graph, config, ModelConfig(), 0)
    trainer.load_state(None)
    if method.endswith(ATTRIBUTES):
        _add_attribute_vectors(trainer.entities.weights.numpy(), graph)
    for step in range(trainer.schedule.steps):
        trainer.train_step(step)
    return Embedding(trainer.model.function, trainer.entities.weights.numpy(), graph.incidence)
