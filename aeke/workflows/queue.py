"""The priority of each triple in the review queue: its error probability, with diversity."""

from aeke.evidence.kinds import MISSING_COMPANION, TOO_LITTLE_EVIDENCE, TYPE_ERROR_KINDS

MIN_QUEUED = 10_000  # the lowest ranks that are queued, besides every triple with a kind
# A pattern is one finding, so its first members get its strength whatever their confidence. A
# pattern of this size gets half its strength, since a small one is often only a wrong type.
HALF_PRIORITY_PATTERN_SIZE = 250
# In real graphs an unsupported but plausible value is often true; a type violation seldom is.
PLAUSIBLE_WEIGHT = 0.35
# The weight of a triple with an entity in no other triple, which is often a false positive.
ISOLATED_WEIGHT = 1 / 3
# The priority of the n-th triple of a pattern, a head or a relation is divided by n ** decay.
PATTERN_DECAY, HEAD_DECAY, RELATION_DECAY = 0.38, 0.5, 0.3


def build_priority_query(has_patterns: bool) -> str:
    """Return a query over `ranked`, `triples` and `patterns` for each suspect's priority."""
    strength = f"""(SELECT strength * size / (size + {HALF_PRIORITY_PATTERN_SIZE})
        FROM patterns AS p WHERE p.pattern = ranked.pattern)"""
    pattern, strength = ("pattern", strength) if has_patterns else ("NULL", "NULL")
    # Only the fused method's scores have the degrees.
    scores = """(FROM ranked UNION ALL BY NAME
        SELECT NULL::BIGINT AS head_degree, NULL::BIGINT AS tail_degree WHERE false)"""
    degree_weight = f"1 - {1 - ISOLATED_WEIGHT} / (1 + least(head_degree, tail_degree) / 3)"
    kind_weight = f"CASE WHEN kind IN {TYPE_ERROR_KINDS} THEN 1 ELSE {PLAUSIBLE_WEIGHT} END"
    query = f"""
        SELECT triple, rank, head, relation, {pattern} AS pattern,
            CASE WHEN {pattern} IS NULL
                THEN (1 - confidence) * {kind_weight} * coalesce({degree_weight}, 1)
                ELSE greatest({strength}, 1 - confidence) END AS priority
        FROM {scores} AS ranked JOIN triples ON triple = id
        WHERE coalesce(kind NOT IN ('{MISSING_COMPANION}', '{TOO_LITTLE_EVIDENCE}'),
            rank <= {MIN_QUEUED})"""
    decays = {"pattern": PATTERN_DECAY, "head": HEAD_DECAY, "relation": RELATION_DECAY}
    for group, decay in decays.items():
        position = f"row_number() OVER (PARTITION BY {group} ORDER BY priority DESC, rank)"
        priority = (
            f"CASE WHEN {group} IS NULL THEN priority ELSE priority / pow({position}, {decay}) END"
        )
        query = f"SELECT * REPLACE ({priority} AS priority) FROM ({query})"
    return query
