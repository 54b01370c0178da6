"""Servers that the tests start on 127.0.0.1, once for each test process.

`make services` installs them. A test whose server or driver is missing is skipped, unless
DUCKFLOW_REQUIRE_SERVERS is set: then it fails.
"""

import glob
import importlib
import itertools
import json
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
AZURE_KEY = "bWFkZS11cC1mb3ItdGhlLXRlc3Rz"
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


@dataclass(frozen=True)
class MySql:
    port: int
    database: str = "mysql"

    @property
    def url(self):
        return f"mysql://tester:{PASSWORD}@{HOST}:{self.port}/{self.database}"

    def sql(self, statement):
        login = {"user": "tester", "password": PASSWORD, "database": self.database}
        connect = driver("pymysql").connect
        with connect(host=HOST, port=self.port, autocommit=True, **login) as connection:
            cursor = connection.cursor()
            cursor.execute(statement)
            return list(cursor.fetchall())


@pytest.fixture(scope="session")
def mysql_server():
    driver("pymysql"), driver("sqlalchemy")
    mysqld, server = program("mysqld"), MySql(*free_ports(1))
    with home() as folder:
        command = [mysqld, "--no-defaults", f"--datadir={folder}/data", "--performance-schema=OFF"]
        command += ["--skip-log-bin", "--innodb-flush-method=nosync", "--innodb-doublewrite=OFF"]
        command += ["--user=root"] * (os.geteuid() == 0)
        subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
        (folder / "start.sql").write_text(
            f"create user tester identified by '{PASSWORD}';\ngrant all on *.* to tester with grant option;\n"
        )
        command += [f"--bind-address={HOST}", f"--port={server.port}", f"--socket={folder}/socket"]
        command += ["--mysqlx=OFF", "--local-infile=1", f"--init-file={folder}/start.sql"]
        with running(command, folder, lambda: server.sql("select 1")):
            yield server


@pytest.fixture
def mysql(mysql_server):
    name = fresh_name()
    mysql_server.sql(f"create database {name}")
    return replace(mysql_server, database=name)


@dataclass(frozen=True)
class ObjectStore:
    kind: str
    port: int
    bucket: str = "lake"

    @property
    def options(self):
        """Its own endpoint and made-up credentials, so that no client looks for real ones."""
        endpoint = f"http://{HOST}:{self.port}"
        return {
            "s3": {"endpoint_url": endpoint, "key": "tester", "secret": PASSWORD},
            "gs": {"endpoint_url": endpoint, "token": "anon", "project": "test"},
            "az": {
                "connection_string": "DefaultEndpointsProtocol=http;AccountName=tester;"
                f"AccountKey={AZURE_KEY};BlobEndpoint={endpoint}/tester;"
            },
        }[self.kind]

    @property
    def files(self):
        """The store's own client."""
        module, name = {
            "s3": ("s3fs.core", "S3FileSystem"),
            "gs": ("gcsfs.core", "GCSFileSystem"),
            "az": ("adlfs", "AzureBlobFileSystem"),
        }[self.kind]
        return getattr(driver(module), name)(**self.options, use_listings_cache=False)

    def create_bucket(self):
        self.files.mkdir(self.bucket)
        self.files.pipe_file(f"{self.bucket}/ready", b"yes")


@contextmanager
def start_s3():
    driver("aiobotocore")
    weed, ports = program("weed"), free_ports(8)
    store = ObjectStore("s3", ports[0])
    rights = {"name": "tester", "credentials": [{"accessKey": "tester", "secretKey": PASSWORD}]}
    anyone = {"name": "anonymous", "actions": ["Read:public", "List:public"]}
    identities = [{**rights, "actions": ["Admin", "Read", "Write", "List"]}, anyone]
    with home() as folder:
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        command = [weed, "server", "-s3", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}"]
        command += ["-master.telemetry=false", "-s3.config=s3.json", "-s3.port.iceberg=0"]
        command += ["-volume.max=100", "-master.volumeSizeLimitMB=1024"]
        command += ["-master.electionTimeout=200ms", "-master.heartbeatInterval=50ms"]
        parts = itertools.product(("s3", "master", "volume", "filer"), ("port", "port.grpc"))
        command += [f"-{a}.{b}={port}" for (a, b), port in zip(parts, ports, strict=True)]

        def ready():
            listens(store.port)
            with suppress(FileExistsError):
                store.files.mkdir(store.bucket)
            store.files.pipe_file(f"{store.bucket}/ready", b"yes")

        with running(command, folder, ready):
            yield store


@pytest.fixture(scope="session")
def s3():
    with start_s3() as store:
        yield store


@pytest.fixture(scope="session")
def azure():
    driver("adlfs")
    store = ObjectStore("az", *free_ports(1))
    command = [program("azurite-blob"), "--blobHost", HOST, "--blobPort", store.port, "--silent"]
    command += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"]
    env = {**os.environ, "AZURITE_ACCOUNTS": f"tester:{AZURE_KEY}"}
    with home() as folder, running(command, folder, lambda: listens(store.port), env=env):
        store.create_bucket()
        yield store


@pytest.fixture(scope="session")
def gcs():
    driver("gcsfs")
    store = ObjectStore("gs", *free_ports(1))
    command = [program("gcp-storage-emulator"), "start", "-H", HOST, "--port", store.port, "-qM"]
    with home() as folder, running(command, folder, lambda: listens(store.port)):
        store.create_bucket()
        yield store


@pytest.fixture(scope="session")
def dynamodb_port():
    driver("botocore")
    [port] = free_ports(1)
    command = [program("moto_server"), "-H", HOST, "-p", port]
    with home() as folder, running(command, folder, lambda: listens(port)):
        yield port


@pytest.fixture(scope="session")
def bigquery_port():
    driver("google.cloud.bigquery")
    emulator, (port, grpc_port) = Path(program("bqemulator")), free_ports(2)
    command = [emulator, "start", "--rest-host", HOST, "--rest-port", port, "--grpc-host", HOST]
    command += ["--grpc-port", grpc_port, "--log-level", "error"]
    # From their wheels, or it would download them.
    extensions = "import duckdb_extensions as e; list(map(e.import_extension, ['spatial', 'avro']))"
    with home() as folder:
        env = {**os.environ, "HOME": str(folder)}
        subprocess.run([emulator.with_name("python"), "-c", extensions], env=env, check=True)
        with running(command, folder, lambda: listens(port), env=env):
            yield port


@pytest.fixture(scope="session")
def kafka_port():
    """librdkafka's mock cluster, which lives as long as the client that asked for it."""
    owner = driver("confluent_kafka").Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = owner.list_topics(timeout=10).brokers.values()
    yield broker.port
