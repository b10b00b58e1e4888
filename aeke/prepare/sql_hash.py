"""An arithmetic hash of ids, because the SQL engines' built-in hash functions differ."""

import random

# Two primes below 2^31, whose residues multiply within 64 bits, and one just above 2^40.
PRIMES = (2_147_483_647, 2_147_483_629)
RANGE = 1_099_511_627_791


def build_hash_expression(columns: list[str], salt: str) -> str:
    """Return SQL for a hash below RANGE of up to three BIGINT `columns` with values below 2^37."""
    rng = random.Random(salt)

    def build_residue(prime: int) -> str:
        factors = [int((1 + rng.random()) * 2**23) for _ in columns]
        terms = (f"{column} * {factor}" for column, factor in zip(columns, factors, strict=True))
        return f"(({' + '.join(terms)} + {int(rng.random() * prime)}) % {prime})"

    return f"({build_residue(PRIMES[0])} * {build_residue(PRIMES[1])} % {RANGE})"
