"""The functions of `import aeke`. Each mirrors a command."""

from typing import TYPE_CHECKING, Any

from aeke.formats.inputs import Source, pop_inputs, to_source_list
from aeke.workflows import audit as workflow
from aeke.workflows.config import ConfigSource, make_config
from aeke.workflows.entry_points import entry_point
from aeke.workflows.estimate import Estimate
from aeke.workflows.reference_stages import create_reference_request
from aeke.workflows.result import Audit
from aeke.workflows.run import WorkspacePath

if TYPE_CHECKING:
    from aeke.evaluation.planted_errors import CorruptedGraph

Sources = Source | list[Source]


@entry_point()
def audit(
    triples: Sources,
    out: WorkspacePath,
    *,
    attributes: Sources | None = None,
    types: Sources | None = None,
    names: Sources | None = None,
    ontology: Sources | None = None,
    documents: Sources | None = None,
    verdicts: Sources | None = None,
    reference: Sources | None = None,
    reference_names: Sources | None = None,
    reference_attributes: Sources | None = None,
    same_as: Sources | None = None,
    config: ConfigSource = None,
    **options: Any,
) -> Audit:
    """Prepare, train and score, into the workspace `out`, and then store any `verdicts`.

    An input is a path or URL, a pyarrow, pandas or Polars table, a list of tuples, or a list of
    any of those. `config` is a TOML file or a dict like one. The options are the command's:
    constraints, method, seed, epochs, columns, on_bad_row, encoding, engine, workers, ray_address
    and memory_limit.
    An existing workspace keeps its settings and side files, except those that `drop` names.
    """
    side_files = {"attributes": attributes, "types": types, "names": names}
    inputs = pop_inputs(triples, side_files | {"ontology": ontology, "documents": documents})
    options["reference"] = create_reference_request(
        reference, reference_names, reference_attributes, same_as
    )
    if verdicts is None:
        return Audit(workflow.run_audit(inputs, out, config, **options))
    from aeke.workflows import review

    review.read_verdict_files(verdicts)  # fail on a bad file before any training
    manifest = workflow.run_audit(inputs, out, config, **options)
    verdict_rows = review.read_verdict_files(verdicts, manifest.read_metadata.extra_columns)
    review.log_review_result(review.review_verdicts(manifest, verdict_rows))
    return Audit(manifest)


@entry_point()
def prepare_graph(
    triples: Sources, out: WorkspacePath, *, config: ConfigSource = None, **options: Any
) -> Audit:
    """Run `audit` up to the prepare stage. The result's `train()` and `score()` run the rest."""
    inputs = pop_inputs(triples, options)
    return Audit(workflow.run_prepare(inputs, out, config, **options))


@entry_point()
def estimate(
    triples: Sources, out: WorkspacePath = ".", *, config: ConfigSource = None, **options: Any
) -> Estimate:
    """Estimate the time, memory and disk of `audit` with these arguments. Nothing is written."""
    inputs = pop_inputs(triples, options)
    return workflow.estimate_audit(inputs, out, config, **options)


def open(workspace: WorkspacePath, version: int | None = None) -> Audit:
    """Open a workspace at its latest version, or at an earlier one."""
    return Audit.open(workspace, version)


@entry_point()
def corrupt(
    triples: Sources,
    out: WorkspacePath | None = None,
    *,
    kind: str = "slot",
    rate: float = 0.05,
    replace: bool = False,
    seed: int = 0,
    **options: Any,
) -> "CorruptedGraph":
    """Plant errors, and return the tables `triples`, `errors` and `sources`.

    `kind` is a kind of corruption, several joined by "+", or "mixed" for the five plain ones.
    """
    from aeke.workflows import benchmark

    read_config = make_config(None, options).read
    return benchmark.corrupt_graph(
        to_source_list(triples), out, kind, rate, replace, seed, read_config
    )
