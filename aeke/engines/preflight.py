"""Fast checks of the prerequisites of Spark and Ray, whose own connection timeouts are minutes."""

import os
import re
import shutil
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from aeke.errors import InputError, UnavailableError, require

MIN_JAVA_VERSION = 17
CONNECT_TIMEOUT_SECONDS = 5


def check_spark(master: str | None) -> None:
    _check_installed("pyspark", "spark", "Preparing on Spark")
    if not is_under_spark_submit():
        _check_java()
        check_spark_master(master or get_default_spark_master())


def get_default_spark_master() -> str:
    """Return `spark.master` from spark-defaults.conf, or else "local[*]"."""
    directory = os.environ.get("SPARK_CONF_DIR") or f"{os.environ.get('SPARK_HOME', '/')}/conf"
    file = Path(directory, "spark-defaults.conf")
    settings = file.read_text("utf-8", "replace") if file.is_file() else ""
    return ["local[*]", *re.findall(r"(?m)^[ \t]*spark\.master[ \t=:]+(\S+)", settings)][-1]


def check_spark_master(master: str) -> None:
    """A standalone `master` URL may list several addresses. One of them must be reachable."""
    if master.startswith("spark://"):
        addresses = master.removeprefix("spark://").split(",")
        _check_reachable(addresses, "Spark's master", "spark://HOST:7077")


def check_ray(address: str | None) -> None:
    for module in ("ray", "grpc", "pandas", "psutil"):  # Ray Train needs more than a bare `ray`
        _check_installed(module, "ray", "Running on several workers or on a cluster")
    if address and address != "auto":
        require(
            "://" not in address,
            f"The Ray address is {address}, but it must be the head's HOST:PORT, where the port is "
            "usually 6379. To go through the dashboard, use `ray job submit`.",
        )
        _check_reachable([address], "Ray's head", "HOST:6379")
        if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
            _check_grpc_server(address)


def is_under_spark_submit() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def is_in_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def is_connected_to_ray() -> bool:
    """Return whether this process has already called `ray.init`."""
    return (ray := sys.modules.get("ray")) is not None and ray.is_initialized()


def _check_installed(module: str, extra: str, purpose: str) -> None:
    require(
        find_spec(module) is not None,
        f"{purpose} needs the `{extra}` extra. In aeke's source directory, run: "
        f"pip install '.[{extra}]'",
    )


def _check_java() -> None:
    remedy = f"Install Java {MIN_JAVA_VERSION} or 21, or use `--engine duckdb`, which needs none."
    java_home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=f"{java_home}/bin" if java_home else None)
    if java is None:
        search_path = f"in JAVA_HOME ({java_home})" if java_home else "on the PATH"
        raise InputError(f"Spark needs Java, and there is none {search_path}. {remedy}")
    output = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    version = re.search(r'version "((\d+)[^"]*)"', output)
    if version is None or int(version[2]) < MIN_JAVA_VERSION:
        problem = f"is version {version[1]}" if version else "does not run"
        raise InputError(f"Spark needs a recent Java, and {java} {problem}. {remedy}")


def _check_reachable(addresses: list[str], service: str, expected_format: str) -> None:
    """Raise UnavailableError unless one of `addresses` accepts a TCP connection."""
    for address in addresses:
        try:
            parts = urlsplit(f"//{address}")
            host, port = parts.hostname, parts.port
        except ValueError:
            host = port = None
        if not host or not port:
            raise InputError(
                f"{address!r} is not a valid address of {service}. Write it as {expected_format}."
            )
        try:
            socket.create_connection((host, port), CONNECT_TIMEOUT_SECONDS).close()
        except OSError as error:
            cause = error.strerror or str(error)
        else:
            return
    raise UnavailableError(
        f"{service} is unreachable at {', '.join(addresses)}: {cause}. "
        "Check the address, and that the cluster is running."
    )


def _check_grpc_server(address: str) -> None:
    import grpc

    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            grpc.channel_ready_future(channel).result(CONNECT_TIMEOUT_SECONDS)
        except grpc.FutureTimeoutError:
            raise UnavailableError(
                f"The server at {address} is not a Ray head. Give the port of "
                "`ray start --head`, usually 6379, and not the dashboard's."
            ) from None
