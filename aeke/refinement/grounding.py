"""Ground PSL-KGI's rules with SQL joins.

An atom is a fact (head, relation, tail) or a type assertion (entity, TYPE_RELATION, type). Only the
candidates and their consequences are atoms. Everything else is false and satisfies every exclusion,
so an exclusion of two types is grounded only for entities that may have both.
"""

from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from aeke.errors import require
from aeke.ontology.rules import ROLES, Ontology

TYPE_RELATION = -1
MAX_ATOMS, MAX_GROUND_RULES = 25_000_000, 80_000_000

# A rule's kind, the atom that atom `a` implies by rule `o`, and their join condition.
IMPLICATIONS = (
    ("domain", f"a.h, {TYPE_RELATION}, o.object", "a.r = o.subject"),
    ("range", f"a.t, {TYPE_RELATION}, o.object", "a.r = o.subject"),
    ("subclass", f"a.h, {TYPE_RELATION}, o.object", f"a.r = {TYPE_RELATION} AND a.t = o.subject"),
    ("subproperty", "a.h, o.object, a.t", "a.r = o.subject"),
    ("inverse", "a.t, o.object, a.h", "a.r = o.subject"),
    # Type atoms have the entity as their head, so this covers two of the paper's three rules.
    ("same_entity", "o.object, a.r, a.t", "a.h = o.subject"),
    ("same_entity", "a.h, a.r, o.object", f"a.r != {TYPE_RELATION} AND a.t = o.subject"),
)
_PAIRS = "SELECT a.id, b.id, o.rule FROM {0} AS a JOIN {0} AS b ON {1} JOIN {2} AS o ON {3}"
EXCLUSIONS = {
    "exclusive_types": _PAIRS.format(
        f"(FROM atoms SEMI JOIN exclusive_types ON t = subject WHERE r = {TYPE_RELATION})",
        "a.h = b.h AND a.id < b.id",
        "exclusive_types",
        "(o.subject, o.object) = (a.t, b.t)",
    ),
    "exclusive_relations": _PAIRS.format(
        "(FROM atoms SEMI JOIN exclusive_relations ON r = subject)",
        "a.h = b.h AND a.t = b.t AND a.id < b.id",
        "exclusive_relations",
        "(o.subject, o.object) = (a.r, b.r)",
    ),
    # A self-loop is its own reverse.
    "antisymmetric": _PAIRS.format(
        "(FROM atoms SEMI JOIN antisymmetric ON r = subject)",
        "a.h = b.t AND a.t = b.h AND a.r = b.r AND a.id <= b.id",
        "antisymmetric",
        "o.subject = a.r",
    ),
}
# One ground rule covers all values of a head, where pairwise rules would be quadratic. Aliases of
# one entity count once.
FUNCTIONAL = """
    SELECT min(id) OVER head_values, id, rule FROM atoms JOIN functional ON r = subject
    WHERE t NOT IN (SELECT entity FROM aliases)
    WINDOW head_values AS (PARTITION BY h, r) QUALIFY count(*) OVER head_values > 1"""


class Grounding(NamedTuple):
    atoms: np.ndarray  # (atoms, 3)
    candidate_atoms: np.ndarray  # the atom id of each candidate, then of each guess
    stated_atom_count: int  # atoms with a lower id follow from the candidates, without guesses
    implications: np.ndarray  # (n, 3): an atom, one that it implies, and the rule
    exclusions: np.ndarray  # (n, 3): two atoms that cannot both be true, and the rule
    # (n, 3): a group with at most one true atom, a member, the rule
    functional_groups: np.ndarray

    @property
    def ground_rule_count(self) -> int:
        return (
            len(self.implications)
            + len(self.exclusions)
            + len(np.unique(self.functional_groups[:, 0]))
        )


