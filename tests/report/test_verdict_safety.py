"""In Chromium, no key gives, overwrites or redates a verdict unless the curator means it to."""

from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.report.browser import (
    COLUMNS,
    get_selected_triple,
    open_view,
    press_keys,
    save_verdicts,
    search_list,
)
from tests.report.example_graph import CONFLICTS, PATTERN, UNUSUAL_NAMES

EDITING_KEYS = "b o t f u x z c 1 2 3 Shift+F Shift+X"
SUSPECT, SUSPECT_ROUTE = CONFLICTS[4], "view=suspects&q=person40 city13"


def count_stored_verdicts(page):
    return page.evaluate("Object.keys(localStorage).filter((k) => k.includes('/mark/')).length")


def list_badges(page):
    return page.locator("#list .badge").all_text_contents()


def set_reviewer(page, name):
    open_view(page, "Verdicts")
    page.fill("#reviewer", name)
    open_view(page, "Suspects")
    expect(page.locator("#list")).to_be_focused()


def submit_verdict(audit, triple, verdict, **columns):
    audit.review([dict(zip(COLUMNS, triple, strict=True)) | {"verdict": verdict} | columns])


def test_no_key_in_a_focused_control_gives_a_verdict(open_report, audited):
    page = open_report(audited)
    # The filters come last, because a key in one changes the list.
    controls = [".metadata a", "#detail summary", "#actions .false", "#help", "#save"]
    for selector in [*controls, "[name=relation]", "[name=show]", "[name=order]", "[name=q]"]:
        page.locator(selector).first.focus()
        press_keys(page, EDITING_KEYS)
        assert count_stored_verdicts(page) == 0, selector
        expect(page.locator(selector).first).to_be_focused()
        page.goto(f"{page.url.partition('#')[0]}#view=suspects")
        expect(page.locator("#list")).to_be_focused()


def test_typing_in_a_menu_selects_an_option_and_escape_returns_to_the_list(open_report, audited):
    page = open_report(audited)
    page.focus("[name=relation]")
    page.keyboard.type("wo")
    expect(page.locator("[name=relation] option:checked")).to_contain_text("works_for")
    assert count_stored_verdicts(page) == 0
    press_keys(page, "Escape f")
    assert list_badges(page) == ["false"]


def test_space_after_a_click_and_a_repeating_enter_do_not_judge_the_next_triple(
    open_report, audited
):
    page = open_report(audited)
    page.click("#actions .false")
    press_keys(page, "Space t")
    assert list_badges(page) == ["false", "true"]
    page.focus("#actions .outdated")
    for _ in range(3):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    assert list_badges(page) == ["false", "true", "outdated"]


def test_slash_focuses_the_search_field_when_a_narrow_page_hides_it(open_report, audited):
    page = open_report(audited)
    page.set_viewport_size({"width": 360, "height": 700})
    page.click("#item-1")
    page.keyboard.type("/firm")
    expect(page.locator("[name=q]")).to_have_value("firm")
    assert count_stored_verdicts(page) == 0


def test_a_key_past_the_last_suspect_overwrites_nothing(open_report, audited):
    page = open_report(audited, SUSPECT_ROUTE)
    count = page.locator("#list > div").count()
    press_keys(page, "f " * count + "t o u b 1 j t ArrowRight t")
    assert list_badges(page) == ["false"] * count
    expect(page.locator("#status")).to_contain_text("End of the list")
    page.locator("#list > div").last.click()
    press_keys(page, "t")
    assert list_badges(page)[-1] == "true"


def test_a_key_past_the_last_example_or_group_overwrites_nothing(open_report, audited, tmp_path):
    page = open_report(audited, "view=relations&q=odd")
    press_keys(page, "f " * len(UNUSUAL_NAMES) + "t j t ArrowRight t Shift+O Shift+T t")
    verdicts = sorted((row["scope"], row["verdict"]) for row in save_verdicts(page, tmp_path)[1])
    assert verdicts == [*[("", "false")] * len(UNUSUAL_NAMES), ("relation", "outdated")]


