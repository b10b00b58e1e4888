"""Evidence that a triple is to blame for an exception to a constraint."""

from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa

from aeke.evidence.constraints.attribution import Suspects, attribute_exceptions
from aeke.evidence.constraints.checked import CheckedConstraint, check_all_constraints
from aeke.evidence.constraints.findings import list_findings
from aeke.evidence.constraints.tables import CONSTRAINTS, EXCEPTIONS, load_table, serialize_table
from aeke.evidence.source import Evidence, EvidenceSource, FitResult, SourceContext, TripleBatch
from aeke.evidence.state import Arrays
from aeke.evidence.wording import Names
from aeke.graph.segments import match_sorted
from aeke.ontology.constraints import SIGNATURES, UserConstraint

SUSPECT_LOGIT = np.log(0.1)  # from which the other sources confirm an exception in full


class ConstraintSource(EvidenceSource):
    """Its state is the fields of `Suspects`, and the tables `constraints` and `exceptions`."""

    title = "Constraints"
    has_findings = True
    can_flag_alone = True

    @classmethod
    def fit(cls, context: SourceContext, sample: TripleBatch, previous: Arrays) -> FitResult:
        view, settings = context.view, context.graph.manifest.config
        given = msgspec.convert(settings.get("constraints", []), list[UserConstraint])
        earlier = load_table(previous, "constraints").to_pylist()
        kept = [row["constraint"] for row in earlier if row["kind"] in SIGNATURES]
        checked = sorted(
            check_all_constraints(view, given, kept),
            key=lambda one: (-one.result.odds.sum(), -one.result.support, one.text),
        )
        suspects = attribute_exceptions(view, checked, context.screen.local_logit)
        constraints = pa.Table.from_pylist([_to_row(view.names, c) for c in checked], CONSTRAINTS)
        exceptions = pa.concat_tables([EXCEPTIONS.empty_table(), *(c.exceptions for c in checked)])
        tables = {"constraints": constraints, "exceptions": exceptions}
        state = suspects._asdict() | {name: serialize_table(t) for name, t in tables.items()}
        findings = list_findings(view, checked, _drop_explained(context, sample, suspects))
        return FitResult(state, list(findings))

    @cached_property
    def suspects(self) -> Suspects:
        return Suspects(*(self.state[name] for name in Suspects._fields))

    @cached_property
    def descriptions(self) -> list[str]:
        return load_table(self.state, "constraints")["description"].to_pylist()

    def collect(self, batch: TripleBatch) -> Evidence:
        indices, members = match_sorted(self.suspects.rows, batch.rows)
        logits = discount_odds(self.suspects.odds[members], batch.logit[indices])
        return Evidence.from_alternative(batch, indices, logits)

    def describe(self, batch: TripleBatch) -> list[str | None]:
        indices, members = match_sorted(self.suspects.rows, batch.rows)
        names, suspects = self.context.names, self.suspects.take(members)
        texts: list[str | None] = [None] * len(batch.rows)
        for position, index in enumerate(indices):
            row, expected = suspects.exception_rows[position], suspects.expected[position]
            rule = self.descriptions[suspects.constraint[position]].rstrip(".")
            if row != batch.rows[index]:
                triple = names.format_triple(*self.context.features.triples[row])
                texts[index] = f'With {triple}, it breaks the constraint "{rule}"'
            else:
                suffix = f", which gives {names.format_entity(expected)}" if expected >= 0 else ""
                texts[index] = f'It breaks the constraint "{rule}"{suffix}'
        return texts


def discount_odds(odds: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Return the logit that an exception adds, given its `odds` and the other sources' `logits`.

    Odds of 1 mean that errors suffice to explain all of a constraint's exceptions, so they count
    whatever the network says. Lower odds mean that it has true exceptions, such as cities near a
    border. They then count in proportion to the other sources' doubt, as a likelihood ratio.
    """
    return np.log(odds) + np.minimum(np.maximum(2 * np.log(odds), logits - SUSPECT_LOGIT), 0)


def _drop_explained(context: SourceContext, sample: TripleBatch, suspects: Suspects) -> Suspects:
    """Leave a suspect to an earlier source's finding, such as a batch, that gives higher odds."""
    indices, positions = match_sorted(sample.rows, suspects.rows)
    logits = sample.logit[positions]
    is_explained = logits > np.maximum(
        np.log(suspects.odds[indices]),
        context.screen.local_logit[sample.rows[positions]] + np.log(2),
    )
    return suspects.take(np.delete(np.arange(len(suspects.rows)), indices[is_explained]))


def _to_row(names: Names, checked: CheckedConstraint) -> dict[str, object]:
    kind, terms = checked.constraint
    return {
        "constraint": checked.text,
        "status": checked.status,
        "description": checked.description,
        "kind": kind,
        "relation": names.decode_id("relations", terms[0] // 2) if terms else None,
        "support": checked.result.support if terms else None,
        "exceptions": None if checked.status == "off" else len(checked.exceptions),
    }
