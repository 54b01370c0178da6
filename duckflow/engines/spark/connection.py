"""The connection to Spark, through Spark Connect or a driver of its own."""

import atexit
import logging
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import import_module
from typing import Any
from urllib.parse import quote

from duckflow.core.errors import EngineError, Place, ProjectError, needing
from duckflow.core.project import Target
from duckflow.core.secrets import redact
from duckflow.core.settings.targets import SparkSettings

# The translation counts on these.
SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "false",
    "spark.sql.caseSensitive": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.decimalOperations.allowPrecisionLoss": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.variable.substitute": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
}
_QUIET = {"spark.ui.showConsoleProgress": "false", "spark.log.level": "OFF"}
_CAUSE = re.compile(r"\[([A-Z_.]+)\] (.*?) SQLSTATE", re.DOTALL)


class Connection:
    """One for all threads. It connects when it is first used."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._session: Any = None
        self._opening = threading.Lock()

    @property
    def spark(self) -> Any:
        with self._opening:
            if self._session is None:
                self._session = self._open()
                atexit.register(self.close)  # Left open, gRPC's channel hangs the interpreter.
            return self._session

    def _open(self) -> Any:
        with needing("a target of type spark", "spark"):
            from pyspark.logger import PySparkLogger
            from pyspark.sql import SparkSession
        warnings.filterwarnings("ignore", module="pyspark")
        for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
            PySparkLogger.getLogger(name).setLevel(logging.CRITICAL)  # They print each error again.
        options = self._target.options.of_kind(SparkSettings)
        settings = SETTINGS | {key: _setting(value) for key, value in self._target.settings.items()}
        for key in (key for key, value in SETTINGS.items() if settings[key] != value):
            message = f"`{key}` must be {SETTINGS[key]} for Spark to give DuckDB's results"
            raise ProjectError(message, Place("profiles.yml"))
        try:
            if options.master:
                builder = SparkSession.builder.master(options.master).appName("duckflow")
                return builder.config(map=_QUIET | settings).getOrCreate()
            return _connected(str(options.remote), settings)
        except Exception as error:
            where = str(options.master or options.remote)
            message = f"cannot use Spark at {where.partition(';')[0]}: {explain(error)}"
            raise ProjectError(message, Place("profiles.yml")) from None

    @contextmanager
    def explaining(self) -> Iterator[Any]:
        """The Spark session, whose errors become EngineErrors."""
        spark = self.spark
        try:
            yield spark
        except Exception as error:
            if not type(error).__module__.startswith(("pyspark", "py4j", "grpc", "pyarrow")):
                raise
            raise EngineError(explain(error)) from None

    @cached_property
    def is_sail(self) -> bool:
        """Sail cannot tell which file a row is from, and spells paths another way."""
        try:
            with self.explaining() as spark:
                return not spark.sql("select input_file_name()").schema
        except EngineError as error:
            if "input_file_name" not in str(error):
                raise
            return True

    def spelt(self, path: str) -> str:
        """Exactly this file, whatever its signs and the default file system."""
        scheme, _, rest = path.rpartition("://")
        if self.is_sail:
            return f"{scheme or 'file'}://{quote(rest, safe='/=@:')}"
        return self.folder(re.sub(r"[][{}*?\\]", r"\\\g<0>", path))

    def folder(self, path: str) -> str:
        """A folder to write, in which no sign is a pattern."""
        if self.is_sail:
            return self.spelt(path) + "/"
        scheme, _, rest = path.rpartition("://")
        return f"{'s3a' if scheme == 's3' else scheme or 'file'}://{rest}"

    def write(self, frame: Any, path: str, aggregates: Sequence[str]) -> list[Any]:
        """Write Parquet. The aggregates of its rows, where Spark could take them on the way."""
        if self.is_sail:
            frame.write.parquet(self.folder(path))
            return []
        package = (
            "pyspark.sql"
            if self._target.options.of_kind(SparkSettings).master
            else "pyspark.sql.connect"
        )
        expr = import_module(f"{package}.functions").expr
        observation = import_module(f"{package}.observation").Observation()
        wanted = [expr(sql).alias(f"a{n}") for n, sql in enumerate(aggregates)]
        frame.observe(observation, *wanted).write.parquet(self.folder(path))
        return [value for _, value in sorted(observation.get.items())]

    def interrupt(self) -> None:
        if self._session:
            with suppress(EngineError), self.explaining() as spark:
                spark.interruptAll()

    def close(self) -> None:
        if self._session:
            with suppress(EngineError), self.explaining() as spark:
                spark.stop()
            self._session = None
            atexit.unregister(self.close)


def _connected(remote: str, settings: dict[str, str]) -> Any:
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession

    spark = SparkSession(remote)
    # The usual ten minutes of retries are for a job that has begun, not for a wrong address.
    patient = spark.client.get_retry_policies()
    spark.client.set_retry_policies([DefaultPolicy(max_retries=3)])
    for key, value in settings.items():
        spark.conf.set(key, value)
    spark.client.set_retry_policies(patient)
    return spark


def _setting(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def explain(error: BaseException) -> str:
    """The innermost cause, without Java's stack or advice that is for Spark's own SQL."""
    text = str(error)
    if found := re.search(r'details = "(.*)"', text):
        text = found[1]
    elif causes := _CAUSE.findall(text):
        code, message = causes[-1]
        below = re.findall(r"Caused by: [\w.$]+: (.*)", text[text.rindex(message) :])
        text = f"{message} {below[-1]}" if below and code != "USER_RAISED_EXCEPTION" else message
    text = re.split(r"\s*JVM stacktrace|\n\tat | Use [`']try_| If necessary set", text)[0]
    return redact(text.strip())
