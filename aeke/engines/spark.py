"""SQL on Spark. Rows go from Parquet to Parquet in the executors' JVMs, never through Python."""

import math
import re
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JError
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F

from aeke import progress
from aeke.engines.spark_session import is_local_master, open_spark_session
from aeke.errors import AekeError, InputError, UnavailableError, require
from aeke.store.location import Location
from aeke.store.redaction import redact_secrets
from aeke.store.schemas import Scan

SQL_TYPES = {
    pa.string(): "STRING",
    pa.bool_(): "BOOLEAN",
    pa.int32(): "INT",
    pa.int64(): "BIGINT",
    pa.float64(): "DOUBLE",
}

# The result depends on these, so they override the cluster's settings.
REQUIRED_SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.maxRecordsPerFile": "0",
    "spark.sql.maxConcurrentOutputFileWriters": "0",
    "spark.sql.sources.partitionOverwriteMode": "static",
    # Size tasks by their data, and split those that a frequent type or attribute skews.
    "spark.sql.adaptive.enabled": "true",
    "spark.sql.adaptive.forceOptimizeSkewedJoin": "true",
    "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",
}

# By default Spark expands a path as a glob, and reads a directory named a=b as a column.
LITERAL_PATH_OPTIONS = {"__globPaths__": "false", "recursiveFileLookup": "true"}

POLL_INTERVAL_SECONDS = 5.0  # of the lease and the executor count, during a query
CANCEL_INTERVAL_SECONDS = 0.2

SHARED_STORAGE_HINT = "Put the workspace and the inputs on S3, or on a disk that every node mounts."


def to_hadoop_url(url: str) -> str:
    """Hadoop's scheme for S3 is s3a, and it may resolve a path without a scheme on HDFS."""
    return re.sub("^s3://", "s3a://", url) if "://" in url else f"file://{url}"


