"""The stage of `aeke refine`: build the ontology, run the rounds, and write the findings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.numpy
from scipy.special import expit, logit

from aeke import progress
from aeke.evidence.network.prevalence import MIN_TRIPLES
from aeke.features.entity_features import normalize_names
from aeke.formats.extensions import RULES
from aeke.formats.vocabulary import match_terms
from aeke.graph.incidence import find_rows
from aeke.graph.stored import StoredGraph
from aeke.ontology.binding import BoundOntology, bind_rules
from aeke.ontology.induced_types import add_induced_members, induce_types
from aeke.ontology.rule_miner import mine_rules
from aeke.ontology.rule_text import build_rule_table
from aeke.ontology.rules import Ontology
from aeke.ontology.statistics import RuleStatistics
from aeke.ontology.type_checker import Retypings, TypeChecker
from aeke.refinement.candidates import Candidates, is_among_type_pairs
from aeke.refinement.config import RefineConfig
from aeke.refinement.extractor import AuditResult
from aeke.refinement.findings import Findings
from aeke.refinement.grounding import TYPE_RELATION
from aeke.refinement.labels import encode_labels
from aeke.refinement.loop import RefinementLoop, RoundResult
from aeke.refinement.problem import PslProblem
from aeke.refinement.rule_chains import TIE_TOLERANCE, TRUTH_THRESHOLD, find_violations
from aeke.refinement.schema import ONTOLOGY
from aeke.store.location import Location
from aeke.store.manifest import Manifest, Output
from aeke.store.metadata import RefinementSummary, RefineMetadata
from aeke.store.migrations import ABSTENTIONS
from aeke.store.schemas import PATTERNS

TYPE_RULES = ("domain", "range", "exclusive_types")
# The keys of a round's checkpoint, in the order of the fields of RoundResult.
ROUND_KEYS = ("odds", "cut", "f1", "detector", "plausibility", "feedback", "guesses", "chances")


@dataclass(frozen=True)
class RefinementStage:
    manifest: Manifest
    directory: Location
    config: RefineConfig
    rules: pa.Table
    label_table: pa.Table | None
    seed: int

    @cached_property
    def graph(self) -> StoredGraph:
        return StoredGraph(self.manifest)

    @cached_property
    def audited(self) -> AuditResult | None:
        return AuditResult(self.manifest) if self.config.detector else None

    def run(self) -> Output:
        graph = self.graph
        candidates = Candidates(graph, self.config)
        labels = encode_labels(graph, self.label_table)
        bound = bind_rules(self.rules, graph)
        if labels and (unknown_count := len(self.label_table or ()) - len(labels.verdicts)):
            progress.log_message(f"Labels with a name that the graph lacks: {unknown_count:,}.")
        for ontology_problem in bound.problems:
            progress.log_message(str(ontology_problem))
        ontology, statistics = self._build_ontology(bound, candidates)
        retyped = _find_retypings(candidates, ontology)
        problem = PslProblem.create(candidates, ontology, _find_dropped_types(candidates, retyped))
        if graph.size >= MIN_TRIPLES:
            loop = RefinementLoop(problem, self.audited, labels, self.seed)
            result, rounds = loop.run(self._load_or_run_round)
        else:
            progress.log_message(
                f"The graph has under {MIN_TRIPLES:,} triples, so PSL decides alone."
            )
            result, rounds = self._run_psl_only(problem), []
        if len(result.guesses):
            problem = replace(
                problem, guesses=result.guesses, guess_probabilities=result.guess_probabilities
            )
        audit = self.manifest.read("scores") if self.manifest.get_files("scores") else None
        uses_psl = self.config.method.startswith(("psl", "typee"))
        psl_decides = uses_psl and not (self.audited or labels)
        findings = Findings(
            problem, result.infer_truth(problem), result, retyped, audit, psl_decides
        )
        tables = self._write_tables(findings, _build_ontology_table(ontology, statistics))
        return Output(tables, self._build_metadata(findings, bound, rounds))

    def _build_ontology(
        self, bound: BoundOntology, candidates: Candidates
    ) -> tuple[Ontology, RuleStatistics]:
        """Return the given and the mined rules of the enabled kinds, and their statistics."""
        graph, config, ontology = self.graph, self.config, bound.ontology
        ontology = ontology.without_rules(ontology.find_rule_rows(*({*RULES} - {*config.rules})))
        trust = (
            expit(-self.audited.compute_initial_logits()) if self.audited else np.ones(graph.size)
        )
        is_fact = candidates.atoms[: graph.size, 1] != TYPE_RELATION
        ontology = _cap_same_as_confidence(
            ontology, graph, np.minimum(trust, candidates.confidence)
        )
        facts = graph.incidence.triples[is_fact]
        statistics = RuleStatistics(
            facts, trust[is_fact], candidates.entity_types, graph.entities, ontology
        )
        was_mined = bool((bound.ontology.rules.confidence < 1).any())
        if config.mine or (config.mine is None and not was_mined):
            names = normalize_names(graph.load_table("entities"))
            name_keys = names.dictionary_encode().indices.to_numpy()
            has_types = len(candidates.entity_types) or len(ontology.find_rule_rows(*TYPE_RULES))
            if not has_types and {*TYPE_RULES} <= {*config.rules}:
                statistics = replace(statistics, ontology=induce_types(statistics))
            ontology = mine_rules(statistics, name_keys, config.rules)
        mined_count = np.count_nonzero(ontology.rules.mined)
        progress.log_message(
            f"Rules: {len(ontology.rules.mined) - mined_count:,} given, and {mined_count:,} mined."
        )
        return ontology, statistics

    def _load_or_run_round(self, number: int, run_round: Callable[[], RoundResult]) -> RoundResult:
        file = self.directory / f"rounds/{number}.safetensors"
        if not file.exists():
            arrays = dict(
                zip(ROUND_KEYS, (np.array(a, order="C") for a in run_round()), strict=True)
            )
            file.write_bytes(safetensors.numpy.save(arrays))
        arrays = safetensors.numpy.load(file.read_bytes())
        return RoundResult(*(arrays[key] for key in ROUND_KEYS))

    def _run_psl_only(self, problem: PslProblem) -> RoundResult:
        """Score a graph that is too small for calibration or for an embedding."""
        empty = np.empty(0)
        detector_logits = self.audited.logits if self.audited else empty
        threshold = np.array(0.0)
        guesses = (np.empty((0, 3), int), empty)
        result = RoundResult(
            empty, threshold, empty, detector_logits, np.empty((0, 2)), empty, *guesses
        )
        truth = result.infer_truth(problem)
        atoms = problem.atom_ids[: self.graph.size]
        violations = find_violations(problem.psl, truth)
        is_rejected = violations.is_hard | violations.is_violated & (truth < TRUTH_THRESHOLD)
        is_rejected, truth = is_rejected[atoms], truth[atoms]
        truth = np.where(is_rejected, truth.clip(max=TRUTH_THRESHOLD - TIE_TOLERANCE), truth)
        logits = -logit(truth.clip(1e-6, 1 - 1e-6))
        # Only the rules flag, so each row gets its own threshold.
        return result._replace(logits=logits, threshold=np.where(is_rejected, -np.inf, np.inf))

    def _write_tables(self, findings: Findings, rules: pa.Table) -> dict[str, list[Location]]:
        scores, manifest = findings.build_score_table(), self.manifest
        audit_patterns = [*manifest.iter_shards("patterns")]
        patterns = [
            *audit_patterns,
            findings.build_pattern_table(1 + sum(map(len, audit_patterns))),
        ]
        shards = {
            "scores": [scores.slice(rows.start, len(rows)) for rows in self.graph.shard_rows],
            "patterns": [pa.concat_tables(table.cast(PATTERNS) for table in patterns)],
            "inferred": [findings.build_inferred_table()],
            "retypings": [findings.build_retyping_table()],
            "rules": [rules],
        }
        tables: dict[str, list[Location]] = {name: [] for name in shards}
        for name, parts in shards.items():
            for shard_index, part in enumerate(parts):
                tables[name].append(self.directory / f"{name}/{shard_index:06d}.parquet")
                tables[name][-1].write_parquet(part)
        return tables

    def _build_metadata(
        self, findings: Findings, bound: BoundOntology, rounds: list[RoundResult]
    ) -> RefineMetadata:
        confidence, flagged = findings.decisions
        problem = findings.problem
        rules = problem.ontology.rules
        history = []
        for result in rounds:
            sizes = {"kept": int(result.is_kept.sum()), "guesses": len(result.guesses)}
            f1 = round(float(result.f1), 4)
            history.append(sizes | {"f1": f1, "stands": result is findings.result})
        refinement: dict[str, Any] = {
            "method": self.config.method,
            "detector": self.config.detector,
            "tuned_on": None if not rounds else "probes" if self.label_table is None else "labels",
            "given_rules": int(np.count_nonzero(~rules.mined)),
            "mined_rules": int(np.count_nonzero(rules.mined)),
            "atoms": len(problem.psl.grounding.atoms),
            "ground_rules": problem.psl.grounding.ground_rule_count,
            "rounds": history,
            "problems": [
                {"kind": item.kind, "text": item.text, "names": item.names[:1000]}
                for item in bound.problems
            ],
        }
        has_rate = rounds and (self.audited or flagged.any())
        rate = round(float(1 - confidence.mean()), 5) if has_rate else None
        return RefineMetadata(
            flagged=int(flagged.sum()),
            anomaly_rate=rate,
            abstention=ABSTENTIONS["refine"] if rate is None else None,
            refinement=RefinementSummary(**refinement),
        )


def _cap_same_as_confidence(ontology: Ontology, graph: StoredGraph, trust: np.ndarray) -> Ontology:
    """Cap the confidence of each owl:sameAs rule that is a triple at that triple's `trust`."""
    rule, subjects, objects = ontology.get_pairs("same_entity")
    confidence = ontology.rules.confidence.copy()
    relation_names = graph.load_table("relations")["name"]
    for relation in np.flatnonzero(match_terms(relation_names, "owl:sameAs")):
        triples = np.column_stack(np.broadcast_arrays(subjects, relation, objects))
        rows = find_rows(graph.incidence, triples)
        np.minimum.at(confidence, rule[rows >= 0], trust[rows[rows >= 0]].clip(max=0.99).round(4))
    return replace(ontology, rules=ontology.rules._replace(confidence=confidence))


