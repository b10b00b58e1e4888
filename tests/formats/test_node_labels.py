import pytest

from aeke.errors import InputError
from aeke.formats.config import ReadConfig
from aeke.formats.inputs import Inputs
from aeke.formats.reading import read_inputs
from aeke.store.location import Location

HEADER = "~id,~label,code:string,url:string,desc:string,country:string\n"
NODES = (
    "{},airport,LYS,http://e.org/1,Lyon Saint-Exupéry,FR\n{},airport,ORY,http://e.org/2,Orly,FR\n"
)


def read_labels(directory, ids, columns=None):
    (directory / "nodes.csv").write_text(HEADER + NODES.format(*ids))
    (directory / "edges.csv").write_text("~from,~to,~label\n{},{},route\n".format(*ids))
    inputs = Inputs([directory / "edges.csv", directory / "nodes.csv"])
    reading = read_inputs(inputs, ReadConfig(columns), Location.of(directory / "out"))
    files = reading.tables["name_statements"]
    return [label for file in files for label in file.read_parquet()["label"].to_pylist()]


@pytest.mark.parametrize(
    ("ids", "columns", "expected"),
    [
        ((388, 51), None, ["Lyon Saint-Exupéry", "Orly"]),
        ((388, 51), "name=code", ["LYS", "ORY"]),
        ((388, 51), "name=", []),
        (("Lyon", "Paris"), None, []),
    ],
)
def test_nodes_with_opaque_ids_are_named_by_a_readable_column(tmp_path, ids, columns, expected):
    assert read_labels(tmp_path, ids, columns) == expected


def test_a_chosen_name_column_must_exist(tmp_path):
    with pytest.raises(InputError, match="name=city"):
        read_labels(tmp_path, (1, 2), "name=city")
