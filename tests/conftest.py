import gc
import os
import signal
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

import aeke
from aeke import progress
from aeke.cli.main import main
from aeke.engines.libraries import OPENMP_SPIN_COUNT
from aeke.workflows import report
from tests.graphs import generate_world, get_attribute_rows

# Test modules import torch during collection, before any call to aeke can set this.
os.environ.setdefault("GOMP_SPINCOUNT", str(OPENMP_SPIN_COUNT))
# As the command line does. By default, imports of large libraries spend much time collecting.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# In these directories of tests/, every version gets its real report.html.
REAL_REPORT_DIRECTORIES = {"cluster", "engines", "quality", "report", "scoring"}
WRITE_REPORT = report.write_report


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str


def write_report_or_stub(manifest, to=None, top=None):
    """Write the real report only to an explicit target. The stub holds the version's number."""
    if to or top:
        return WRITE_REPORT(manifest, to, top)
    (stub := manifest.root / "report.html").write_json(manifest.version)
    return stub


@pytest.fixture(scope="module", autouse=True)
def stub_automatic_reports(request):
    """The report that each version and each review writes takes 40% of a small audit's time."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.relative_to(Path(__file__).parent).parts[0] not in REAL_REPORT_DIRECTORIES:
            patch.setattr(report, "write_report", write_report_or_stub)
        yield


@pytest.fixture
def real_report(monkeypatch):
    """Disable `stub_automatic_reports` in one test."""
    monkeypatch.setattr(report, "write_report", WRITE_REPORT)


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        for number, handler in handlers.items():
            signal.signal(number, handler)
        # `nightly` installs its own for the whole process.
        progress.set_reporter(progress.Reporter())
        return CommandResult(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    """The manifest of a small prepared graph with attributes. Do not run stages in it."""
    triples = generate_world(people=120)
    out = tmp_path_factory.mktemp("prepared")
    return aeke.prepare_graph(triples, out, attributes=get_attribute_rows(triples)).manifest