class SparkEngine:
    """An `SqlEngine`. A query fails if there is no executor for `executor_timeout_seconds`."""

    def __init__(self, session: SparkSession, executor_timeout_seconds: float = math.inf) -> None:
        self.session = session
        self._executor_timeout_seconds = executor_timeout_seconds
        self._tables: dict[str, DataFrame] = {}
        self._job_group = f"aeke-{uuid.uuid4().hex}"
        # Spark is called from another thread, because py4j prints a traceback on SIGINT.
        self._thread = ThreadPoolExecutor(1)
        context = session.sparkContext
        self._run_in_thread(lambda: context.setJobGroup(self._job_group, "aeke prepare", True))
        for name, value in REQUIRED_SETTINGS.items():
            session.conf.set(name, value)

    def close(self) -> None:
        # Adaptive execution submits its shuffle jobs even after their group was cancelled.
        idle = self._thread.submit(lambda: None)
        while wait([idle], CANCEL_INTERVAL_SECONDS).not_done:
            self.session.sparkContext._jsc.sc().cancelJobGroupAndFutureJobs(self._job_group)
        self._thread.shutdown()
        for frame in self._tables.values():
            frame.unpersist()

    def load_parquet(self, name: str, scans: Sequence[Scan], schema: pa.Schema) -> None:
        def cast_columns(frame: DataFrame, expressions: dict[str, str]) -> DataFrame:
            casts = [
                f"CAST({expressions.get(column, 'NULL')} AS {SQL_TYPES[arrow_type]}) {column}"
                for column, arrow_type in zip(schema.names, schema.types, strict=True)
            ]
            return frame.selectExpr(*casts)

        def read_scan(scan: Scan) -> DataFrame:
            expressions = {} if scan.file is None else {"file": str(scan.file)}
            for column, source_column in scan.columns.items():
                expressions[column] = f"`{source_column.replace('`', '``')}`"
            reader = self.session.read.options(**LITERAL_PATH_OPTIONS)
            return cast_columns(reader.parquet(*map(to_hadoop_url, scan.urls)), expressions)

        def create_union_view() -> None:
            frames = [*map(read_scan, scans)]
            frames = frames or [cast_columns(self.session.range(1).where("false"), {})]
            reduce(DataFrame.union, frames).createOrReplaceTempView(name)

        self._run_in_thread(create_union_view)

    def create_view(self, name: str, query: str) -> None:
        self._run_in_thread(lambda: self.session.sql(query).createOrReplaceTempView(name))

    def materialize_table(self, name: str, query: str) -> None:
        def persist_query() -> None:
            frame = self._tables[name] = self.session.sql(query).persist(StorageLevel.DISK_ONLY)
            frame.createOrReplaceTempView(name)
            frame.count()  # evaluated now, so that later joins are planned with its actual size

        self._run_in_thread(persist_query)

    def drop_table(self, name: str) -> None:
        self._run_in_thread(self._tables.pop(name).unpersist)
        self._run_in_thread(lambda: self.session.catalog.dropTempView(name))

    def fetch_rows(self, query: str) -> list[tuple[Any, ...]]:
        return self._run_in_thread(lambda: [*map(tuple, self.session.sql(query).collect())])

    def write_shards(
        self, query: str, directory: Location, order: Sequence[str], predicates: Sequence[str] = ()
    ) -> list[Location]:
        def write_files() -> int:
            observation = Observation()
            frame = self.session.sql(query).repartition("shard")
            frame = frame.observe(observation, F.count(F.lit(1)).alias("rows"))
            frame = frame.sortWithinPartitions("shard", *map(F.asc_nulls_last, order))
            frame.write.parquet(to_hadoop_url(directory.url), "overwrite", "shard", "zstd")
            return observation.get.get("rows", 0)

        directory.check_lease()
        expected_row_count, files_by_shard = self._run_in_thread(write_files, directory), {}
        for path in directory.fs.find(directory.path):
            name = path.removeprefix(f"{directory.path}/")
            if match := re.fullmatch(r"shard=(\d+)/part-[^/]*\.parquet", name):
                files_by_shard[int(match[1])] = directory / name
        files = [files_by_shard[shard] for shard in sorted(files_by_shard)]
        # An executor without the shared mount writes to its own disk, and Spark reports no error.
        if directory.is_local:
            row_count = sum(pq.read_metadata(file.path).num_rows for file in files)
            require(
                row_count >= expected_row_count,
                f"Spark's executors wrote {expected_row_count:,} rows, but {directory} has "
                f"{row_count:,}. {SHARED_STORAGE_HINT}",
            )
        return files

    def _run_in_thread[Result](
        self, function: Callable[[], Result], output_directory: Location | None = None
    ) -> Result:
        """Raise if there are no executors, or if the lease on `output_directory` is lost.

        Executors do not check the lease, so the caller must then `close`, which cancels the job.
        """
        future, stall_start_time = self._thread.submit(function), None
        timeout = self._executor_timeout_seconds
        while wait([future], POLL_INTERVAL_SECONDS).not_done:
            if output_directory:
                with suppress(OSError):  # if the outage lasts, the lease expires
                    output_directory.check_lease()
            if self._has_executors():
                stall_start_time = None
            elif stall_start_time is None:
                stall_start_time = time.monotonic()
                progress.log_message(f"Waiting up to {timeout:g} s for a Spark executor.")
            elif time.monotonic() - stall_start_time >= timeout:
                raise UnavailableError(
                    f"After {timeout:g} s, Spark has no executor. Check that the cluster has "
                    "spark.executor.cores and spark.executor.memory free, or raise "
                    "resource_timeout_seconds under [run]."
                )
        try:
            return future.result()
        except (Py4JError, PySparkException) as error:
            raise _translate_error(redact_secrets(str(error))) from error

    def _has_executors(self) -> bool:
        context = self.session.sparkContext
        with suppress(Py4JError):  # if the JVM has failed, the query reports it
            # The list includes the driver, which runs tasks only in local mode.
            process_count = len(context._jsc.sc().statusTracker().getExecutorInfos())
            return process_count > 1 or is_local_master(context.master or "")
        return True


def _translate_error(message: str) -> AekeError:
    """Convert the `message` of a Spark exception to an error without the Java stack trace."""
    lines = [line for line in message.splitlines() if line and not line.startswith("\t")]
    causes = "\n".join(dict.fromkeys(line[:500] for line in lines[:6]))
    if "S3AFileSystem not found" in message:
        return InputError(
            "Spark has no S3 connector. Give spark-submit `--packages "
            "org.apache.hadoop:hadoop-aws:VERSION`, with the version of Spark's hadoop-client jars."
        )
    if missing := re.search(r"File (\S.*?) does not exist", message):
        return InputError(f"A Spark executor cannot see {missing[1]}. {SHARED_STORAGE_HINT}")
    if "OutOfMemoryError" in message:
        remedy = "Raise spark.executor.memory, or SPARK_DRIVER_MEMORY on one machine."
        return AekeError(f"Spark ran out of memory. {remedy}")
    if re.search("Master removed our application|masters are unresponsive", message):
        return UnavailableError(f"Spark's master removed the job. Check its log.\n{causes}")
    return AekeError(f"Spark failed.\n{causes}")


@contextmanager
def open_spark_engine(
    root: Location, master: str | None, executor_timeout_seconds: float = math.inf
) -> Iterator[SparkEngine]:
    """Yield an engine for the workspace at `root`. spark-submit's master overrides `master`."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # unused
        with (
            open_spark_session(root, master) as session,
            closing(SparkEngine(session, executor_timeout_seconds)) as engine,
        ):
            yield engine
