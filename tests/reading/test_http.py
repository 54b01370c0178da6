import threading
import zlib
from email.utils import parsedate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pyarrow as pa
import pytest
from connecting import sources
from one_source import lay_out, workbook

from duckflow.connectors import faults

CSV = b"id\n1\n2\n"


class Server(ThreadingHTTPServer):
    """Answers with `script`'s entries in turn, and then with `body` and `headers`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.body, self.headers, self.script, self.asked, self.sent = (
            CSV,
            {"ETag": '"1"'},
            [],
            [],
            0,
        )
        self.url = f"http://127.0.0.1:{self.server_port}/t.csv"
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.asked.append(self.headers)
        step = server.script.pop(0) if server.script else None
        if step == "hang":
            server.closing.wait(5)
            return
        known = {self.headers["If-None-Match"], self.headers["If-Modified-Since"]}
        is_fresh = not step and known & set(server.headers.values())
        status = (
            step
            if isinstance(step, int)
            else 302
            if step and "://" in step
            else 304
            if is_fresh
            else 200
        )
        self.send_response(status)
        for name, value in {
            **server.headers,
            "Content-Length": len(server.body),
            "Location": step,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        if status != 304:
            server.sent += 1
            self.wfile.write(server.body[:-2] if step == "cut" else server.body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setattr(faults, "PAUSES", (0, 0, 0))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    servers = []
    yield lambda: servers.append(Server()) or servers[-1]
    for server in servers:
        server.closing.set()
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize(
    ("header", "old", "new"),
    [
        ("ETag", '"1"', '"2"'),
        ("Last-Modified", "Mon, 05 Jan 2026 10:00:00 GMT", "Tue, 06 Jan 2026 10:00:00 GMT"),
    ],
)
def test_a_file_is_fetched_again_only_when_it_has_changed(project, serve, header, old, new):
    server = serve()
    server.headers = {header: old}
    lay_out(project, {}, path=server.url)
    project.build()
    assert (project.build().ran, server.sent) == ({}, 1)
    server.body, server.headers = b"id\n3\n", {header: new}
    project.build()
    assert project.rows("from raw.t") == [(3,)]


def test_passing_faults_are_tried_again(project, serve):
    server = serve()
    server.script = [503, "cut", "hang"]
    lay_out(project, {}, path=server.url, timeout=0.3)
    project.build()
    assert project.rows("from raw.t") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("script", "words"), [(["cut"] * 4, "tried 4 times"), ([404], "404 Not Found"), ([206], "206")]
)
def test_a_failed_download_leaves_the_last_good_rows(project, serve, script, words):
    server = serve()
    lay_out(project, {}, path=server.url)
    project.build()
    server.body, server.script = b"id\n7\n8\n9\n", script
    assert words in project.build(code=1).err
    assert project.rows("from raw.t") == [(1,), (2,)]


def test_headers_go_to_their_own_server_and_nowhere_else(project, serve):
    server, other = serve(), serve()
    server.script = [other.url]
    lay_out(
        project,
        {},
        path=server.url + "?sig={{ env_var('S') }}",
        headers={"X-Auth": "{{ env_var('H') }}"},
    )
    env = {"S": "signed-1234", "H": "header-5678"}
    said = project.build(env=env).err
    assert (server.asked[0]["X-Auth"], other.asked[0]["X-Auth"]) == ("header-5678", None)
    server.script = [403]
    said += project.build(env=env, code=1).err
    stored = b"".join(path.read_bytes() for path in project.root.rglob("*") if path.is_file())
    assert [secret for secret in env.values() if secret in said or secret.encode() in stored] == []


def test_a_url_can_be_queried_without_a_project(project, serve):
    assert project.rows(f"select sum(id) from '{serve().url}'") == [(3,)]


class Site(ThreadingHTTPServer):
    """Answers each path with its entry in `pages`: a body, headers and perhaps a status."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), SiteHandler)
        self.pages, self.asked, self.url = {}, [], f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class SiteHandler(Handler):
    def do_GET(self):
        self.server.asked.append(self.headers)
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        body, headers, status = (*self.server.pages[self.path], 200)[:3]
        since, changed = self.headers["If-Modified-Since"], headers.get("Last-Modified")
        is_older = since and changed and parsedate(changed) <= parsedate(since)
        if is_older or self.headers["If-None-Match"] == headers.get("ETag", 0):
            body, headers, status = b"", {}, 304
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        return body


@pytest.fixture
def sites(serve):
    with Site() as one, Site() as other:
        yield one, other
        one.shutdown(), other.shutdown()


@pytest.fixture
def site(sites):
    return sites[0]


def test_validators_are_sent_only_to_the_url_that_gave_them(project, site):
    lay_out(project, {}, path=f"{site.url}/latest.csv")
    for number in (1, 2):
        site.pages["/latest.csv"] = b"", {"Location": f"/{number}.csv"}, 302
        site.pages[f"/{number}.csv"] = b"id\n%d\n" % number, {"ETag": '"same"'}
        project.build()
        assert project.rows("from raw.t") == [(number,)]


def test_an_older_file_that_is_put_back_is_fetched(project, site):
    lay_out(project, {}, path=f"{site.url}/t.csv")
    for day in (6, 5):
        date = f"Mon, 0{day} Jan 2026 10:00:00 GMT"
        site.pages["/t.csv"] = b"id\n%d\n" % day, {"Last-Modified": date}
        project.build()
        assert project.rows("from raw.t") == [(day,)]


