"""The page as a curator uses it, in Chromium."""

import pytest
from playwright.sync_api import expect

import aeke
from aeke.store.verdicts import get_latest_verdicts
from tests.report.browser import (
    COLUMNS,
    collect_verdicts,
    get_selected_triple,
    list_triples,
    open_view,
    press_keys,
    save_verdicts,
    search_list,
    wait_for_view,
)
from tests.report.example_graph import (
    BAD_SOURCE,
    CONFLICTS,
    MARKUP,
    PATTERN,
    REPLACED,
    UNUSUAL_NAMES,
    WRONG_TYPES,
)

NO_STORAGE = "Object.defineProperty(window, 'localStorage', {get() { throw new Error('off') }})"


def test_filter_open_mark_reload_save_and_review(open_report, audit_copy, cli, tmp_path):
    page = open_report(audit_copy, "")
    expect(page.locator("#accuracy")).to_have_text("Unknown")
    page.get_by_role("link", name="Judge the suspects").click()
    wait_for_view(page, "Suspects")
    page.select_option("[name=source]", BAD_SOURCE)
    displayed = list_triples(page)
    assert {(head.replace("<i>Ada</i>", "person61"), *rest) for head, *rest in displayed} == {
        *WRONG_TYPES
    }
    page.click("text=Show all")
    expect(page.locator("[name=source]")).to_have_value("")
    relation = page.locator("[name=relation] option", has_text="lives in")
    page.select_option("[name=relation]", relation.get_attribute("value"))
    page.select_option("[name=kind]", "conflict")
    search_list(page, "zurich person30")  # by a label, without its accent
    assert list_triples(page)[0] == ("person30", "lives in", "Zürich")

    search_list(page, "person40 city13")
    page.click("#list >> text=city13")
    assert get_selected_triple(page) == ("person40", "lives in", "city13")
    expect(page.locator(".reasons").first).to_contain_text("city13 fits worse than city8")
    expect(page.locator(".terms")).to_contain_text("The prior for any triple: −")
    assert "city8" in page.locator(".diagram .entity title").all_text_contents()
    assert page.locator(".diagram .against").count()

    search_list(page, "")
    judged = []
    for key, verdict in zip("tfou", ("true", "false", "outdated", "unsure"), strict=True):
        head, _, tail = get_selected_triple(page)
        judged.append((head, "lives_in", tail.replace("Zürich", "city3"), verdict))
        page.keyboard.press(key)
    assert len({item[:3] for item in judged}) == 4
    selected = get_selected_triple(page)
    page.reload()
    assert page.locator("#list .badge").all_text_contents() == [item[3] for item in judged]
    assert get_selected_triple(page) == selected
    expect(page.locator("#save .count")).to_have_text("4")

    open_view(page, "Verdicts")
    page.fill("#reviewer", "Åsa, curator")
    page.locator("#reviewer").blur()
    file, rows = save_verdicts(page, tmp_path)
    assert collect_verdicts(rows) == {*judged}
    assert not page.locator("#save .count").count()
    assert cli("review", audit_copy.manifest.root, "--verdicts", file).code == 0
    stored = get_latest_verdicts(audit_copy.manifest.root).to_pylist()
    assert collect_verdicts(stored) == {*judged}
    assert {row["reviewer"] for row in stored} == {"Åsa, curator"}


def test_names_are_escaped_in_the_page_and_unchanged_in_the_file(
    open_report, audit_copy, cli, tmp_path
):
    page = open_report(audit_copy, "view=relations&q=odd")
    assert {*page.locator(".triple-list .head").all_text_contents()} == {
        name for name, *_ in UNUSUAL_NAMES
    }
    press_keys(page, "f " * len(UNUSUAL_NAMES))
    for view in ("Overview", "Suspects", "Patterns", "Verdicts"):
        open_view(page, view)
        assert not page.locator("main :is(b, i, u, img, script)").count()
    expect(page.locator("#verdict-rows")).to_contain_text(MARKUP[1])
    assert page.evaluate("window.ran") is None
    file, rows = save_verdicts(page, tmp_path)
    assert not [row for row in rows if row["head"].startswith(("=", "@"))]
    assert cli("review", audit_copy.manifest.root, "--verdicts", file).code == 0
    stored = get_latest_verdicts(audit_copy.manifest.root).to_pylist()
    assert collect_verdicts(stored) == {(*triple, "false") for triple in UNUSUAL_NAMES}


