import logging
import os
import random

import pytest

from aeke import progress

LOOPBACK_ADDRESSES = {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
# The tests' queries are too short to amortize optimizing compilers and concurrent collectors.
FAST_JVM_OPTIONS = (
    "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmn256m -XX:ReservedCodeCacheSize=240m "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
FAST_SPARK_SETTINGS = """
spark.sql.shuffle.partitions 4
spark.locality.wait 0
spark.sql.ui.explainMode simple
"""
# The driver and each executor would compile every query. test_spark.py runs the generated code.
INTERPRETED_SPARK_SETTINGS = f"""{FAST_SPARK_SETTINGS}
spark.sql.codegen.wholeStage false
spark.sql.codegen.factoryMode NO_CODEGEN
spark.sql.constraintPropagation.enabled false
spark.executor.syncLogLevel.enabled true
"""


@pytest.fixture(scope="session")
def triples():
    """About 5,500 triples with learnable structure, one hub, and enough entities for two shards."""
    rng = random.Random(0)
    heads = [rng.randrange(2500) if index % 10 else 0 for index in range(6000)]
    rows = [(h, rng.randrange(7), rng.randrange(40)) for h in heads]
    return [(f"e{h}", f"r{r}", f"e{(h * 7 + r * 50 + step) % 2500}") for h, r, step in rows]


@pytest.fixture(scope="session")
def settings():
    """Three micro-batches a step, so that two workers get unequal numbers."""
    return {
        "method": "aeke",
        "prepare": {"shard_rows": 2048},
        "train": {"epochs": 2, "micro_batch": 16, "micro_batches": 3},
        "run": {"checkpoint_seconds": 0},
    }


class RecordingReporter(progress.Reporter):
    seconds_between_lines = 0.0

    def __init__(self):
        self.lines = []

    def log_message(self, message):
        self.lines.append(message)


@pytest.fixture
def progress_notes(monkeypatch):
    """The list of progress messages, which grows during the test."""
    recorder = RecordingReporter()
    monkeypatch.setattr(progress, "_reporter", recorder)
    return recorder.lines


@pytest.fixture(scope="module")
def isolated_environment():
    """Unset the variables that could point the tests at a developer's real cluster."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("RAY_", "SPARK_", "PYSPARK_")):
                patch.delenv(name)
        patch.setenv("JAVA_TOOL_OPTIONS", FAST_JVM_OPTIONS)
        yield patch


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """moto's server on loopback, with the bucket `graphs`. Credentials are in $HOME/.aws."""
    import s3fs
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # it logs every request
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    home = tmp_path_factory.mktemp("home")
    (home / ".aws").mkdir()
    (home / ".aws/credentials").write_text(
        "[default]\naws_access_key_id = testing\naws_secret_access_key = testing\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "FSSPEC_")):
                patch.delenv(name)
        patch.setenv("HOME", str(home))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        s3fs.S3FileSystem.clear_instance_cache()
        fs = s3fs.S3FileSystem(use_listings_cache=False)
        if fs.exists("graphs"):  # moto's buckets last for the whole process
            fs.rm("graphs", recursive=True)
        fs.mkdir("graphs")
        yield fs
        s3fs.S3FileSystem.clear_instance_cache()
    server.stop()
