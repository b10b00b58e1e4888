"""Settings of the prepare stage."""

from dataclasses import dataclass

from aeke.errors import require

MAX_RELATIONS = 1_000_000


@dataclass(frozen=True)
class PrepareConfig:
    # per triple; they replace the head, the relation and the tail in rotation
    negatives: int = 3
    shard_rows: int = 1 << 20

    def __post_init__(self) -> None:
        require(
            1 <= self.negatives <= 300, f"negatives must be from 1 to 300, got {self.negatives}"
        )
        is_power_of_two = self.shard_rows > 0 and self.shard_rows.bit_count() == 1
        require(is_power_of_two, f"shard_rows must be a power of two, got {self.shard_rows}")

    @property
    def hub_degree(self) -> int:
        """The degree above which an entity's statements are spread over tasks, to avoid skew."""
        return max(self.shard_rows // 16, 1)

    @property
    def shard_bits(self) -> int:
        """Ids are divided by a bit shift, which has the same syntax in DuckDB and Spark."""
        return self.shard_rows.bit_length() - 1
