"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Annotated, Any, Literal

from typer import Argument, Option

Triples = Annotated[
    list[str], Argument(metavar="TRIPLES...", help="Files, directories, globs or URLs of triples.")
]
Dir = Annotated[str, Argument(metavar="DIR", help="A workspace.")]
Out = Annotated[str, Option(metavar="DIR", help="A new or empty directory, or a workspace.")]
Attributes = Annotated[
    list[str] | None, Option(metavar="FILE", help="Rows of entity, attribute and perhaps value.")
]
Types = Annotated[list[str] | None, Option(metavar="FILE", help="Rows of entity and type.")]
Names = Annotated[list[str] | None, Option(metavar="FILE", help="Rows of id and label.")]
Ontology = Annotated[
    list[str] | None, Option(metavar="PATH", help="RDFS or OWL, or a directory of rule tables.")
]
Constraints = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="An edited table of constraints, SHACL (.ttl) or a query (.sql)."),
]
Documents = Annotated[
    list[str] | None, Option(metavar="FILE", help="Rows of id and text that the triples cite.")
]
Reference = Annotated[
    list[str] | None, Option(metavar="FILE", help="Triples of another graph to check against.")
]
ReferenceNames = Annotated[
    list[str] | None, Option(metavar="FILE", help="The reference's rows of id and label.")
]
ReferenceAttributes = Annotated[
    list[str] | None, Option(metavar="FILE", help="Its rows of entity, attribute and value.")
]
SameAs = Annotated[
    list[str] | None, Option(metavar="FILE", help="Pairs of one entity's ids in the two graphs.")
]
Drop = Annotated[
    list[str] | None,
    Option(
        metavar="WHAT",
        help="Do not keep the workspace's attributes, types, names, ontology, documents, "
        "constraints, reference, settings, or all.",
    ),
]
Columns = Annotated[
    str | None, Option(metavar="H,R,T", help="The columns of the head, the relation and the tail.")
]
OnBadRow = Annotated[
    Literal["stop", "skip"] | None, Option(help="Stop (the default), or skip and list such rows.")
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of text files, such as cp1252. UTF-8 by default.")
]
Method = Annotated[
    Literal["fused", "aeke"] | None, Option(help="All the evidence (the default), or AEKE's alone.")
]
Seed = Annotated[int | None, Option(metavar="N", help="The same seed gives the same result.")]
Epochs = Annotated[
    int | None,
    Option(metavar="N", help="By default, by the size of the graph. 0 skips embeddings."),
]
ConfigFile = Annotated[str | None, Option("--config", metavar="FILE", help="Settings, as TOML.")]
Engine = Annotated[
    Literal["duckdb", "spark"] | None, Option(help="The SQL engine; duckdb by default.")
]
MemoryLimit = Annotated[
    str | None,
    Option(
        metavar="SIZE",
        help="For the whole run, such as 4GiB. The SQL engine spills to disk to stay below it.",
    ),
]
Workers = Annotated[int | None, Option(metavar="N", help="Train and score on N Ray workers.")]
RayAddress = Annotated[
    str | None, Option(metavar="ADDRESS", help="A running Ray cluster, instead of a local one.")
]
Version = Annotated[int | None, Option(metavar="N", help="Read this version, not the latest.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


# Groups of options that a command only passes on, by the name of their parameter.
SIDE_FILES = {"attributes": Attributes, "types": Types, "names": Names}
SIDE_FILES |= {"ontology": Ontology, "documents": Documents}
REFERENCE = {"reference": Reference, "reference_names": ReferenceNames}
REFERENCE |= {"reference_attributes": ReferenceAttributes, "same_as": SameAs}
READING = {"columns": Columns, "on_bad_row": OnBadRow, "encoding": Encoding}
PREPARING = {"config": ConfigFile, "engine": Engine, "memory_limit": MemoryLimit}
METHOD = {"method": Method, "seed": Seed}
CLUSTER = {"workers": Workers, "ray_address": RayAddress}


def add_options(*groups: Mapping[str, Any]) -> Callable[[Any], Any]:
    """Return a decorator that declares the options in `groups` as a command's `**options`."""

    def decorate_command(command: Any) -> Any:
        *own, _ = inspect.signature(command).parameters.values()
        shared = (
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for group in groups
            for name, annotation in group.items()
        )
        command.__signature__ = inspect.Signature([*own, *shared])
        return command

    return decorate_command


def select_api_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Flatten a command's `locals()`, without the arguments that the Python interface lacks."""
    flattened = arguments | arguments.get("options", {})
    return {k: v for k, v in flattened.items() if k not in ("json", "workspace", "options")}