def packed(codec, data):
    return pa.compress(data, codec, asbytes=True)


MANY = b"id\n" + b"".join(b"%d\n" % n for n in range(3000))
ENCODED = {
    "gzip": packed("gzip", MANY[:50]) + packed("gzip", MANY[50:]),
    "zstd": packed("zstd", MANY[:50]) + packed("zstd", MANY[50:]),
    "br": packed("brotli", MANY),
    "deflate": zlib.compress(MANY),
    "Deflate": zlib.compress(MANY, wbits=-15),
    "deflate, gzip": packed("gzip", zlib.compress(MANY)),
}


@pytest.mark.parametrize("encoding", ENCODED)
def test_an_encoded_body_is_read_whole_or_not_at_all(project, site, encoding):
    query, body = f"select count(*) from '{site.url}/t.csv'", ENCODED[encoding]
    site.pages["/t.csv"] = body, {"Content-Encoding": encoding}
    assert project.rows(query) == [(3000,)]
    for length in (0, len(body) // 2, len(body) - 1):
        site.pages["/t.csv"] = body[:length], {"Content-Encoding": encoding}
        assert "is cut off" in project.run("query", query, code=1).err


def test_a_packed_file_that_is_served_as_encoded_and_an_unknown_encoding(project, site):
    query = f"select count(*) from '{site.url}/t.csv.gz'"
    for body in (ENCODED["gzip"], packed("gzip", ENCODED["gzip"])):
        site.pages["/t.csv.gz"] = body, {"Content-Encoding": "gzip"}
        assert project.rows(query) == [(3000,)]
    site.pages["/t.csv.gz"] = MANY, {"Content-Encoding": "compress"}
    assert '"compress", cannot be decoded' in project.run("query", query, code=1).err


@pytest.mark.parametrize(
    ("name", "page", "last"),
    [("t.json", b'[{"id": %d}]', b"[]"), ("t.csv", b"id\n%d\n", b"id\n"), ("t.jsonl", b'{"id": %d}\n', b"")],
)  # fmt: skip
def test_every_page_is_read_and_credentials_stay_with_their_server(
    project, sites, name, page, last
):
    site, other = sites
    links = '</x>; title="a, rel=next"; rel=first, <?p=2,3>; REL="last Next"'
    site.pages = {
        f"/{name}": (page % 1, {"Link": links, "ETag": '"1"'}),
        f"/{name}?p=2,3": (page % 2, {"Link": f"<{other.url}/3>; rel=next"}),
    }
    other.pages = {"/3": (page % 3, {"ETag": '"3"'})}
    address = site.url.replace("://", "://ann:pw-1234@")
    lay_out(project, {}, path=f"{address}/{name}", headers={"X-Auth": "header-5678"})
    project.build()
    assert project.rows("from raw.t") == [(1,), (2,), (3,)]
    assert all(asked["X-Auth"] and asked["Authorization"] for asked in site.asked)
    assert not any(asked["X-Auth"] or asked["Authorization"] for asked in other.asked)
    assert project.build().ran == {}
    other.pages["/3"][1]["Link"] = "</4>; rel=next"
    other.pages |= {"/4": (page % 4, {"Link": "</5>; rel=next"}), "/5": (last, {})}
    project.build()
    assert project.rows("from raw.t") == [(1,), (2,), (3,), (4,)]
    other.pages["/5"] = last, {"Link": "</3>; rel=next"}
    assert "lead in a circle" in project.build(code=1).err


@pytest.mark.parametrize(
    ("body", "rows"),
    [
        ("yield URL", [(1,), (2,)]),
        ("yield context.download(URL); yield context.download(URL + '?p=2')", [(1,), (2,)]),
        ("yield context.download(URL)", None),
    ],
)
def test_a_python_source_does_not_stop_before_the_last_page(project, site, body, rows):
    site.pages = {
        "/t.csv": (b"id\n1\n", {"Link": "<?p=2>; rel=next"}),
        "/t.csv?p=2": (b"id\n2\n", {}),
    }
    project.write(sources(t={"python": "steps/s.py:rows"}))
    project.write({"steps/s.py": f"URL = '{site.url}/t.csv'\ndef rows(context):\n    {body}\n"})
    if rows is None:
        assert "has a next page" in project.build(code=1).err
    else:
        project.build()
        assert project.rows("from raw.t order by id") == rows


def test_sources_share_a_url_and_one_download_of_it(project, site):
    site.pages["/b.xlsx"] = workbook(**{name: [["id"], [n]] for n, name in enumerate("abc")}), {}
    project.write(sources(**{n: {"path": f"{site.url}/b.xlsx", "sheet": n} for n in "abc"}))
    project.build("--threads", "3")
    assert len(site.asked) == 1
    assert project.rows("from raw.a, raw.b, raw.c") == [(0, 1, 2)]


def test_retry_after_may_be_a_date(project, site, monkeypatch):
    waits = []
    monkeypatch.setattr(faults, "time", SimpleNamespace(sleep=waits.append))
    site.pages["/t.csv"] = b"", {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, 429
    project.run("query", f"from '{site.url}/t.csv'", code=1)
    assert waits == [30, 30, 30]