def test_both_true_a_correction_and_a_repair(open_report, audited, tmp_path):
    page = open_report(audited)
    search_list(page, "person40 city13")
    press_keys(page, "b")
    search_list(page, "person10 city15")
    press_keys(page, "c")
    page.fill("[name=tail]", "Zürich")  # a label resolves to its id
    press_keys(page, "Enter k o")  # changing the verdict keeps the correction
    repairs = audited.repairs(relation="citizen_of").to_pylist()
    repair = next(r for r in repairs if (r["head"], r["new_tail"]) == REPLACED[::2])
    repaired = tuple(repair[part] for part in COLUMNS)
    search_list(page, " ".join(repaired))
    page.locator("#list > div").filter(has=page.get_by_text(repair["tail"], exact=True)).click()
    repair_button = page.get_by_role(
        "button", name=f"Tail: {repair['new_name'] or repair['new_tail']} "
    )
    press_keys(page, repair_button.locator("kbd").inner_text())
    _, rows = save_verdicts(page, tmp_path)
    assert collect_verdicts(rows) == {
        ("person40", "lives_in", "city13", "true"),
        ("person40", "lives_in", "city8", "true"),
        (*CONFLICTS[1], "outdated"),
        (*repaired, "false"),
    }
    corrected = {
        r["head"]: tuple(r[f"correct_{part}"] or r[part] for part in COLUMNS) for r in rows
    }
    assert corrected["person10"] == ("person10", "lives_in", "city3")
    assert corrected[repair["head"]] == (*repaired[:2], repair["new_tail"])


def test_a_whole_pattern_and_a_whole_relation_are_judged(open_report, audit_copy, cli, tmp_path):
    page = open_report(audit_copy, "view=suspects&q=thing")
    press_keys(page, "p")
    wait_for_view(page, "Patterns")
    expect(page.locator(".subject")).to_contain_text("Island")
    accepted_head = page.locator(".triple-list .head").all_text_contents()[1]
    press_keys(page, "j f z t Shift+F")
    open_view(page, "Suspects")
    assert page.locator("#list .badge").all_text_contents() == [
        "true" if head == accepted_head else "false, with its pattern"
        for head, *_ in list_triples(page)
    ]
    open_view(page, "Relations")
    search_list(page, "based_in")
    press_keys(page, "Shift+T")
    file, rows = save_verdicts(page, tmp_path)
    assert sorted(row["scope"] for row in rows) == ["", "pattern", "relation"]

    assert cli("review", audit_copy.manifest.root, "--verdicts", file).code == 0
    members = aeke.open(audit_copy.manifest.root).scores(relation="is_a").to_pylist()
    assert {row["head"] for row in members if row["judged"] == "false"} == {
        head for head, *_ in PATTERN
    } - {accepted_head}
    page.evaluate("localStorage.clear()")
    page.reload()
    expect(page.locator("#list .badge")).to_have_text("true, in the workspace")
    open_view(page, "Patterns")
    expect(page.locator("#list .badge").first).to_have_text("false, in the workspace")


