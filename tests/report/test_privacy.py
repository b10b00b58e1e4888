"""A report is sent to other people, so it has no absolute path and no secret of a URL."""

import html
import json
from pathlib import Path
from urllib.parse import unquote

import pytest

import aeke
from tests.configs import build_local_config
from tests.graphs import generate_world, write_tsv
from tests.report.browser import list_triples, press_keys, save_verdicts
from tests.report.example_graph import read_report_data

BAD_SOURCE = "https://SECRET1:SECRET2@feed.example/dump?api_key=SECRET3&sig=SECRET4#token=SECRET5"
ERRORS = [(f"person{n}", "lives_in", f"city{(n + 1 + n % 7) % 25}") for n in range(0, 300, 10)]
ERRORS += [(f"person{n}", "knows", f"person{n + 7}") for n in range(5, 290, 10)]
# An id is not redacted, or a verdict on it would match no triple.
URL_TRIPLE = ("https://kg.example/get?node=7", "refers_to", "https://kg.example/get?node=8")


@pytest.fixture(scope="module")
def private_audit(tmp_path_factory):
    directory = tmp_path_factory.mktemp("PRIVATE dir")
    input_path, workspace_path = directory / "in" / "graph.tsv", directory / "work"
    input_path.parent.mkdir()
    sources = [str(input_path), input_path.as_uri(), f"{workspace_path}/notes.txt"]
    sources += ["sftp://ann:SECRET6@host.example/a.tsv", "https://wiki.example/w?title=Cities"]
    triples = [*generate_world(people=300), URL_TRIPLE]
    rows = [(*triple, sources[index % len(sources)]) for index, triple in enumerate(triples)]
    rows += [(*triple, BAD_SOURCE) for triple in ERRORS]
    header = ("head", "relation", "tail", "source", "origin")
    write_tsv(input_path, [header, *((*row, BAD_SOURCE) for row in rows)])
    attributes = [(f"person{index}", "source", str(1950 + index % 40)) for index in range(1, 200)]
    attributes.append(("person0", "source", BAD_SOURCE))
    config = build_local_config(200)
    return aeke.audit(input_path, workspace_path, attributes=attributes, config=config, epochs=0)


def decode_page(path):
    """Return the page's text, followed by its forms without HTML, URL and JSON escapes."""
    text = Path(path).read_text(encoding="utf-8")
    return (
        text + unquote(html.unescape(text)) + json.dumps(read_report_data(path), ensure_ascii=False)
    )


def test_the_page_and_the_notebook_view_have_no_secret_and_no_absolute_path(private_audit):
    # The stored tables have the secret in each field that the page displays.
    assert BAD_SOURCE in private_audit.patterns()["source"].to_pylist()
    assert BAD_SOURCE in private_audit.values()["value"].to_pylist()
    assert any(BAD_SOURCE in reason for reason in private_audit.patterns()["reason"].to_pylist())

    page = decode_page(Path(private_audit.manifest.root.path, "report.html"))
    for text in (page, private_audit._repr_html_()):
        assert "SECRET" not in text
        assert "PRIVATE" not in text
    assert "Its source is https://feed.example/dump, whose" in page
    assert "https://wiki.example/w?title=Cities" in page


def test_the_notebook_view_redacts_reasons(private_audit, monkeypatch):
    scores = private_audit.scores()
    cited = scores.filter([BAD_SOURCE in (reason or "") for reason in scores["reason"].to_pylist()])
    monkeypatch.setattr(private_audit, "scores", lambda top: cited[:top])
    assert "Its source is https://feed.example/dump, whose" in private_audit._repr_html_()


def test_a_redacted_source_still_filters_and_a_url_id_still_matches(
    open_report, private_audit, tmp_path
):
    page = open_report(private_audit, "view=overview")
    page.locator("#sources a", has_text="https://feed.example/dump").click()
    page.wait_for_selector("#list > div")
    assert len(list_triples(page)) == len(ERRORS)

    page = open_report(private_audit, "view=relations&q=refers_to")
    press_keys(page, "f")
    [row] = save_verdicts(page, tmp_path)[1]
    assert (row["head"], row["relation"], row["tail"]) == URL_TRIPLE
