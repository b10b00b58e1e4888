import http.server
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aeke.store.location import Location
from aeke.store.redaction import redact_secrets

REDACTED = {
    "https://ann:pw@host/a.tsv?token=1": "https://host/a.tsv",
    "https://ghp_token@host/a.tsv": "https://host/a.tsv",
    "sftp://ann:p@ss@host/a@b/work?token=1": "sftp://b/work",
    "https://u:p@ss/word@host/x": "https://host/x",
    "https://u:pw@host/x?token=a@b": "https://host/x",
    "http://u:12/word@host/x": "http://host/x",
    "git://u:pw@host/x": "git://host/x",
    "https://host/a;jsessionid=1?id=Q5": "https://host/a",
    "'https://host/a;page=2;sid=1': refused": "'https://host/a;page=2': refused",
    "jdbc:sqlserver://db;User Id=a;password={p; w}": "jdbc:sqlserver://db",
    "jdbc:derby:db;password=p?w": "jdbc:derby:db",
    "s3://AKIA:se/cr+et@bucket/key": "s3://bucket/key",
    "ftp://ann:two words#?@host/a": "ftp://host/a",
    "ftp://ann:#1@host/a": "ftp://host/a",
    "https://ann@corp.org:pw@host/a": "https://host/a",
    "redis://:pw@host:6379": "redis://host:6379",
    "HTTPS://ann:pw@[::1]:80/a?Token=1": "HTTPS://[::1]:80/a",
    "/cwd/https:/ann:pw@host/a?sig=1": "/cwd/https:/host/a",
    "https://host/a?X-Amz-Credential=AKIA%2F1&X-Amz-Signature=f00": "https://host/a",
    "https://host/a?baretoken": "https://host/a",
    "https://host/a?token=ab#cd": "https://host/a",
    "https://host/a#access_token=1": "https://host/a",
    "https://host/a?id=Q5&unknown=1&title=X": "https://host/a?id=Q5&title=X",
    "https://host/a?id=Q5;token=1": "https://host/a",
    "https://host/a?id=1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upms": "https://host/a",
    "https://host/a?q=https%3A%2F%2Fann%3Apw%40other": "https://host/a",
    "https://host/a?title=Pat O'Brien&key=1": "https://host/a?title=Pat O'Brien",
    "https://host/my file.tsv?key=1": "https://host/my file.tsv",
    "abfs://data@account.dfs.core.windows.net/a?sv=1&sig=2": (
        "abfs://data@account.dfs.core.windows.net/a"
    ),
    "abfs://account:key@host/a": "abfs://host/a",
    "zip://a-?.tsv::simplecache::https://ann:pw@host/a.zip?sig=1": (
        "zip://a-?.tsv::simplecache::https://host/a.zip"
    ),
    "zip://a.tsv::https://host/a.zip?baretoken": "zip://a.tsv::https://host/a.zip",
    "403, url='http://host/a?token=1', from URL('ftp://a:b@c/d?e=f').": (
        "403, url='http://host/a', from URL('ftp://c/d')."
    ),
    '{"a":"http://host/a?token=1","b":2}': '{"a":"http://host/a","b":2}',
    "http://host/a?token=1: no such file.": "http://host/a: no such file.",
    "Max retries exceeded with url: /a?delegation=1 (refused)": (
        "Max retries exceeded with url: /a (refused)"
    ),
}
UNCHANGED = [
    "https://www.wikidata.org/w/index.php?title=Q5&oldid=12#P31",
    "https://host/wiki?title=List_of_sovereign_states_in_the_1990s",
    "https://host/wiki?title=Mercury_(planet)",
    "http://www.w3.org/2000/01/rdf-schema#label",
    "<http://www.w3.org/2000/01/rdf-schema#>",
    "https://medium.com/@ann/post",
    "http://host:8080/a failed. Write to ann@host.",
    "https://host/wiki/Steins;Gate; see above",
    "s3://bucket/a;day=1/g.tsv",
    "http://[::1]:8080/a@b",
    "http://host: refused. Write to ann@host.",
    "abfs://container@account.dfs.core.windows.net/work",
    "github://org:repo@main/a.tsv",
    "s3://bucket/part-?.tsv",
    "s3://bucket/day-?/year=2020/a#1.tsv",
    "/data/ann:x@y/what?token=1",
    "",
]


@pytest.mark.parametrize(("text", "expected"), REDACTED.items())
def test_credentials_are_removed(text, expected):
    assert redact_secrets(text) == expected
    assert redact_secrets(expected) == expected


@pytest.mark.parametrize("text", UNCHANGED)
def test_text_without_credentials_is_unchanged(text):
    assert redact_secrets(text) == text


@given(
    password=st.text("aZ9!$%&'()*+,;=-._~@", max_size=12),
    token=st.text("aZ9%+/=-._~", max_size=12),
    template=st.sampled_from(["{}", "cannot open '{}': refused", "zip://a::{}", "({0}, {0})"]),
)
def test_any_password_and_token_are_removed(password, token, template):
    url = f"https://ann:{password}x@host/a.tsv?auth={token}x"
    assert redact_secrets(template.format(url)) == template.format("https://host/a.tsv")


def test_the_log_of_an_http_retry_has_no_credentials(caplog):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(503)
            self.send_header("Retry-After", "0")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://ann:SECRET@127.0.0.1:{server.server_port}/c.toml?token=SECRET"
        with pytest.raises(OSError, match=r"c\.toml"):
            Location.of(url).read_bytes()
        server.shutdown()
    assert "503" in caplog.text
    assert "SECRET" not in caplog.text
    assert "Basic" not in caplog.text
