"""`aeke serve` and the team's verdicts, on a server that each test starts on a free port."""

import json
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

import aeke
from aeke.engines.duckdb import duckdb_engine
from aeke.report.changes import compare_flags
from aeke.store.location import Location
from aeke.store.schemas import Scan
from aeke.store.verdicts import get_latest_verdicts
from tests.graphs import get_named_triples
from tests.report.browser import (
    collect_verdicts,
    create_context,
    open_view,
    press_keys,
    save_verdicts,
    search_list,
)
from tests.report.example_graph import CONFLICTS, PATTERN, decode_triple, read_report_data

SUSPECT, TRUSTED = CONFLICTS[4], ("city3", "located_in", "country3")


@pytest.fixture
def server(audit_copy):
    with audit_copy.serve() as running:
        yield running


@pytest.fixture
def open_served(browser, server):
    """Each curator has a browser profile. No page may throw an error."""
    errors, pages = [], []

    def open_page(reviewer, route):
        pages.append(page := create_context(browser).new_page())
        page.on("pageerror", errors.append)
        page.goto(f"{server.url}#{route}")
        page.fill("#reviewer", reviewer)
        page.keyboard.press("Enter")
        return page

    yield open_page
    for page in pages:
        page.context.close()
    assert not errors


def send_request(server, method, path, headers, body=None):
    with closing(HTTPConnection(*server.server_address)) as connection:
        connection.request(method, path, body, headers)
        return connection.getresponse().status


def list_flagged(audit):
    scores = audit.scores()
    return set(get_named_triples(scores.filter(scores["flagged"])))


def list_stored(audit):
    return get_latest_verdicts(audit.manifest.root).to_pylist()


def test_the_server_requires_its_token_host_and_origin(server, audit_copy):
    assert server.server_address[0] == "127.0.0.1"
    row = dict(zip(("head", "relation", "tail"), SUSPECT, strict=True)) | {"verdict": "false"}
    body, valid = json.dumps([row]), {"Authorization": f"Bearer {server.token}"}
    path = "/api/verdicts?version=1"
    for headers in (
        {},
        {"Authorization": "Bearer é"},
        valid | {"Host": "example.org"},
        valid | {"Origin": "http://localhost:1"},
        valid | {"Origin": "null"},
    ):
        assert send_request(server, "POST", f"{path}&token={server.token}", headers, body) == 403
    assert send_request(server, "GET", "/", {}) == 403
    for invalid in ("[", body.replace("false", "maybe")):
        assert send_request(server, "POST", path, valid, invalid) == 400
    assert send_request(server, "GET", "/api/facts?version=1&entity=-1", valid) == 400
    assert not list_stored(audit_copy)
    assert send_request(server, "POST", path, valid, body) == 200
    assert collect_verdicts(list_stored(audit_copy)) == {(*SUSPECT, "false")}


def test_two_curators_see_each_other_and_lose_nothing(open_served, audit_copy):
    ann = open_served("Ann", "view=suspects&q=person40 city13")
    bob = open_served("Bob", "view=entities&q=zurich")
    fact = bob.locator(".triple-list li", has_text="located_in")
    expect(fact.locator(".confidence")).to_be_visible()
    # A received verdict replaces the buttons, and a click at that time would be lost.
    fact.get_by_role("button", name="True").click()
    expect(bob.locator("#save .count")).to_have_count(0)
    ann.click("#list >> text=city13")
    press_keys(ann, "f")
    search_list(bob, "person40")
    fact = bob.locator(".triple-list li", has=bob.locator(".tail", has_text="city13"))
    expect(fact).to_contain_text("false, by Ann")
    fact.get_by_role("button", name="True").click()
    expect(bob.locator("#status")).to_contain_text("disagrees with Ann")

    open_view(ann, "Verdicts")
    expect(ann.locator("#verdict-rows .disagreement")).to_have_text("Ann said false")
    assert collect_verdicts(list_stored(audit_copy)) == {(*SUSPECT, "true"), (*TRUSTED, "true")}
    ann.locator("#verdict-rows tr", has_text="Zürich").get_by_text("Take back").click()
    with ann.expect_navigation():
        ann.click("#rescore")
    expect(ann.locator("#verdict-rows .badge")).to_have_text(["unsure", "true"])
    facts = audit_copy.explain_entity("PERSON40").facts
    assert [(f["tail"], f["confidence"], f["reviewer"]) for f in facts if f["judged"]] == [
        ("city13", 1, "Bob")
    ]


