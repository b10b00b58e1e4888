"""SQL for filtered negatives (Eq. 2). Draw d replaces the head, relation or tail, by d % 3."""

from collections.abc import Iterable
from dataclasses import dataclass

from aeke.prepare.ids import match_triples
from aeke.prepare.sql_hash import build_hash_expression

# A draw that produces a known triple is retried. After this many attempts it is omitted.
MAX_ATTEMPTS = 12


def _build_values_table(column: str, numbers: Iterable[int]) -> str:
    return f"(VALUES {', '.join(f'({n})' for n in numbers)}) AS {column}s({column})"


@dataclass(frozen=True)
class NegativeQueries:
    per_triple: int
    entities: int
    relations: int
    seed: int

    @property
    def draws(self) -> list[int]:
        """The possible draws: the only relation, or the only entity, cannot be replaced."""
        choices = (self.entities, self.relations, self.entities)
        return [draw for draw in range(self.per_triple) if choices[draw % 3] > 1]

    def _select_candidates(self, source: str) -> str:
        """Select a corruption of each row of `source`: id, head, relation, tail, draw, attempt."""
        sequence_number = f"CAST(draw * {MAX_ATTEMPTS} + attempt AS BIGINT)"
        random_number = build_hash_expression(["id", sequence_number], f"negatives {self.seed}")
        return f"""
            SELECT id, draw, attempt, replacement,
                   CASE WHEN draw % 3 = 0 THEN replacement ELSE head END AS head,
                   CASE WHEN draw % 3 = 1 THEN replacement ELSE relation END AS relation,
                   CASE WHEN draw % 3 = 2 THEN replacement ELSE tail END AS tail
            FROM (
                SELECT *, (original + 1 + {random_number} % (choices - 1)) % choices AS replacement
                FROM (
                    SELECT *,
                           CASE draw % 3 WHEN 0 THEN head WHEN 1 THEN relation ELSE tail END
                               AS original,
                           CASE draw % 3 WHEN 1 THEN {self.relations} ELSE {self.entities} END
                               AS choices
                    FROM ({source}) AS attempts) AS originals) AS replacements"""

    def _select_first_attempts(self) -> str:
        draws = _build_values_table("draw", self.draws)
        return self._select_candidates(f"SELECT t.*, draw, 0 AS attempt FROM triples AS t, {draws}")

    def select_rejected(self) -> str:
        """Select the first attempts that produced a known triple."""
        return f"""
            SELECT c.id, c.draw FROM ({self._select_first_attempts()}) AS c
            WHERE EXISTS (SELECT 1 FROM triples AS k WHERE {match_triples("c", "k")})"""

    def select_redrawn(self) -> str:
        """Select the first successful retry of each row of the table `rejected`."""
        retries = self._select_candidates(f"""
            SELECT t.*, draw, attempt
            FROM rejected AS r JOIN triples AS t ON r.id = t.id
            CROSS JOIN {_build_values_table("attempt", range(1, MAX_ATTEMPTS))}""")
        return f"""
            SELECT id AS triple, draw, min_by(replacement, attempt) AS replacement
            FROM ({retries}) AS c
            WHERE NOT EXISTS (SELECT 1 FROM triples AS k WHERE {match_triples("c", "k")})
            GROUP BY id, draw"""

    def select_accepted(self) -> str:
        """Select all negatives. Requires the tables `rejected` and `redrawn`."""
        return f"""
            SELECT id AS triple, draw, replacement FROM ({self._select_first_attempts()}) AS c
            WHERE NOT EXISTS (SELECT 1 FROM rejected AS r WHERE r.id = c.id AND r.draw = c.draw)
            UNION ALL SELECT triple, draw, replacement FROM redrawn"""
