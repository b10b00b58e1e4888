"""The values of `export --what`. They are separate so that the command line starts quickly."""

from typing import Literal

What = Literal[
    "scores",
    "queue",
    "patterns",
    "missing",
    "values",
    "constraints",
    "exceptions",
    "duplicates",
    "repairs",
    "alignments",
    "inferred",
    "retypings",
    "ontology",
    "clean",
    "patch",
    "embeddings",
    "relation-embeddings",
    "dgl",
]