@pytest.mark.parametrize("keys", ["x z", "k t z"])
def test_undo_restores_the_time_and_the_reviewer(open_report, audit_copy, tmp_path, keys):
    page = open_report(audit_copy, SUSPECT_ROUTE)
    set_reviewer(page, "Ann")
    judged = get_selected_triple(page)
    press_keys(page, "f k")
    expected = save_verdicts(page, tmp_path)[1]
    submit_verdict(audit_copy, SUSPECT, "true", reviewer="Bo", time=datetime.now(UTC).isoformat())
    set_reviewer(page, "Cy")
    press_keys(page, keys)
    file, rows = save_verdicts(page, tmp_path)
    assert (rows, rows[0]["reviewer"], judged[::2]) == (expected, "Ann", SUSPECT[::2])
    audit_copy.review(file)
    assert audit_copy.explain(*SUSPECT).judged == "true"


def test_clearing_a_saved_verdict_spares_a_later_one_of_a_colleague(
    open_report, audit_copy, tmp_path
):
    page = open_report(audit_copy, SUSPECT_ROUTE)
    press_keys(page, "f k")
    audit_copy.review(save_verdicts(page, tmp_path)[0])
    submit_verdict(audit_copy, SUSPECT, "true", reviewer="Bo")
    press_keys(page, "x")
    audit_copy.review(save_verdicts(page, tmp_path)[0])
    assert audit_copy.explain(*SUSPECT).judged == "true"


def test_undo_reports_that_the_undone_verdict_is_in_a_saved_file(open_report, audited, tmp_path):
    page = open_report(audited, SUSPECT_ROUTE)
    press_keys(page, "f k t")
    save_verdicts(page, tmp_path)
    press_keys(page, "z")
    expect(page.locator("#status")).to_contain_text("already in a saved file")
    expect(page.locator("#save .count")).to_have_text("1")


def test_clear_withdraws_the_verdicts_of_the_workspace_through_review(
    open_report, audit_copy, tmp_path
):
    future = {"time": "2999-01-01"}  # as from a computer with a wrong clock
    submit_verdict(audit_copy, SUSPECT, "false", **future)
    submit_verdict(audit_copy, PATTERN[0], "false", scope="pattern", **future)
    submit_verdict(audit_copy, (None, "based_in", None), "true", scope="relation")
    audit_copy.report(top=2000)  # the queue ends with the judged triples
    page = open_report(audit_copy, SUSPECT_ROUTE)
    page.locator("#list > div", has_text="in the workspace").click()
    press_keys(page, "x")
    for view, words in (("Patterns", "Island"), ("Relations", "based_in")):
        open_view(page, view)
        expect(page.locator("#list")).to_be_focused()
        search_list(page, words)
        press_keys(page, "Shift+X")
        expect(page.locator("#status")).to_contain_text("withdraws the workspace's verdict")
    audit_copy.review(save_verdicts(page, tmp_path)[0])
    assert {*audit_copy.scores()["judged"].to_pylist()} == {None, "unsure"}


def test_clear_says_what_remains(open_report, audit_copy):
    submit_verdict(audit_copy, SUSPECT, "false")
    audit_copy.report(top=2000)
    page = open_report(audit_copy, SUSPECT_ROUTE)
    page.locator("#list > div", has_text="in the workspace").click()
    press_keys(page, "t")
    page.locator("#list > div", has=page.locator(".badge")).click()
    press_keys(page, "x")
    expect(page.locator("#status")).to_contain_text("remains false")

    page = open_report(audit_copy, "view=suspects&q=thing")
    press_keys(page, "x")
    expect(page.locator("#status")).to_contain_text("No verdict to clear")
    assert count_stored_verdicts(page) == 0
