"""Actions on a report that is open in Chromium."""

import csv

from playwright.sync_api import expect

COLUMNS = ("head", "relation", "tail")
TIMEOUT_MS = 120_000  # the defaults, 5 s and 30 s, expire on a loaded machine


def create_context(browser):
    """Return a browser profile with its own local storage."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(TIMEOUT_MS)
    expect.set_options(timeout=TIMEOUT_MS)
    return context


def wait_for_view(page, title):
    """A link changes the view asynchronously, in the `hashchange` event."""
    expect(page.locator("nav [aria-current=page]")).to_contain_text(title)


def open_view(page, title):
    page.click(f"nav >> text={title}")
    wait_for_view(page, title)


def press_keys(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def get_selected_triple(page):
    return tuple(page.locator(".subject bdi").all_text_contents())


def list_triples(page):
    names = page.locator("#list bdi").all_text_contents()
    return [tuple(names[start : start + 3]) for start in range(0, len(names), 3)]


def search_list(page, query):
    page.fill("[name=q]", query)
    page.keyboard.press("Enter")


def save_verdicts(page, directory):
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(file := directory / download.value.suggested_filename)
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return file, list(csv.DictReader(stream))


def collect_verdicts(rows):
    return {(*(row[part] for part in COLUMNS), row["verdict"]) for row in rows}