def test_a_saved_pattern_verdict_survives_a_refresh_and_a_review(open_report, audit_copy, tmp_path):
    page = open_report(audit_copy, "view=patterns&q=Island")
    press_keys(page, "Shift+F")
    file, _ = save_verdicts(page, tmp_path)
    flagged_before = list_flagged(audit_copy)
    added = [(f"firm{n}", "lives_in", f"person{n}") for n in range(3)]
    refreshed = audit_copy.refresh(add=added)
    new_flags = list_flagged(refreshed) - flagged_before
    page.reload()
    open_view(page, "Overview")
    expected = {"are flagged": new_flags & {*added}, "newly flagged": new_flags - {*added}}
    for title, triples in expected.items():
        expect(page.locator("#changes")).to_contain_text(f"{title}: {len(triples) or 'none'}")
    open_view(page, "Verdicts")
    expect(page.locator("#verdict-rows")).to_contain_text("saved, not reviewed")

    refreshed.review(file)
    page.reload()
    expect(page.locator("#verdict-rows .badge")).to_have_text(["false"])
    expect(page.locator("#verdict-rows")).not_to_contain_text("not reviewed")
    judged = refreshed.scores(relation="is_a")["judged"].to_pylist()
    assert judged == ["false"] * len(PATTERN)


def create_version(file, flags):
    """Return a stand-in for a manifest. `flags` maps a triple's id to whether it is flagged."""
    columns = {"triple": [*flags], "confidence": [0.5] * len(flags), "flagged": [*flags.values()]}
    pq.write_table(pa.table(columns), file)
    scans = [Scan([str(file)], {name: name for name in columns})]
    return SimpleNamespace(version=1, list_scans=lambda *_: scans, count_rows=lambda _: len(flags))


def test_new_flags_are_told_from_old_ones_and_from_verdicts(tmp_path):
    previous = {0: True, 1: False, 2: False, 3: False, 4: False}
    published = {0: True, 1: True, 2: False, 3: True, 5: True, 6: False}
    reviewed = published | {2: True, 3: False}
    flags = enumerate([reviewed, published, previous])
    versions = [create_version(tmp_path / f"{index}.parquet", one) for index, one in flags]
    with duckdb_engine(Location.of(tmp_path)) as sql:
        counts, added, newly_flagged = compare_flags(sql, *versions, limit=10)
    assert counts == {"since": 1, "added": 2, "removed": 1, "added_flagged": 1, "newly_flagged": 1}
    assert (added.tolist(), newly_flagged.tolist()) == ([5], [1])


def test_the_list_of_suspects_has_no_trusted_triple(audited):
    data = read_report_data(f"{audited.manifest.root}/report.html")
    listed = {decode_triple(data, s["row"]) for s in data["suspects"] if s["is_listed"]}
    scores = {(r["head"], r["relation"], r["tail"]): r for r in audited.scores().to_pylist()}
    assert listed >= {triple for triple, row in scores.items() if row["flagged"]}
    assert max(scores[triple]["confidence"] for triple in listed) < 0.99


def test_an_entity_is_found_by_its_label_or_suggested(audited, cli):
    output = cli("explain", audited.manifest.root, "zurich").out
    assert output.startswith("Zürich (city3)\n")
    assert "  Zürich  located_in  country3\n" in output
    for text, message in [("Zurch", "nearest is 'city3'"), ("erson", "not one"), ("qq", "similar")]:
        with pytest.raises(aeke.InputError, match=message):
            audited.explain_entity(text)


def test_an_open_page_follows_verdicts_after_a_refresh(audit_copy):
    audit_copy.review([(*SUSPECT, "false")])
    row = dict(zip(("head", "relation", "tail"), PATTERN[0], strict=True))
    with audit_copy.serve() as running:
        running.session.store_verdicts(1, [row | {"verdict": "false", "scope": "pattern"}])
        audit_copy.refresh(add=[("firm0", "lives_in", "person0")])
        assert running.session.list_verdicts(1, 0)["currentVersion"] == 2