def _find_retypings(candidates: Candidates, ontology: Ontology) -> Retypings:
    """Find the retypings, ignoring triples whose own sources give them a low confidence."""
    graph = candidates.graph
    rows = np.flatnonzero(candidates.confidence >= TRUTH_THRESHOLD)
    retypings = TypeChecker(ontology, graph.types).find_retypings(graph.incidence.triples[rows])
    retypings.rows[:, 1] = rows[retypings.rows[:, 1]]
    return retypings


def _find_dropped_types(candidates: Candidates, retyped: Retypings) -> np.ndarray:
    """Return a mask of the candidates that state a type which `retyped` replaces."""
    retyping_ids, old_types = retyped.dropped.T
    is_replaced = is_among_type_pairs(
        candidates.atoms[:, ::2], np.column_stack([retyped.entity[retyping_ids], old_types])
    )
    return is_replaced & (candidates.atoms[:, 1] == TYPE_RELATION)


def _build_ontology_table(ontology: Ontology, statistics: RuleStatistics) -> pa.Table:
    statistics = add_induced_members(replace(statistics, ontology=ontology))
    support = statistics.count_all_support(ontology).round().astype(int)
    origin = pc.if_else(ontology.rules.mined, "mined", "given")
    columns = [*build_rule_table(ontology).columns, ontology.rules.confidence, origin, *support]
    return pa.table(columns, schema=ONTOLOGY)
