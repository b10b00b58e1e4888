import json
import re
import signal
import threading
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import aeke
from aeke.engines.spark import SparkEngine, open_spark_engine, to_hadoop_url
from aeke.engines.spark_session import open_spark_session
from aeke.errors import AekeError, InputError, LeaseLostError, UnavailableError
from aeke.prepare import ids
from aeke.store.location import Location
from aeke.store.schemas import PREPARED, Scan
from aeke.store.workspace import Workspace
from tests.engines.conftest import FAST_SPARK_SETTINGS, LOOPBACK_ADDRESSES

pytestmark = pytest.mark.timeout(600)

UNUSUAL_IDS = [
    *("Zürich", "Zurich", "ZURICH", "東京", "😀", "\uffee", "e\u0301", "\u00e9"),
    *("O'Brien", 'say "hi"', "`tick`", "back\\slash", "a b", "NULL", "${x}", "007", "7"),
]
ENDLESS_QUERY = "SELECT 0 AS shard, id FROM range(1000000000000000) WHERE xxhash64(id) = 0"
ID_NAME_SCHEMA = pa.schema({"id": pa.int64(), "name": pa.string()})


@pytest.fixture(scope="module")
def spark(isolated_environment, tmp_path_factory):
    """A local Spark, started by the product. Runs with `engine="spark"` reuse its context."""
    directory = tmp_path_factory.mktemp("spark")
    (directory / "spark-defaults.conf").write_text(FAST_SPARK_SETTINGS)
    isolated_environment.setenv("SPARK_CONF_DIR", str(directory))
    handler = signal.getsignal(signal.SIGINT)
    with open_spark_engine(Location.of(directory), "local[2]") as engine:
        assert signal.getsignal(signal.SIGINT) is handler
        java = engine.session.sparkContext._gateway.proc
        yield engine
    assert java.poll() is not None


