"""Open a Spark session on the caller's context, on spark-submit's, or on a new JVM."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from aeke.engines.limits import get_memory_limit
from aeke.engines.preflight import (
    check_spark_master,
    get_default_spark_master,
    is_under_spark_submit,
)
from aeke.engines.process import override_environment, preserve_signal_handlers
from aeke.errors import InputError
from aeke.store.cache import create_scratch_directory
from aeke.store.location import Location

LOOPBACK = "127.0.0.1"
JVM_EXIT_TIMEOUT_SECONDS = 10

# The user's own settings take precedence over these.
DEFAULT_SETTINGS = {
    "spark.app.name": "aeke prepare",
    "spark.log.level": "WARN",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.catalogImplementation": "in-memory",
}
LOCAL_DEFAULT_SETTINGS = {
    "spark.driver.host": LOOPBACK,
    "spark.driver.bindAddress": LOOPBACK,
    "spark.ui.enabled": "false",
}
# Keys in Hadoop's configuration, then the AWS SDK's own chain. Hadoop's default list has neither
# profiles nor web identity.
S3_CREDENTIALS_PROVIDERS = (
    "org.apache.hadoop.fs.s3a.TemporaryAWSCredentialsProvider",
    "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider",
)


@contextmanager
def open_spark_session(root: Location, master: str | None) -> Iterator[SparkSession]:
    """Yield a session with its own views and settings. Stop Spark on exit if this started it."""
    with ExitStack() as stack:
        if (base_session := SparkSession.getActiveSession()) is None:
            scratch = Path(stack.enter_context(create_scratch_directory(root)))
            if not is_under_spark_submit():
                master = master or get_default_spark_master()
                if SparkContext._gateway is None:
                    stack.enter_context(_launch_jvm(is_local_master(master), scratch))
            base_session = _create_session(master, scratch)
            stack.callback(base_session.stop)
        session = base_session.newSession()
        _configure_s3(session)
        yield session


def is_local_master(master: str) -> bool:
    return master.startswith("local")


def _create_session(master: str | None, scratch: Path) -> SparkSession:
    SparkContext._ensure_initialized()  # only then does SparkConf hold spark-submit's options
    settings = SparkConf()
    if master and not is_under_spark_submit():
        settings.setMaster(master)
    master = settings.get("spark.master", "local[*]")
    check_spark_master(master)
    defaults = DEFAULT_SETTINGS | {"spark.sql.warehouse.dir": (scratch / "warehouse").as_uri()}
    if is_local_master(master):
        defaults |= LOCAL_DEFAULT_SETTINGS
        if "," not in str(scratch):  # the setting is a comma-separated list
            defaults["spark.local.dir"] = str(scratch)
    for name, value in defaults.items():
        settings.setIfMissing(name, value)
    with preserve_signal_handlers():
        return SparkSession.builder.config(conf=settings).getOrCreate()


def _configure_s3(session: SparkSession) -> None:
    """Give S3A the credentials and endpoint that s3fs uses, unless the cluster configures them."""
    defaults = {"fs.s3a.aws.credentials.provider": ",".join(S3_CREDENTIALS_PROVIDERS)}
    if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        defaults |= {"fs.s3a.endpoint": endpoint, "fs.s3a.path.style.access": "true"}
    java_session: Any = session._jsparkSession
    hadoop_settings = java_session.sessionState().newHadoopConf()
    for name, value in defaults.items():
        if set(hadoop_settings.getPropertySources(name) or ()) <= {"core-default.xml"}:
            session.conf.set(name, value)


@contextmanager
def _launch_jvm(is_local: bool, scratch: Path) -> Iterator[None]:
    """Run Spark's JVM for the block. PySpark would keep it, and its heap, until Python exits."""
    variables, log_path = {}, scratch / "spark.log"
    if is_local:
        variables = {"SPARK_LOCAL_IP": LOOPBACK, "SPARK_LOCAL_HOSTNAME": LOOPBACK}
        # The driver runs all tasks, so it gets the JVM's default heap instead of Spark's 1 GiB.
        heap_size = f"{get_memory_limit() // 4 >> 20}m"
        variables["SPARK_DRIVER_MEMORY"] = os.environ.get("SPARK_DRIVER_MEMORY", heap_size)
    with override_environment(variables), log_path.open("wb") as log:
        # On a cluster, stderr is inherited, because Spark's warnings explain why a job is waiting.
        try:
            gateway = launch_gateway(
                popen_kwargs={"stdout": log, "stderr": log if is_local else None}
            )
        except PySparkRuntimeError:
            log_tail = log_path.read_text(errors="replace")[-2000:]
            raise InputError(
                f"Spark did not start. Check Java and Spark's settings.\n{log_tail}"
            ) from None
    try:
        SparkContext._ensure_initialized(gateway=gateway)
        yield
    finally:
        SparkContext._gateway = SparkContext._jvm = None
        gateway.close()
        gateway.proc.stdin.close()  # the JVM exits at the end of its input
        try:
            gateway.proc.wait(JVM_EXIT_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            gateway.proc.kill()
            gateway.proc.wait()
