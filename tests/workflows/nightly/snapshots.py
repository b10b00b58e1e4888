"""A small graph in two snapshots, and the changes between them."""

from tests.graphs import generate_world, get_attribute_rows, get_named_triples

SETTINGS = {
    "model": {"dim": 16, "width": 4},
    "train": {"epochs": 2},
    "fusion": {"networks": 1, "steps": 400},
    "prepare": {"shard_rows": 1024},
}
PLAIN = {
    "repairs": False,
    "train": {"epochs": 0},
    "fusion": {"signals": ["cardinality"], "probes": ["slot"], "networks": 1, "steps": 1},
}
SMALL = generate_world(people=120)
WORLD = generate_world(people=480)
NEWCOMERS = [f"person{number}" for number in range(470, 480)]
OLD_ERRORS = [
    (f"person{n}", relation, f"{kind}{(n + 3) % 10}")
    for n, (relation, kind) in enumerate(
        [("citizen_of", "country"), ("lives_in", "city"), ("works_for", "firm"), ("knows", "city")]
        * 9
    )
]
FIRST = [t for t in WORLD if not {t[0], t[2]} & {*NEWCOMERS}] + OLD_ERRORS
NEW_ERRORS = [("person101", "citizen_of", "firm3"), ("person103", "lives_in", "country2")]
ADDED = [t for t in WORLD if {t[0], t[2]} & {*NEWCOMERS}] + NEW_ERRORS
REMOVED = OLD_ERRORS[:3]
SECOND = [t for t in FIRST if t not in REMOVED] + ADDED
ATTRIBUTES = get_attribute_rows(WORLD)


def index_by_triple(table):
    return dict(zip(get_named_triples(table), table.to_pylist(), strict=True))


def read_stored_files(work):
    """Return the bytes of each file in the workspace, without the cache and the locks."""
    files = (f for f in work.rglob("*") if f.is_file())
    stored = (f for f in files if f.relative_to(work).parts[0] not in ("cache", "locks"))
    return {str(f.relative_to(work)): f.read_bytes() for f in stored}


def read_sorted_triples(manifest):
    """Return a prepared graph's triples, by name."""
    entities, relations = (manifest.read(t)["name"].to_pylist() for t in ("entities", "relations"))
    rows = get_named_triples(manifest.read("triples"))
    return sorted((entities[h], relations[r], entities[t]) for h, r, t in rows)
