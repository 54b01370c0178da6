"""Give Spark a temporary view of each thing that a statement reads."""

import codecs
from dataclasses import astuple, replace
from functools import reduce
from typing import Any
from urllib.parse import unquote, urlsplit

from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.errors import EngineError
from duckflow.core.fingerprint import digest
from duckflow.engines.spark.connection import Connection
from duckflow.engines.spark.transfers import Dataset
from duckflow.engines.spark.translation.terms import name, spark_type, text
from duckflow.ingest.inputs import NULL_PARTITION

_TYPES = {
    "boolean": "BOOLEAN", "tinyint": "TINYINT", "smallint": "SMALLINT", "int": "INTEGER",
    "bigint": "BIGINT", "float": "FLOAT", "double": "DOUBLE", "string": "VARCHAR", "binary": "BLOB",
    "date": "DATE", "timestamp": TIMESTAMPTZ, "timestamp_ntz": "TIMESTAMP",
}  # fmt: skip


def exposed(dataset: Dataset) -> tuple[Column, ...]:
    """The columns that SQL sees."""
    own = (*dataset.columns, *[Column("", "VARCHAR")] * len(dataset.keys))
    named = tuple(
        Column(f"c{n}", column.type, fields=column.fields) for n, column in enumerate(own)
    )
    return named + (Column("_file", "INTEGER"), Column("_line", "BIGINT")) * dataset.numbered


class Datasets:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._made: set[str] = set()

    @staticmethod
    def view_of(dataset: Dataset) -> str:
        return f"duckflow_{digest(astuple(dataset))}"

    def provide(self, dataset: Dataset) -> None:
        view = self.view_of(dataset)
        if view not in self._made:
            with self._connection.explaining():
                self._frame(dataset).createOrReplaceTempView(view)
            self._made.add(view)

    def describe(self, dataset: Dataset) -> list[Column]:
        with self._connection.explaining():
            return [_column(field.name, field.dataType) for field in self._read(dataset).schema]

    def _read(self, dataset: Dataset) -> Any:
        reader, paths = self._connection.spark.read.options(**dataset.options), dataset.paths
        if dataset.format == "table":
            return reader.table(paths[0])
        if dataset.format == "jdbc":
            return reader.format("jdbc").load()
        for path in (path for path in paths if path.rpartition("/")[2].startswith(("_", "."))):
            raise EngineError(f"Spark would ignore {path}, whose name starts with _ or a dot")
        spelt = [self._connection.spelt(path) for path in paths]
        if dataset.format == "text":
            return self._connection.spark.read.text(spelt, lineSep=dataset.options["lineSep"])
        schema = ", ".join(f"{name(c.name)} {spark_type(c)}" for c in dataset.columns)
        return reader.schema(schema).format(dataset.format).load(spelt)

    def _frame(self, dataset: Dataset) -> Any:
        values = [name(column.name) for column in dataset.columns]
        if dataset.format == "text":
            values = [_decoded(dataset.options["encoding"])]
        items = [f"{value} as c{n}" for n, value in enumerate(values)]
        if not dataset.keys and not dataset.numbered:
            return self._read(dataset).selectExpr(*items)
        place = ["monotonically_increasing_id() as _at"] * dataset.numbered
        frame = self._with_files(dataset, [*items, *place])
        kept = [f"c{n}" for n in range(len(items))]
        kept += [f"{_key(up)} as c{len(items) + n}" for n, up in enumerate(dataset.keys)]
        line = (
            "cast(row_number() over (partition by _file order by _block, _at) as bigint) as _line"
        )
        return frame.selectExpr(*kept, *["_file", line] * dataset.numbered)

    def _with_files(self, dataset: Dataset, items: list[str]) -> Any:
        """With each row's `_path` as a URL, and if they are numbered its `_file` and `_block`."""
        if self._connection.is_sail:
            frames = [
                self._read(replace(dataset, paths=(path,))).selectExpr(
                    *items, f"{text(self._connection.spelt(path))} as _path",
                    f"{n} as _file", "0 as _block",
                )
                for n, path in enumerate(dataset.paths)
            ]  # fmt: skip
            while len(frames) > 1:  # In pairs, since a plan can be only so deep.
                frames = [reduce(_union, frames[n : n + 2]) for n in range(0, len(frames), 2)]
            return frames[0]
        read = self._read(dataset)
        frame = read.selectExpr(
            *items, "_metadata.file_path as _path", "_metadata.file_block_start as _block"
        )
        if not dataset.numbered:
            return frame
        numbers = {path.rpartition("://")[2]: n for n, path in enumerate(dataset.paths)}
        urls = {url: unquote("".join(urlsplit(url)[1:3])) for url in read.inputFiles()}
        spelt = (url.replace("file:///", "file:/") for url in urls)
        pairs = ", ".join(
            f"({text(u)}, {numbers[p]})" for u, p in zip(spelt, urls.values(), strict=True)
        )
        files = self._connection.spark.sql(f"select * from values {pairs} as files(_path, _file)")
        return frame.join(files.hint("broadcast"), "_path", "left")


def _decoded(encoding: str) -> str:
    """A line as text, or NULL where its bytes are none. Spark knows few encodings itself."""
    if codecs.lookup(encoding).name.startswith("utf-8"):
        return "if(is_valid_utf8(value), value, null)"
    upper = bytes(range(128, 256))
    as_read, meant = upper.decode("latin-1"), upper.decode(encoding, "replace")
    line = f"translate(decode(cast(value as binary), 'ISO-8859-1'), {text(as_read)}, {text(meant)})"
    return f"if(contains({line}, '\ufffd'), null, {line})"


def _union(one: Any, other: Any) -> Any:
    return one.union(other)


def _key(up: int) -> str:
    """The URL escapes a folder's name, which has escaped the value."""
    folder = f"substring_index(substring_index(_path, '/', {-up - 1}), '/', 1)"
    value = f"substring({folder}, instr({folder}, '=') + 1)"
    decoded = value
    for _ in range(2):
        decoded = f"url_decode(replace({decoded}, '+', '%2B'))"
    return f"nullif(if(contains({value}, '%'), {decoded}, {value}), '{NULL_PARTITION}')"


def _column(title: str, kind: Any) -> Column:
    written = kind.simpleString()
    if written.startswith("array<"):
        return Column(title, "LIST", fields=(_column(title, kind.elementType),))
    if written.startswith("struct<"):
        return Column(title, "STRUCT", fields=tuple(_column(f.name, f.dataType) for f in kind))
    if written.startswith(("char(", "varchar(")):
        written = "string"
    return Column(title, _TYPES.get(written, written.upper()))
