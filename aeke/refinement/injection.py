"""Inject known errors into a PSL problem, which then treats them like any other triple."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from aeke.evidence.network.classes import CorruptionClass
from aeke.features.primitives import make_read_only
from aeke.graph.corruptions import draw_errors, find_first_occurrences
from aeke.graph.incidence import build_incidence_in_memory, find_rows
from aeke.graph.pool import SourcePool
from aeke.refinement.calibration import CalibrationSet
from aeke.refinement.extractor import AuditResult
from aeke.refinement.labels import Labels
from aeke.refinement.problem import PslProblem

CORRUPTION_FRACTION, MIN_CORRUPTIONS, MAX_CORRUPTIONS = 0.05, 200, 20_000
MAX_REFERENCE_TRIPLES = 60_000  # real triples that corruptions are compared with


def sample_source_pool(
    problem: PslProblem, logits: np.ndarray, audited: AuditResult | None, rng: Generator
) -> SourcePool:
    """Sample the triples to corrupt, each with its probability of being true.

    A threshold on the error `logits` would exclude all unusual true triples.
    """
    graph = problem.candidates.graph
    rows = np.flatnonzero(rng.random(graph.size) >= expit(logits))
    sampled = build_incidence_in_memory(graph.incidence.triples[rows], graph.entities)
    graph_rows = make_read_only(rows.astype(sampled.row.dtype)[sampled.row])
    sampled = sampled._replace(triples=graph.incidence.triples, row=graph_rows)
    return SourcePool.from_graph(
        sampled, rng, audited.context.features.entities.words if audited else None
    )


def inject_corruptions(
    problem: PslProblem,
    pool: SourcePool,
    class_priors: dict[CorruptionClass, float],
    rng: Generator,
) -> tuple[PslProblem, CalibrationSet]:
    """Inject each kind of corruption in proportion to its prior. A dense graph may admit none."""
    incidence, size = problem.candidates.graph.incidence, problem.candidates.graph.size
    count = np.clip(CORRUPTION_FRACTION * size, MIN_CORRUPTIONS, MAX_CORRUPTIONS)
    scale = count / sum(class_priors.values())
    samples = []
    for corruption, prior in class_priors.items():
        triples, sources = draw_errors(pool, incidence, corruption.kind, round(scale * prior), rng)
        replaced = sources if corruption.mode == "replacing" else np.full(len(triples), -1)
        samples.append((triples, replaced, sources))
    parts = [*map(np.concatenate, zip(*samples, strict=True))]
    injected, replaced_rows, provenance_rows = (
        part[find_first_occurrences(parts[0])] for part in parts
    )
    reference_indices = rng.permutation(size)[:MAX_REFERENCE_TRIPLES]
    examples = CalibrationSet(size + np.arange(len(injected)), reference_indices, has_labels=False)
    rows = {"replaced_rows": replaced_rows, "provenance_rows": provenance_rows}
    return replace(problem, injected=injected, **rows), examples


def inject_labelled_triples(
    problem: PslProblem, labels: Labels
) -> tuple[PslProblem, CalibrationSet]:
    """Inject the labelled triples that the graph lacks, with the provenance of a median triple."""
    indices = find_rows(problem.candidates.graph.incidence, labels.triples)
    if count := np.count_nonzero(indices < 0):
        provenance_rows = np.full(count, np.abs(problem.compute_stated_logits()).argmin())
        injected = labels.triples[indices < 0]
        indices[indices < 0] = len(problem.triples) + np.arange(count)
        problem = replace(
            problem,
            injected=injected,
            replaced_rows=np.full(count, -1),
            provenance_rows=provenance_rows,
        )
    return problem, CalibrationSet(
        indices[~labels.verdicts], indices[labels.verdicts], has_labels=True
    )
