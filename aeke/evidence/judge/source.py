"""Evidence from a language model's stored answers. It makes no requests."""

from typing import ClassVar

from aeke.evidence.judge.recalibration import compute_corrections
from aeke.evidence.judge.weight import Weight
from aeke.evidence.source import Evidence, EvidenceSource, FitResult, SourceContext, TripleBatch
from aeke.evidence.state import Arrays
from aeke.graph.segments import match_sorted
from aeke.store.metadata import AnswersMetadata

ANSWERS_STAGE, ANSWERS_TABLE = "answers", "model_labelled"


class JudgeSource(EvidenceSource):
    """Its state is the answered `rows`, in ascending order, with `terms` and `is_denied`."""

    title = "A language model's answer (model-labelled)"
    can_flag_alone: ClassVar[bool] = True

    @classmethod
    def is_applicable(cls, context: SourceContext) -> bool:
        return ANSWERS_STAGE in context.graph.manifest.stages

    @classmethod
    def fit(cls, context: SourceContext, sample: TripleBatch, previous: Arrays) -> FitResult:
        graph = context.graph
        answers = context.graph.manifest.read(ANSWERS_TABLE)
        metadata = graph.manifest.get_metadata(ANSWERS_STAGE, AnswersMetadata)
        weight = Weight(metadata.intercept, metadata.slope)
        rows = graph.get_rows(answers["triple"])
        terms = weight.compute_terms(answers["score"].to_numpy())
        is_denied = terms > 0
        logits = context.screen.local_logit[rows].astype(float)
        sampled, positions = match_sorted(sample.rows, rows)
        logits[sampled] = sample.logit[positions]
        triples = graph.incidence.triples[rows]
        terms += compute_corrections(triples, logits, is_denied, metadata.denial_rates)
        return FitResult({"rows": rows, "terms": terms, "is_denied": is_denied}, [])

    def collect(self, batch: TripleBatch) -> Evidence:
        indices, positions = match_sorted(self.state["rows"], batch.rows)
        return Evidence(indices, self.state["terms"][positions])

    def describe(self, batch: TripleBatch) -> list[str | None]:
        model = self.context.graph.manifest.get_metadata(ANSWERS_STAGE, AnswersMetadata).model
        return [
            f"The language model {model} doubts {'it' if is_denied else 'many triples like it'} "
            "(model-labelled)"
            for is_denied in self.state["is_denied"][self.state["rows"].searchsorted(batch.rows)]
        ]
