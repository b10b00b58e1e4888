"""Every evidence source, in the order in which they run. A name gives the column `term_NAME`."""

from aeke.evidence.conflicts import ConflictSource
from aeke.evidence.constraints.source import ConstraintSource
from aeke.evidence.entities.source import EntitySource
from aeke.evidence.groups import GroupSource
from aeke.evidence.judge.source import JudgeSource
from aeke.evidence.network.source import NetworkSource
from aeke.evidence.ontology import OntologySource
from aeke.evidence.patterns.source import PatternSource
from aeke.evidence.provenance import ProvenanceSource
from aeke.evidence.reference.source import ContradictionSource, ReferenceSource
from aeke.evidence.source import EvidenceSource
from aeke.evidence.text.source import TextSource

SOURCES: dict[str, type[EvidenceSource]] = {
    "network": NetworkSource,
    "conflicts": ConflictSource,
    "provenance": ProvenanceSource,
    "ontology": OntologySource,
    "groups": GroupSource,
    "text": TextSource,
    "entities": EntitySource,
    "patterns": PatternSource,
    "constraints": ConstraintSource,
    "reference": ReferenceSource,
    "contradictions": ContradictionSource,
    "model_labelled": JudgeSource,
}
