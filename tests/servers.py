"""Servers that the tests start on 127.0.0.1, once for each test process.

`make services` installs them. A test whose server or driver is missing is skipped, unless
DUCKFLOW_REQUIRE_SERVERS is set: then it fails.
"""

import glob
import importlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

HOST = "127.0.0.1"
PASSWORD = "pw-7f3a9c51"
SERVICES = Path(__file__).parent.parent / ".services"
_FOLDERS = [
    *(str(SERVICES / folder) for folder in ("conda/bin", "python/bin", "node/node_modules/.bin")),
    *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True),
    os.environ.get("PATH", ""),
]
_START_SECONDS = 120
_numbers = itertools.count(1)


def missing(what):
    reason = f"{what} is not installed; `make services` installs it"
    if os.environ.get("DUCKFLOW_REQUIRE_SERVERS"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    return shutil.which(name, path=os.pathsep.join(_FOLDERS)) or missing(name)


def driver(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return missing(name)


def fresh_name():
    return f"test{next(_numbers)}"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def listens(port):
    socket.create_connection((HOST, port), timeout=1).close()


@contextmanager
def home(user=None):
    """Not under pytest's own folder, which other users cannot enter."""
    with tempfile.TemporaryDirectory(prefix="duckflow-server-") as folder:
        if user:
            shutil.chown(folder, user)
        yield Path(folder)


@contextmanager
def running(command, folder, ready, stop=signal.SIGKILL, **options):
    """Run a server until the block ends. `ready` raises for as long as it does not answer."""
    log = folder / "server.log"
    with log.open("wb") as out:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=out,
            start_new_session=True, **options,
        )  # fmt: skip
    try:
        deadline = time.monotonic() + _START_SECONDS
        while True:
            try:
                ready()
                break
            except Exception as error:
                if process.poll() is not None or time.monotonic() > deadline:
                    message = f"{command[0]} did not start:\n{log.read_text()[-2000:]}"
                    raise RuntimeError(message) from error
                time.sleep(0.1)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, stop)
        process.wait()


@dataclass(frozen=True)
class Postgres:
    port: int
    database: str = "postgres"

    @property
    def url(self):
        return f"postgresql://tester:{PASSWORD}@{HOST}:{self.port}/{self.database}"

    def sql(self, statement):
        """Run one statement; its rows."""
        with driver("psycopg").connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def new_database(self):
        name = fresh_name()
        self.sql(f"create database {name}")
        return replace(self, database=name)


@contextmanager
def start_postgres():
    driver("psycopg")
    initdb, server = program("initdb"), Postgres(*free_ports(1))
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with home(user) as folder:
        (folder / "password").write_text(PASSWORD)
        options = "-D data -U tester --pwfile password -A password -E UTF8 --no-locale --no-sync"
        subprocess.run(
            [initdb, *options.split()], cwd=folder, user=user, check=True, capture_output=True
        )
        command = [program("postgres"), "-D", "data", "-h", HOST, "-p", server.port, "-k", "", "-F"]
        with running(command, folder, lambda: server.sql("select 1"), signal.SIGQUIT, user=user):
            yield server


@pytest.fixture(scope="session")
def postgres_server():
    with start_postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """An empty database: its `url`, and `sql` to run a statement in it."""
    return postgres_server.new_database()
