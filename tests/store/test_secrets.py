"""No message and no stored file shows the password or the token of a URL."""

import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import aeke
from aeke.errors import AekeError
from aeke.store.location import Location
from tests.graphs import generate_world
from tests.store.mock_filesystems import LoginFileSystem

SECRET = "hunter2"
FILES = {
    "/graph.tsv": "".join("\t".join(row) + "\n" for row in generate_world(people=40)),
    "/bad.tsv": "a\tr\tb\nonly\ttwo\n",
    "/small.toml": """
        repairs = false
        train.epochs = 0
        fusion = {signals = ["cardinality"], probes = ["slot"], networks = 1, steps = 1}
    """,
    "/syntax.toml": "seed =",
    "/unknown.toml": "sede = 1",
    "/range.toml": "seed = -1",
}


class FileHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        body = FILES.get(path, "").encode()
        statuses = {"forbidden": 403, "redirect": 302, "missing": 404}
        self.send_response_only(statuses.get(path[1:].partition(".")[0], 200))
        self.send_header("Location", f"/forbidden?signature={SECRET}")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


@pytest.fixture(scope="module")
def host():
    with ThreadingHTTPServer(("127.0.0.1", 0), FileHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def build_url(host, name):
    return f"http://ann:{SECRET}@{host}/{name}?token={SECRET}"


@pytest.mark.parametrize(
    ("argument", "name"),
    [
        *(("config", f"{stem}.toml") for stem in ("syntax", "unknown", "range")),
        *(("config", f"{stem}.toml") for stem in ("missing", "forbidden", "redirect")),
        *(("triples", f"{stem}.tsv") for stem in ("bad", "missing", "forbidden", "redirect")),
        ("out", "work"),
    ],
)
def test_an_exception_names_the_url_without_its_secrets(host, tmp_path, argument, name):
    arguments = {"triples": [("a", "r", "b")], "out": tmp_path, argument: build_url(host, name)}
    with pytest.raises(AekeError, match=f"http://{host}/{name}") as raised:
        aeke.prepare_graph(**arguments)
    assert SECRET not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "url",
    [
        f"ftp://ann:{SECRET}/{SECRET}@127.0.0.1:1/work",
        f"unknown://ann:{SECRET}@host/work",
        f"s3://key:{SECRET}/{SECRET}@graphs/work",
        f"s3://missing-bucket/work?X-Amz-Signature={SECRET}",
        f"s3://graphs/work?X-Amz-Signature={SECRET}",
        f"login://ann:{SECRET}@host/work",
    ],
)
def test_a_url_that_cannot_be_opened_is_named_without_its_secrets(s3, mock_filesystems, url):
    for action in (aeke.open, lambda url: Location.of(url).read_bytes()):
        with pytest.raises((AekeError, FileNotFoundError)) as raised:
            action(url)
        assert SECRET not in "".join(traceback.format_exception(raised.value))


def test_a_client_s_exception_is_redacted(mock_filesystems, monkeypatch):
    def fail_to_open(*arguments, **options):
        raise RuntimeError(f"403 from https://mirror/a?signature={SECRET}")

    monkeypatch.setattr(LoginFileSystem, "_open", fail_to_open)
    with pytest.raises(OSError, match=r"403 from https://mirror/a$") as raised:
        Location.of("login://host/a").write_bytes(b"rows")
    assert SECRET not in "".join(traceback.format_exception(raised.value))


def test_a_usage_error_is_redacted(cli, host):
    result = cli("info", "work", build_url(host, "extra"))
    assert (result.code, SECRET in result.err) == (2, False)
    assert f"http://{host}/extra" in result.err


@pytest.mark.usefixtures("real_report")
def test_no_command_prints_or_stores_a_secret(cli, host, mock_filesystems, tmp_path, monkeypatch):
    monkeypatch.setenv("AEKE_CACHE_DIR", str(tmp_path))
    base = f"login://ann:{SECRET}@host"
    workspace, graph = f"{base}/work", build_url(host, "graph.tsv")
    config = ("--config", build_url(host, "small.toml"))
    mock_filesystems.pipe("/in/graph.tsv", FILES["/graph.tsv"].encode() + b"ann\tlikes\tbob\n")
    commands = [
        (0, "audit", graph, "--out", workspace, *config),
        (0, "info", workspace),
        (0, "export", workspace, f"{base}/scores.tsv"),
        (2, "export", workspace, build_url(host, "scores.tsv")),
        (0, "sample", workspace, "--to", f"{base}/sheet.tsv"),
        (0, "score", workspace, "--triples", graph, "--to", f"{base}/candidates.tsv"),
        (0, "report", workspace, "--to", f"{base}/page.html"),
        (0, "refresh", workspace, f"{base}/in/*.tsv", *config),
        (0, "export", workspace, f"{base}/clean.tsv", "--what", "clean"),
        (0, "diff", workspace, "--to", f"{base}/diff.tsv"),
    ]
    for expected_code, *arguments in commands:
        for result in (cli(*arguments), cli(*arguments, "--json")):
            assert SECRET not in result.out + result.err, arguments
            assert result.code == expected_code, result.err
    result = cli("nightly", workspace, build_url(host, "redirect.tsv"))
    assert (result.code, SECRET in result.out + result.err) == (2, False)
    stored = mock_filesystems.cat(mock_filesystems.find("/"))
    assert b"login://host/work" in stored["/work/metrics.prom"]
    assert b"/redirect.tsv" in stored["/work/status.json"]
    assert [path for path, data in stored.items() if SECRET.encode() in data] == []
