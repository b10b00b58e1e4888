"""Commands that run stages."""

import shlex
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import aeke
from aeke.cli import options as o
from aeke.cli.estimate import print_estimate
from aeke.cli.findings import print_candidates, print_findings
from aeke.cli.text import print_json
from aeke.errors import require

if TYPE_CHECKING:
    from aeke.workflows.result import Audit


@o.add_options(o.SIDE_FILES, o.REFERENCE, o.READING, o.METHOD, o.PREPARING, o.CLUSTER)
def audit(
    triples: o.Triples,
    out: o.Out,
    constraints: o.Constraints = None,
    verdicts: Annotated[
        list[str] | None, Option(metavar="FILE", help="Verdicts to store, as by `aeke review`.")
    ] = None,
    drop: o.Drop = None,
    epochs: o.Epochs = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only estimate the time, memory and disk. Writes nothing.")
    ] = False,
    json: o.Json = False,
    **options: Any,
) -> None:
    """Rank every triple by confidence: prepare, train and score."""
    options = o.select_api_arguments(locals())
    if options.pop("dry_run"):
        for name in ("verdicts", *o.REFERENCE):
            del options[name]
        print_estimate(aeke.estimate(**options), json)
    else:
        print_findings(aeke.audit(**options), out, json)


@o.add_options(o.SIDE_FILES, o.READING, o.METHOD, o.PREPARING)
def prepare(
    triples: o.Triples,
    out: o.Out,
    drop: o.Drop = None,
    json: o.Json = False,
    **options: Any,
) -> None:
    """Read a graph and write its shards."""
    result = aeke.prepare_graph(**o.select_api_arguments(locals()))
    _print_next_command(result, "Prepared", "train", out, json)


@o.add_options(o.METHOD, o.CLUSTER)
def train(
    workspace: o.Dir,
    model: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Train for link prediction: complex (the best), transe, distmult, simple, tucker "
            "or conve. It stops early, and --epochs is the maximum.",
        ),
    ] = None,
    weights: Annotated[
        bool | None, Option(help="With --model: weight triples by confidence (the default).")
    ] = None,
    views: Annotated[bool | None, Option(help="With --model: add AEKE's views.")] = None,
    epochs: o.Epochs = None,
    config: o.ConfigFile = None,
    json: o.Json = False,
    **options: Any,
) -> None:
    """Train the audit's embedding, or with --model a larger one. Resumes from any checkpoint."""
    options = o.select_api_arguments(locals())
    from aeke.workflows import audit

    if model is None:
        given = [options.pop(name) for name in ("model", "weights", "views")]
        require(given == [None] * 3, "--weights and --views go with --model.")
        result = aeke.Audit(audit.run_train(workspace, **options))
        status = "Trained" if "train" in result.manifest.stages else "Screened"
        _print_next_command(result, status, "score", workspace, json)
        return
    result = aeke.Audit(audit.run_link_training(workspace, **options))
    trained = result.manifest.links_metadata.embedding
    assert trained is not None
    if json:
        print_json(result.info())
    else:
        quoted = shlex.quote(workspace)
        print(f"Trained {trained.model} for {trained.epochs} epochs. Next:\n")
        print(f"  aeke predict {quoted} --head HEAD --relation RELATION")
        print(f"  aeke export {quoted} embeddings.parquet --what embeddings")


def score(
    workspace: o.Dir,
    triples: Annotated[list[str] | None, Option(metavar="FILE", help="New facts to check.")] = None,
    to: Annotated[str | None, Option(metavar="FILE", help="The file for their scores.")] = None,
    prior: Annotated[
        float | None, Option(metavar="P", help="The fraction of them expected to be false.")
    ] = None,
    max_flagged: Annotated[
        int | None, Option(metavar="N", min=0, help="Exit 1 if more of them are flagged.")
    ] = None,
    separately: Annotated[
        bool, Option("--separately", help="Judge each alone, as for alternative guesses.")
    ] = False,
    attributes: o.Attributes = None,
    types: o.Types = None,
    names: o.Names = None,
    columns: o.Columns = None,
    encoding: o.Encoding = None,
    version: o.Version = None,
    constraints: o.Constraints = None,
    config: o.ConfigFile = None,
    workers: o.Workers = None,
    ray_address: o.RayAddress = None,
    json: o.Json = False,
) -> None:
    """Score a trained graph and publish the result, or with --triples check new facts."""
    if triples is None:
        given = to, prior, max_flagged, attributes, types, names, columns, encoding, version
        require(
            not separately and all(option is None for option in given),
            "Options other than --config, --workers and --ray-address go with --triples.",
        )
        from aeke.workflows import audit

        manifest = audit.run_score(
            workspace, config, constraints=constraints, workers=workers, ray_address=ray_address
        )
        print_findings(aeke.Audit(manifest), workspace, json)
        return
    require(to is not None, "--triples needs --to, the file for the scores.")
    require(constraints is None, "--constraints does not go with --triples.")
    require((workers, ray_address) == (None, None), "New facts are checked here, not on Ray.")
    result = aeke.open(workspace, version)
    options: dict[str, Any] = {"attributes": attributes, "types": types, "names": names}
    options |= {"columns": columns, "encoding": encoding, "separately": separately}
    scores = result.score(list(triples), to=to, prior=prior, config=config, **options)
    print_candidates(scores, str(to), json)
    from aeke.workflows.candidates import check_flagged_count

    check_flagged_count(scores, max_flagged)


def _print_next_command(
    result: "Audit", status: str, command: str, workspace_path: str, as_json: bool
) -> None:
    if as_json:
        print_json(result.info())
    else:
        print(f"{status}. Next: aeke {command} {shlex.quote(workspace_path)}")
