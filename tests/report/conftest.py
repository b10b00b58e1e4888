import shutil
from pathlib import Path

import pytest

import aeke
from benchmarks.report import launch_chromium
from tests.report.browser import create_context
from tests.report.example_graph import FAST_CONFIG, LABELS, build_statements


@pytest.fixture(scope="session")
def audited(tmp_path_factory):
    """A shared audit. Tests must not modify its workspace."""
    workspace = tmp_path_factory.mktemp("reported")
    return aeke.audit(build_statements(), workspace, names=LABELS, config=FAST_CONFIG, epochs=0)


@pytest.fixture
def audit_copy(audited, tmp_path):
    return aeke.open(shutil.copytree(audited.manifest.root.path, tmp_path / "work"))


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as running:
        yield running


@pytest.fixture
def open_report(browser):
    """Open reports in new tabs. None may log an error, violate its policy or make a request."""
    context, errors = create_context(browser), []

    def open_page(result, route="view=suspects", script=None):
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on(
            "request", lambda request: request.is_navigation_request() or errors.append(request.url)
        )
        if script:
            page.add_init_script(script)
        page.goto(f"{Path(result.manifest.root.path, 'report.html').as_uri()}#{route}")
        return page

    yield open_page
    context.close()
    assert not errors
