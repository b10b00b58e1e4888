"""A graph that has an example of everything that a report shows."""

import json
import re
from pathlib import Path

import pyarrow as pa

from tests.graphs import generate_world

FAST_CONFIG = {"fusion": {"steps": 200}}
MARKUP = ("<script>window.ran = 1</script>", "</script><img src=x onerror='window.ran = 1'><!--")
CELLS = ("=1+1", "'@one", ' a, "b"; c\td ', "Łódź\u2028東京", "two\nlines {{ 7 * 7 }} &amp;", "007")
# Each lives in two cities, which is a conflict. The second is the wrong one.
CONFLICTS = [(f"person{n}", "lives_in", f"city{(n + 5) % 16}") for n in range(0, 60, 10)]
WRONG_TYPES = [(f"person{n}", "citizen_of", f"firm{n % 30}") for n in range(61, 120, 4)]
REPLACED = ("person65", "citizen_of", "country1")  # by its triple in WRONG_TYPES
PATTERN = [(f"thing{n}", "is_a", "Island") for n in range(40)]
UNUSUAL_NAMES = [(name, "<b>odd</b>", f"city{n}") for n, name in enumerate(MARKUP + CELLS)]
LABELS = [("city3", "Zürich"), ("lives_in", "lives in"), ("person61", "<i>Ada</i>")]
BAD_SOURCE = "<u>scraper</u>"


def build_statements():
    from_registry = [
        (*triple, "registry")
        for triple in generate_world(people=200) + CONFLICTS + PATTERN + UNUSUAL_NAMES
        if triple != REPLACED
    ]
    rows = from_registry + [(*triple, BAD_SOURCE) for triple in WRONG_TYPES]
    return pa.table(list(zip(*rows, strict=True)), ["head", "relation", "tail", "source"])


def read_report_data(file):
    """Return the JSON data that a report embeds for its script."""
    text = Path(file).read_text(encoding="utf-8")
    return json.loads(re.search(r'id="data">(.*?)</script>', text, re.DOTALL)[1])


def decode_triple(data, row):
    dictionaries = data["entities"], data["relations"], data["entities"]
    parts = data["triples"][str(row)][:3]
    return tuple(names[str(part)][0] for names, part in zip(dictionaries, parts, strict=True))
