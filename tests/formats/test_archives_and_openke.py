import shutil

import pytest

from aeke.errors import InputError
from aeke.formats.input_digests import fingerprint_inputs
from aeke.formats.inputs import Inputs

OPENKE_FILES = {
    "entity2id.txt": "3\nNew York\t2\nAnn\t0\nBo\t1\n",
    "relation2id.txt": "2\nknows\t0\nlives_in\t1\n",
    "train2id.txt": "2\n0 1 0\n1 2 1\n",
    "type_constrain.txt": "2\n0\t1\t0\n",
    "1-1.txt": "1\n0 1 0\n",
}
LINKS = [("Ann", "knows", "Bo"), ("Bo", "lives_in", "New York")]


@pytest.fixture
def directory(save, tmp_path):
    for name, text in OPENKE_FILES.items():
        save(f"g/{name}", text)
    return tmp_path / "g"


def test_openke_numbers_are_spelled_by_the_dictionaries(read, directory):
    assert read(directory).links == LINKS
    assert read(directory / "train2id.txt").links == [("0", "0", "1"), ("1", "1", "2")]
    before = fingerprint_inputs(Inputs([directory]))
    (directory / "relation2id.txt").write_text("likes 0\nlives_in 1\n")
    assert fingerprint_inputs(Inputs([directory])) != before


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("train2id.txt", "2\n0 1 0\n1 9 1\n", ":3: the tail is not in"),
        ("train2id.txt", "3\n0 1 0\n1 2 1\n", ": its first line declares 3 rows, but 2"),
        ("entity2id.txt", "Ann 0\nBo 0\n", ": the number 0 is in several rows"),
        ("entity2id.txt", "Ann 0\nBo\n", ":2: expected a name and its number"),
    ],
)
def test_inconsistent_openke_files_are_refused(read, directory, name, text, message):
    (directory / name).write_text(text)
    with pytest.raises(InputError, match=name + message):
        read(directory)


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
def test_an_archive_is_read_as_a_directory(read, directory, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "data", kind, tmp_path, "g")
    stored = read(archive)
    assert stored.links == LINKS
    assert stored.report["name"] == f"{archive}/g/train2id.txt"
    assert stored.report["origin"]["url"] == archive
    (directory / "train2id.txt").write_text("1\n0 1 0\n")
    assert read(shutil.make_archive(tmp_path / "data", kind, tmp_path, "g")).links == LINKS[:1]
