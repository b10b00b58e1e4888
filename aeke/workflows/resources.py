"""The `[run]` settings: the engines and resources of a run. They are not part of any stage key."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal

from aeke.engines import limits, preflight
from aeke.engines.runner import LocalRunner, Runner
from aeke.engines.sql import SqlEngine
from aeke.errors import require
from aeke.store.location import Location


@dataclass(frozen=True)
class Resources:
    engine: Literal["duckdb", "spark"] = "duckdb"
    spark_master: str | None = None  # default: spark-defaults.conf, or else this machine
    workers: int | None = None  # default: this process; on a cluster, one for each GPU or node
    ray_address: str | None = None
    use_gpus: bool | None = None  # in Ray workers; default: if they add capacity
    restarts: int = 3  # of failed Ray workers, for one training run or one shard
    resource_timeout_seconds: float = 900.0  # for free Ray resources or for a Spark executor
    memory_limit: str | None = None  # of this process, such as "4GiB"; default: all memory
    check_fit: bool = True  # refuse a run that is estimated to exceed the memory or the disk
    checkpoint_seconds: float = 30.0

    def __post_init__(self) -> None:
        require(
            self.workers is None or self.workers >= 1,
            f"workers must be at least 1, got {self.workers}",
        )
        for name in ("restarts", "resource_timeout_seconds", "checkpoint_seconds"):
            value = getattr(self, name)
            require(value >= 0, f"{name} cannot be negative, got {value}")
        limits.get_memory_limit(self.memory_limit)

    @property
    def uses_ray(self) -> bool:
        return bool(self.ray_address) or (self.workers or 1) > 1 or preflight.is_in_ray_job()

    @property
    def cluster(self) -> str | None:
        """The address of the running Ray cluster to join, or None."""
        if not self.uses_ray or preflight.is_connected_to_ray():
            return None
        address = self.ray_address or os.environ.get("RAY_ADDRESS")
        return None if address == "local" else address or None

    def check_requirements(self, root: Location, sql: bool, runner: bool) -> None:
        """Raise if the SQL engine (with `sql`) or the runner (with `runner`) could not start."""
        if sql and self.engine == "spark":
            preflight.check_spark(self.spark_master)
        if runner and self.uses_ray:
            preflight.check_ray(self.cluster)
        require(
            not preflight.is_in_ray_job() or "/runtime_resources/" not in root.url,
            f"{root} is in the job's copy of its working directory, which Ray deletes. "
            "Give the workspace as an absolute path or a URL.",
        )

    def open_sql_engine(self, root: Location) -> AbstractContextManager[SqlEngine]:
        if self.engine == "spark":
            from aeke.engines.spark import open_spark_engine

            return open_spark_engine(root, self.spark_master, self.resource_timeout_seconds)
        from aeke.engines.duckdb import duckdb_engine

        return duckdb_engine(root, self.memory_limit)

    def open_runner(self, root: Location) -> AbstractContextManager[Runner]:
        if not self.uses_ray:
            return nullcontext(LocalRunner())
        from aeke.engines.ray_runner import open_ray_runner

        return open_ray_runner(
            root,
            self.cluster,
            worker_count=self.workers,
            use_gpus=self.use_gpus,
            max_restarts=self.restarts,
            resource_timeout_seconds=self.resource_timeout_seconds,
        )
