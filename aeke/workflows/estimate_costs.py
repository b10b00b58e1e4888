"""The cost of each stage, fitted to the synthetic runs of docs/speed.md, or None if it is skipped.

Memory is the peak heap size. Memory-mapped arrays are not counted, since they can be paged out.
"""

from collections.abc import Callable
from dataclasses import dataclass

from aeke.engines import limits
from aeke.training.links.config import AUDIT_DIM, build_audit_link_config
from aeke.workflows.config import Config
from aeke.workflows.estimate_size import Size

MIB, MICRO = 1 << 20, 1e-6
LIBRARY_BYTES, TORCH_BYTES = 200 * MIB, 400 * MIB
MIN_STAGE_BYTES = LIBRARY_BYTES + TORCH_BYTES  # every stage after `prepare` loads torch
MAX_COUNTED_TRIPLES = 300_000  # above this, the count tables stop growing
MAX_COUNT_TABLE_BYTES = 800 * MIB
MIN_SPILL_BYTES = 512 * MIB


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    memory: int
    stored: int  # in the workspace
    cached: int  # on each machine that runs the stage


def _create_cost(cpu_seconds: float, *sizes: float) -> Cost:
    return Cost(round(cpu_seconds, 1), *map(int, sizes))


def _estimate_prepare(size: Size, config: Config) -> Cost | None:
    rows = size.statements + size.attributes + size.types
    if config.run.engine == "spark":
        return None
    memory = min(
        LIBRARY_BYTES + 250 * rows,
        max(limits.get_memory_limit(config.run.memory_limit), MIN_SPILL_BYTES),
    )
    return _create_cost(1 + 5 * MICRO * rows, memory, 40 * rows, 0)


def _estimate_screen(size: Size, config: Config) -> Cost | None:
    if config.method != "fused":
        return None
    fusion, tables = config.fusion, _estimate_count_table_bytes(size)
    sample = min(4 * size.triples, fusion.sample)
    training = min(fusion.steps * fusion.networks / 75, 600 * MICRO * size.triples)
    seconds = 3 + training + MICRO * (80 * sample + 100 * size.triples)
    examples = 430 * (2 * sample + min(size.triples, 2 * fusion.sample))
    # One corrupted copy of the graph is indexed in memory.
    memory = MIN_STAGE_BYTES + 2 * tables + max(3 * examples, examples + 200 * size.triples)
    cached = tables + _get_index_size_factor(size) * 190 * size.triples + 230 * size.entities
    return _create_cost(seconds, memory, tables + 35 * size.triples, cached)


def _estimate_train(size: Size, config: Config) -> Cost | None:
    if config.train.epochs == 0:
        return None
    triples = max(size.triples, 1)
    if config.uses_paper_model:
        schedule = config.train.build_schedule(triples)
        dim = config.model.embedding_dim
        micros_per_triple = 65 if size.attributes and config.model.attributes else 50
    else:
        counts = triples, size.entities, max(size.relations, 1)
        links = build_audit_link_config(*counts, config.train.epochs, config.model.dim)
        schedule = links.build_schedule(triples)
        dim = links.select_dim(size.entities, AUDIT_DIM)
        micros_per_triple = 4 + dim // 18
    seconds = 2 + micros_per_triple * MICRO * schedule.epochs * size.triples
    table = 4 * (dim + 1) * size.entities
    step = 50_000 * schedule.batch_size
    memory = MIN_STAGE_BYTES + (0 if config.run.uses_ray else table + step)
    # The previous checkpoint is kept until the next one is complete.
    return _create_cost(
        seconds, memory, 2 * table, _get_index_size_factor(size) * 16 * size.triples
    )


def _estimate_score(size: Size, config: Config) -> Cost:
    if config.method != "fused":
        cached = (
            _get_index_size_factor(size) * 45 * size.triples
            + 4 * config.model.embedding_dim * size.entities
        )
        return _create_cost(
            1 + 40 * MICRO * size.triples, MIN_STAGE_BYTES, 30 * size.triples, cached
        )
    memory = MIN_STAGE_BYTES + 600 * min(size.triples, config.prepare.shard_rows)
    return _create_cost(2 + 15 * MICRO * size.triples, memory, 50 * size.triples, 24 * size.triples)


def _estimate_repairs(size: Size, config: Config) -> Cost | None:
    if config.method != "fused" or not config.repairs:
        return None
    return _create_cost(20 * MICRO * size.triples, MIN_STAGE_BYTES, 2 * size.triples, 0)


def _estimate_count_table_bytes(size: Size) -> int:
    """The tables of counts have a key for each pattern of relations that occurs."""
    bytes_per_triple = 16 * max(size.relations, 200) ** 0.53
    return min(
        int(bytes_per_triple * min(size.triples, MAX_COUNTED_TRIPLES)), MAX_COUNT_TABLE_BYTES
    )


def _get_index_size_factor(size: Size) -> float:
    """Return the growth of the arrays when indices need 8 bytes instead of 4."""
    return 1.55 if max(size.triples, size.entities) >= 2**31 else 1


STAGES: dict[str, Callable[[Size, Config], Cost | None]] = {
    "prepare": _estimate_prepare,
    "screen": _estimate_screen,
    "train": _estimate_train,
    "score": _estimate_score,
    "repairs": _estimate_repairs,
}
