import errno
import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import aeke
from tests.graphs import write_tsv
from tests.workflows.nightly.snapshots import SMALL

TRIPLE = ("東京", "knows", "Łukasz")


def run_process(*arguments, **streams):
    command = [sys.executable, "-m", "aeke", *map(str, arguments)]
    return subprocess.run(command, text=True, **{"stderr": subprocess.PIPE} | streams)


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as stream:  # noqa: PTH123
        yield stream


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_ids_outside_the_encoding_are_escaped(cli, shared_workspace, encoding):
    def run_explain(*options):
        stream = io.TextIOWrapper(io.BytesIO(), encoding)
        with redirect_stdout(stream):
            assert cli("explain", shared_workspace, *TRIPLE, *options).code == 0
        return stream.buffer.getvalue().decode(encoding)

    assert run_explain().startswith("\\u6771\\u4eac  knows  \\u0141ukasz\n")
    assert json.loads(run_explain("--json"))["triple"] == list(TRIPLE)


def test_an_id_that_is_not_valid_text_exits_2(cli, shared_workspace):
    result = cli("explain", shared_workspace, os.fsdecode(b"caf\xe9"), "knows", "person1")
    assert result.code == 2
    assert "not valid UTF-8" in result.err


def test_an_id_is_decoded_as_utf8_under_an_ascii_locale(cli, shared_workspace):
    arguments = [part.encode().decode("ascii", "surrogateescape") for part in TRIPLE]
    assert "  ".join(TRIPLE) in cli("explain", shared_workspace, *arguments).out


@pytest.mark.parametrize("argument", ["--help", "--version"])
def test_a_closed_pipe_exits_141_silently(closed_pipe, argument):
    result = run_process(argument, stdout=closed_pipe)
    assert (result.returncode, result.stderr) == (141, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's /dev/full")
def test_a_full_disk_exits_3_with_one_line():
    with Path("/dev/full").open("w") as stream:
        result = run_process("--version", stdout=stream)
    assert result.returncode == 3
    assert result.stderr == "aeke: Cannot write to stdout: [Errno 28] No space left on device\n"


def test_a_closed_stderr_keeps_the_exit_code(closed_pipe, tmp_path):
    assert run_process("info", tmp_path, stderr=closed_pipe).returncode == 2


def test_a_broken_socket_is_not_reported_as_a_failed_gate(cli, monkeypatch):
    def raise_error(*arguments):
        raise BrokenPipeError(errno.EPIPE, "Broken pipe")

    monkeypatch.setattr(aeke, "open", raise_error)
    result = cli("info", "work")
    assert (result.code, "Broken pipe" in result.err) == (3, True)


def test_nightly_finishes_and_keeps_its_exit_code_without_stdout(
    cli, workspace_copy, closed_pipe, monkeypatch
):
    monkeypatch.setattr("aeke.progress._reporter", aeke.progress.Reporter())
    truncated = write_tsv(Path("truncated.tsv"), SMALL[:100])
    with redirect_stdout(closed_pipe):
        assert cli("nightly", workspace_copy, truncated).code == 1
    assert json.loads((workspace_copy / "status.json").read_text())["status"] == "held"