def build_statements(rows):
    head, relation, tail = zip(*rows, strict=True)
    indices = range(len(rows))
    return pa.table(
        {"head": head, "relation": relation, "tail": tail}
        | {"source": [("wiki", None, "crawl")[i % 3] for i in indices]}
        | {"confidence": [(0.5, 0.25, None, 1.0)[i % 4] for i in indices]}
        | {"it's `mine`": [(None, "é", "z")[i // 2 % 3] for i in indices]}
    )


def assert_same_shards(actual, expected):
    for table in PREPARED.keys() - {"removed", "redescribed", "restated"}:  # refresh only
        assert list(actual.manifest.iter_shards(table)) != [], table
        pairs = zip(
            actual.manifest.iter_shards(table), expected.manifest.iter_shards(table), strict=True
        )
        for a, b in pairs:
            assert a.schema.types == b.schema.types, table
            assert a.to_pylist() == b.to_pylist(), table
    assert actual.manifest.prepare_metadata == expected.manifest.prepare_metadata


def test_spark_and_duckdb_write_the_same_rows_into_the_same_shards(spark, triples, tmp_path):
    """The second version of a graph, so that ids are both kept and appended."""
    unusual = [
        (a, b, c)
        for a, b, c in zip(UNUSUAL_IDS, UNUSUAL_IDS[1:] * 2, UNUSUAL_IDS[2:] * 2, strict=False)
    ]
    loops = [(name, "same as", name) for name in [*UNUSUAL_IDS, "e0"]]
    hubs = [(f"e{i}", "in", "東京") for i in range(200)] + [("e0", "in", "東京")]
    direct = tmp_path / "year=2020" / "direct.parquet"
    direct.parent.mkdir()
    columns = zip(*triples[900:1500], strict=True)
    pq.write_table(
        pa.table(dict(zip(("Subject", "Predicate", "Object"), columns, strict=True))), direct
    )
    side = {
        "attributes": [(h, f"a{len(t)}", t) for h, _, t in triples[:1200] + unusual + unusual],
        "types": [(h, r) for h, r, _ in triples[:1200] + unusual],
        "names": [(name, name.upper()) for name in UNUSUAL_IDS]
        + [("東京", "Tokyo"), ("r1", "one")],
    }
    config = {"method": "aeke", "prepare": {"shard_rows": 512, "negatives": 4}}
    results = []
    for engine in ("spark", "duckdb"):
        out = tmp_path / f"{engine} [1] {{a,b}}* 100%25 é" / "a=b"
        aeke.audit(triples[:400] + unusual[:5], out, config=config, epochs=1)
        inputs = [
            build_statements(triples[200:1000] + unusual + unusual + loops + hubs + hubs),
            direct,
        ]
        results.append(aeke.prepare_graph(inputs, out, **side, config=config, engine=engine))
    assert results[0].manifest.read_metadata.direct_scans
    assert "shard=" in results[0].manifest.get_files("triples")[0].path  # Spark's file layout
    assert_same_shards(*results)
    names = results[0].manifest.read("entities").filter(pa.compute.field("present"))["name"]
    assert set(UNUSUAL_IDS) <= set(names.to_pylist())


def test_no_task_gets_all_of_a_hub(spark):
    """A fifth of the statements have one head, and another fifth one tail."""
    engine = SparkEngine(spark.session.newSession())
    for name, value in {
        "spark.sql.autoBroadcastJoinThreshold": "-1",  # as for a dictionary of any real size
        "spark.sql.adaptive.coalescePartitions.enabled": "false",
        "spark.sql.shuffle.partitions": "16",
    }.items():
        engine.session.conf.set(name, value)
    engine.create_view("entities", "SELECT id, concat('e', id) AS name FROM range(5000)")
    engine.create_view("relations", "SELECT 0 AS id, 'r' AS name")
    engine.create_view("hubs", "SELECT * FROM entities WHERE id < 2")
    engine.create_view(
        "statements",
        """SELECT concat('e', if(id % 5 = 0, 0, id)) AS head, 'r' AS relation,
                  concat('e', if(id % 5 = 1, 1, 4999 - id)) AS tail FROM range(2, 4998)""",
    )

    def get_max_task_rows(hubs):
        statements = ids.build_encoded_statements_query([], hubs)
        tasks = f"SELECT spark_partition_id() AS task FROM ({statements})"
        return max(n for (n,) in engine.fetch_rows(f"SELECT count(*) FROM ({tasks}) GROUP BY task"))

    assert get_max_task_rows(hubs=True) < 500 < 1000 < get_max_task_rows(hubs=False)
    engine.close()


def test_a_file_that_an_executor_cannot_see_is_reported(spark, tmp_path):
    file = tmp_path / "gone.parquet"
    pq.write_table(pa.table({"id": [1], "name": ["a"]}), file)
    spark.load_parquet("gone", [Scan([str(file)], {"id": "id", "name": "name"})], ID_NAME_SCHEMA)
    file.unlink()
    with pytest.raises(InputError, match=r"cannot see .*gone\.parquet.*every node mounts"):
        spark.fetch_rows("SELECT * FROM gone")


def test_shards_written_to_another_disk_are_an_error(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "aeke.engines.spark.to_hadoop_url", lambda _: f"file://{tmp_path}/elsewhere"
    )
    with pytest.raises(InputError, match=r"executors wrote 3 rows, but .* has 0"):
        spark.write_shards(
            "SELECT id, 0 AS shard FROM range(3)", Location.of(tmp_path / "here"), ["id"]
        )


def test_a_write_is_cancelled_when_the_lease_is_taken(spark, tmp_path, monkeypatch):
    monkeypatch.setattr("aeke.engines.spark.POLL_INTERVAL_SECONDS", 0.05)
    workspace, engine = Workspace.create(tmp_path), SparkEngine(spark.session)
    competing_lease = (workspace.root / "locks").locate_entry(2)
    with workspace.hold_lease():
        threading.Timer(1, competing_lease.write_json, [{"name": "other"}]).start()
        with pytest.raises(LeaseLostError):
            engine.write_shards(ENDLESS_QUERY, workspace.root / "work", ["id"])
        engine.close()  # it returns only if the job is cancelled
    assert list(tmp_path.rglob("*.parquet")) == []


def test_a_query_without_executors_times_out(spark, monkeypatch, progress_notes):
    """A local Spark lists only its driver, as does a cluster that has no free cores."""
    monkeypatch.setattr("aeke.engines.spark.POLL_INTERVAL_SECONDS", 0.05)
    engine = SparkEngine(spark.session, executor_timeout_seconds=0.1)
    monkeypatch.setattr("aeke.engines.spark.is_local_master", lambda _: False)
    with pytest.raises(UnavailableError, match="has no executor"):
        engine.fetch_rows(ENDLESS_QUERY)
    engine.close()
    assert progress_notes == ["Waiting up to 0.1 s for a Spark executor."]


def test_s3a_uses_the_aws_configuration_unless_hadoop_has_its_own(spark, tmp_path, monkeypatch):
    provider = "fs.s3a.aws.credentials.provider"
    context_settings = spark.session.sparkContext._jsc.hadoopConfiguration()

    def get_hadoop_setting(name):
        with open_spark_session(Location.of(tmp_path), None) as session:
            return session._jsparkSession.sessionState().newHadoopConf().get(name)

    monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9000")  # never contacted
    assert get_hadoop_setting("fs.s3a.endpoint") == "http://127.0.0.1:9000"
    assert get_hadoop_setting(provider).endswith(".credentials.DefaultCredentialsProvider")
    context_settings.set(provider, "com.example.Provider")
    try:
        assert get_hadoop_setting(provider) == "com.example.Provider"
    finally:
        context_settings.unset(provider)


def test_a_failure_is_reported_without_the_java_stack(spark):
    with pytest.raises(AekeError, match="the cause") as failure:
        spark.fetch_rows("SELECT raise_error('the cause') FROM range(1)")
    assert "\tat " not in str(failure.value)


def test_s3_reaches_spark_as_s3a_and_a_missing_connector_is_reported(spark):
    assert to_hadoop_url("s3://graphs/s3://x") == "s3a://graphs/s3://x"
    with pytest.raises(InputError, match="hadoop-aws"):
        spark.load_parquet(
            "remote", [Scan(["s3://graphs/a.parquet"], {"id": "id"})], ID_NAME_SCHEMA
        )


def test_a_local_spark_listens_on_loopback_only(spark):
    java = psutil.Process(spark.session.sparkContext._gateway.proc.pid)
    hosts = {c.laddr.ip for c in java.net_connections() if c.status == psutil.CONN_LISTEN}
    assert hosts
    assert hosts <= LOOPBACK_ADDRESSES


def test_every_setting_for_a_billion_triples_is_valid(spark):
    text = (Path(__file__).parents[2] / "cluster/spark-billion.conf").read_text()
    settings = dict(re.findall(r"(?m)^(spark\.\S+)\s+(\S+)$", text))
    assert len(settings) == len(re.findall(r"(?m)^[^#\n]", text))
    jvm = spark.session._jvm
    entries = jvm.org.apache.spark.internal.config.ConfigEntry
    for name, value in settings.items():
        if not name.startswith("spark.hadoop."):  # Spark passes these to Hadoop unchecked
            entry = entries.findEntry(name)
            assert entry is not None, name
            if not name.lower().endswith("class"):  # the classes are in packages not installed
                entry.valueConverter().apply(value)
    jars = [jar.name for jar in Path(jvm.System.getenv("SPARK_HOME"), "jars").iterdir()]
    hadoop = re.search(r"hadoop-client-api-([\d.]+)\.jar", json.dumps(jars))[1]
    assert f"hadoop-aws:{hadoop}" in settings["spark.jars.packages"]