def ground_ontology(
    ontology: Ontology, candidates: np.ndarray, guesses: np.ndarray | None = None
) -> Grounding:
    """Close the atoms under the implications, and ground every rule of `ontology` on them.

    `candidates` and `guesses` are (n, 3) atoms, and may repeat. Atom ids are deterministic.
    """
    parts = [candidates] if guesses is None else [candidates, guesses]
    kinds = [kind for kind in ROLES if len(ontology.find_rule_rows(kind))]
    with duckdb.connect(config={"threads": pa.cpu_count(), "temp_directory": ""}) as connection:
        for kind in ROLES:
            _create_table(connection, kind, ontology.get_pairs(kind)._asdict())
        aliased, representatives = ontology.aliases
        _create_table(connection, "aliases", {"entity": aliased[aliased != representatives]})
        connection.execute("CREATE TABLE atoms (id INTEGER, h INTEGER, r INTEGER, t INTEGER)")
        implied = " UNION ALL ".join(
            f"SELECT a.id, {atom}, o.rule FROM atoms AS a JOIN {kind} AS o ON {match} "
            "WHERE a.id >= $first"
            for kind, atom, match in IMPLICATIONS
        )
        candidate_atoms = []
        implications = [np.empty((0, 3), np.int32)]
        atom_counts = [0]
        for part in parts:
            columns = {"id": np.arange(len(part))} | dict(zip("hrt", part.T, strict=True))
            _create_table(connection, "pending", columns | {"rule": np.zeros(len(part))})
            first_new_atom = atom_counts[-1]
            atom_count = _add_atoms(connection, atom_counts[-1])
            candidate_atoms.append(_fetch_pending(connection)[:, 1])
            while atom_count > first_new_atom:
                table = "CREATE OR REPLACE TABLE pending (id, h, r, t, rule)"
                connection.execute(f"{table} AS {implied}", {"first": first_new_atom})
                first_new_atom = atom_count
                atom_count = _add_atoms(connection, atom_count)
                new_implications = _fetch_pending(connection)
                implications.append(
                    new_implications[new_implications[:, 0] != new_implications[:, 1]]
                )
                _check_limit(sum(map(len, implications)), MAX_GROUND_RULES, "ground rules")
            atom_counts.append(atom_count)
        queries = [query for kind, query in EXCLUSIONS.items() if kind in kinds]
        exclusions = [implications[0], *(_fetch_rows(connection, query) for query in queries)]
        return Grounding(
            _fetch_rows(connection, "SELECT h, r, t FROM atoms ORDER BY id", ordered=True),
            np.concatenate(candidate_atoms),
            atom_counts[1],
            np.concatenate(implications),
            np.concatenate(exclusions),
            _fetch_rows(connection, FUNCTIONAL),
        )


def _create_table(
    connection: duckdb.DuckDBPyConnection, name: str, columns: dict[str, np.ndarray]
) -> None:
    connection.register(
        "input_columns", pa.table({key: array.astype(np.int32) for key, array in columns.items()})
    )
    connection.execute(f"CREATE OR REPLACE TABLE {name} AS FROM input_columns")


def _add_atoms(connection: duckdb.DuckDBPyConnection, atom_count: int) -> int:
    """Assign ids to the new atoms of the table `pending`, and return the new atom count."""
    [(added,)] = connection.execute(
        """INSERT INTO atoms SELECT $size - 1 + row_number() OVER (ORDER BY h, r, t), h, r, t
           FROM (SELECT DISTINCT h, r, t FROM pending ANTI JOIN atoms USING (h, r, t))""",
        {"size": atom_count},
    ).fetchall()
    _check_limit(atom_count + added, MAX_ATOMS, "atoms")
    return atom_count + added


def _fetch_pending(connection: duckdb.DuckDBPyConnection) -> np.ndarray:
    """Return (n, 3): the source id, the atom id and the rule of each row of `pending`."""
    return _fetch_rows(
        connection, "SELECT pending.id, atoms.id, rule FROM pending JOIN atoms USING (h, r, t)"
    )


def _fetch_rows(
    connection: duckdb.DuckDBPyConnection, query: str, ordered: bool = False
) -> np.ndarray:
    order = "" if ordered else " ORDER BY ALL"
    table = connection.sql(f"{query}{order} LIMIT {MAX_GROUND_RULES + 1}").to_arrow_table()
    _check_limit(len(table), MAX_GROUND_RULES, "ground rules")
    return np.column_stack([column.to_numpy() for column in table.columns]).astype(np.int32)


def _check_limit(count: int, limit: int, unit: str) -> None:
    require(
        count <= limit,
        f"This graph and its ontology make over {limit:,} {unit}, the limit of `refine`. "
        "Exclude some kinds of rule with `rules` under [refine].",
    )
