"""A graph of people and their addresses, which are blank nodes.

Run by 0.2.0's interpreter, this file creates the archive of workspaces beside it.
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

import aeke

ARCHIVE = Path(__file__).with_name("release-0.2.0.tar.xz")
# With `aeke`, no network is fitted, and a workspace takes a few kilobytes.
CONFIG = {
    "method": "aeke",
    "model": {"dim": 4, "width": 2},
    "train": {"epochs": 1},
    "gates": {"max_shrink": float("inf"), "max_anomaly_rise": float("inf")},
}
RESIDENTS = ["ann", "bob", "cat"]
BACKGROUND = "".join(f"<x:{name}> <x:knows> <x:friend{n}> .\n" for name in "de" for n in range(8))


def write_graph(path, residents, labelled=False, extra=""):
    """Write an address in Paris for each resident. Labels are numbered by position."""
    template = "<x:{0}> <x:address> [ <x:city> <x:paris> ; <x:kind> <x:flat> ] .\n"
    if labelled:
        template = "<x:{0}> <x:address> _:b{1} .\n_:b{1} <x:city> <x:paris> .\n"
        template += "_:b{1} <x:kind> <x:flat> .\n"
    records = (template.format(name, index) for index, name in enumerate(residents))
    Path(path).write_text("".join(records) + BACKGROUND + extra)
    return path


def create_verdict(head, verdict="false", relation="x:city", tail="x:paris"):
    return {"head": head, "relation": relation, "tail": tail, "verdict": verdict}


def create_archive():
    """In each workspace, the city of bob's address is judged false in version 1."""
    assert aeke.__version__ == "0.2.0"
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        write_graph("anonymous.ttl", RESIDENTS, extra="<../d> <x:knows> </e> .\n")
        result = aeke.audit("anonymous.ttl", "anonymous", config=CONFIG)
        result.review([create_verdict("_:~2"), create_verdict("d", "false", "x:knows", "e")])

        result = aeke.audit(write_graph("1.nt", RESIDENTS, True), "moved", config=CONFIG)
        result.review([create_verdict("_:b1")])
        result.refresh(write_graph("2.nt", ["aaron", *RESIDENTS], True))  # `_:b1` is now ann's

        for path in [*Path().glob("*/cache"), *Path().glob("*/locks")]:
            shutil.rmtree(path)
        for path in Path().glob("*/report.html"):
            path.unlink()
        shutil.make_archive(str(ARCHIVE).removesuffix(".tar.xz"), "xztar")


if __name__ == "__main__":
    create_archive()
