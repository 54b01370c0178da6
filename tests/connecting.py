"""What the connectors' tests share: projects with a connection, and a line that can be cut."""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass

from harness import TABLE, Folder
from servers import HOST, PASSWORD, fresh_name

VALUES = {
    "wide": "-12345678901234567890123456789.123456789::decimal(38,9)",
    "tiny": "0.000000001::decimal(38,9)",
    "money": "1234567890.10::decimal(12,2)",
    "big": "(-9223372036854775808)::bigint",
    "total": "12345678901234::hugeint",
    "ratio": "0.1::double + 0.2",
    "yes": "true",
    "words": "'it''s \\N 50% \"é\" 🦆' || chr(9) || chr(10) || chr(13) || ' '",
    "empty": "''",
    "digits": "'007'",
    "bytes": "'\\x00\\xFFa'::blob",
    "no_bytes": "''::blob",
    "day": "date '0999-12-31'",
    "clock": "time '23:59:59.000001'",
    "wall": "timestamp '1969-12-31 23:59:59.999999'",
    "moment": "timestamptz '2026-03-29 01:30:00.123456+05:45'",
    "uid": "'00112233-4455-6677-8899-aabbccddeeff'::uuid",
    "doc": """'{"a": [1, null, "x"]}'::json""",
    "items": "['a,b', '', 'NULL']",
    "parts": "{'n': 1.50::decimal(4,2), 's': 'x'}",
}


def profile(target="dev", **output):
    return {"profiles.yml": {"shop": {"target": target, "outputs": {target: output}}}}


def sources(**tables):
    listed = [{"name": name, **settings} for name, settings in tables.items()]
    return {"models/sources.yml": {"sources": [{"name": "raw", "tables": listed}]}}


def exported(select, *exports, model="m"):
    described = {"models": [{"name": model, "exports": list(exports)}]}
    return {f"models/{model}.sql": TABLE + select, f"models/{model}.yml": described}


def pairs(*rows):
    return f"select * from (values {', '.join(map(repr, rows))}) as t(id, v)"


def export_of(run):
    [node] = [node for node in json.loads(run.out)["nodes"] if node["kind"] == "export"]
    return node["status"], node["rows"]


def assert_no_secret(project, *runs, secret=PASSWORD):
    for run in runs:
        assert secret not in run.out + run.err
    for path in project.root.rglob("*"):
        if path.is_file() and path.name != "profiles.yml":
            assert secret.encode() not in path.read_bytes(), path


@dataclass
class Attached:
    """A project with a database attached as `db`, and a table there to export to."""

    project: Folder
    entry: dict
    schema: str = ""
    port: int | None = None

    def __post_init__(self):
        self.name = fresh_name()
        self.table = ".".join(filter(None, ["db", self.schema, self.name]))
        self.attach(self.entry)
        self.reader = Folder(self.project.root.with_name("reader"))
        self.reader.write(profile(attach=[{"alias": "db", **self.entry}]))

    def attach(self, entry, **more):
        self.project.write(profile(attach=[{"alias": "db", **entry}], **more))

    def through(self, line):
        text = json.dumps(self.entry).replace(f":{self.port}", f":{line.port}")
        self.attach(json.loads(text))

    def export(self, select, code=0, **settings):
        self.project.write(exported(select, {"table": self.table, **settings}))
        return self.project.build(code=code)

    def rows(self, items="*"):
        return self.reader.rows(f"select {items} from {self.table} order by all")


class Line:
    """Passes connections on to a server's port, and cuts them on request."""

    def __init__(self, port):
        self._to, self._listener = port, socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self.connections = self.cuts = self.received = 0
        self.mend()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, after=0, marker=None, times=10**6, lose_answer=False):
        """Each connection that has sent `after` bytes, or that sends the `marker`."""
        self._after, self._marker, self._left, self._loses_answer = (
            after,
            marker,
            times,
            lose_answer,
        )

    def cut_an_answer(self, after):
        """The first connection that has received so many bytes."""
        self._longest_answer = after

    def mend(self):
        self.cut(times=0)
        self._longest_answer = None

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                self.connections += 1
                server, doomed = socket.create_connection((HOST, self._to)), threading.Event()
                for ends in ((client, server, True), (server, client, False)):
                    threading.Thread(target=self._pass, args=(*ends, doomed), daemon=True).start()

    def _pass(self, source, sink, is_request, doomed):
        sent = 0
        with suppress(OSError):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 16)) and (is_request or not doomed.is_set()):
                sent += len(data)
                self.received += 0 if is_request else len(data)
                if not is_request and sent > (self._longest_answer or sent):
                    self._longest_answer, self.cuts = None, self.cuts + 1
                    break
                is_due = self._marker in data if self._marker else sent > self._after
                if is_request and is_due and self._left > 0:
                    self._left, self.cuts = self._left - 1, self.cuts + 1
                    if not self._loses_answer:
                        break
                    doomed.set()
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()