def test_a_verdict_can_be_undone_and_a_saved_verdict_is_withdrawn(open_report, audited, tmp_path):
    page = open_report(audited, "view=suspects&q=citizen_of firm")
    first = get_selected_triple(page)
    page.keyboard.down("f")
    page.keyboard.down("f")  # key repeat
    page.keyboard.up("f")
    page.dblclick("#actions .true")
    assert page.locator("#list .badge").all_text_contents() == ["false", "true"]
    press_keys(page, "z z")
    assert (page.locator("#list .badge").count(), get_selected_triple(page)) == (0, first)
    press_keys(page, "t")
    save_verdicts(page, tmp_path)
    press_keys(page, "k x")
    assert [row["verdict"] for row in save_verdicts(page, tmp_path)[1]] == ["unsure"]


def test_verdicts_belong_to_one_report_and_are_shared_by_its_tabs(open_report, audited, audit_copy):
    first_tab, second_tab = open_report(audited), open_report(audited)
    press_keys(first_tab, "f")
    expect(second_tab.locator("#list .badge")).to_have_count(1)
    press_keys(second_tab, "j t")
    expect(first_tab.locator("#list .badge")).to_have_text(["false", "true"])

    audit_copy.report()
    other_report = open_report(audit_copy)
    assert not other_report.locator("#list .badge").count()
    expect(other_report.locator("#orphans")).to_contain_text("2 verdicts from another report")
    other_report.click("text=Bring them here")
    other_report.reload()
    expect(other_report.locator("#list .badge")).to_have_text(["false", "true"])
    expect(other_report.locator("#orphans")).to_be_hidden()


def test_unsaved_verdicts_are_offered_to_a_new_version_but_not_to_another_graph(
    open_report, audited, tmp_path
):
    page = open_report(aeke.audit(WRONG_TYPES, tmp_path, method="aeke", epochs=1))
    press_keys(page, "f")
    expect(open_report(audited).locator("#orphans")).to_be_hidden()
    aeke.audit(WRONG_TYPES + CONFLICTS, tmp_path, method="aeke", epochs=1)
    page.reload()
    assert not page.locator("#list .badge").count()
    expect(page.locator("#orphans")).to_contain_text("1 verdict from another report, on version 1")


def test_without_storage_the_page_warns_and_still_saves(open_report, audited, tmp_path):
    expect(open_report(audited).locator("#no-storage")).to_be_hidden()
    page = open_report(audited, script=NO_STORAGE)
    expect(page.locator("#no-storage")).to_be_visible()
    press_keys(page, "f f")
    assert len(save_verdicts(page, tmp_path)[1]) == 2


def test_a_random_sample_is_judged_blind_and_gives_the_accuracy(
    open_report, audit_copy, cli, tmp_path
):
    root = audit_copy.manifest.root
    options = ("--for", "accuracy", "--size", 30, "--to", tmp_path / "drawn.tsv")
    assert cli("sample", root, *options).code == 0
    page = open_report(audit_copy, "view=sample")
    assert not page.locator("#list-view :is(.confidence, .reasons, .against)").count()
    press_keys(page, "f f f " + "t " * 27)
    assert cli("review", root, "--verdicts", save_verdicts(page, tmp_path)[0]).code == 0
    page.reload()
    accuracy = aeke.open(root).info()["accuracy"]
    assert accuracy["judged"] == 30
    assert float(page.inner_text("#accuracy")[:-1]) == pytest.approx(
        100 * accuracy["estimate"], abs=0.1
    )


def test_a_phone_shows_the_list_or_the_suspect_and_never_scrolls_sideways(open_report, audited):
    page = open_report(audited, "view=overview")
    page.set_viewport_size({"width": 360, "height": 700})
    overflows = "[...document.querySelectorAll('html, main, .detail-body')].some(e => e.scrollWidth > e.clientWidth)"  # noqa: E501
    assert not page.evaluate(overflows)
    open_view(page, "Suspects")
    expect(page.locator("#detail")).to_be_hidden()
    page.click("#item-1")
    expect(page.locator("#list")).to_be_hidden()
    assert not page.evaluate(overflows)
    page.click("#actions .false")
    page.click("#back")
    expect(page.locator("#item-1 .badge")).to_have_text("false")
