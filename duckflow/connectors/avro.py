"""Avro messages in Confluent's framing: a zero byte, the id of the schema, the record."""

import base64
import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

import fastavro
import httpx
import pyarrow as pa

from duckflow.connectors import fields
from duckflow.connectors.faults import CONNECT_SECONDS, PASSING_STATUSES, Fault
from duckflow.connectors.fields import Field
from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.errors import DataError

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_NO_SUCH_SCHEMA = 40403
_PLAIN = {
    "BOOLEAN": ("boolean", pa.bool_()), "INTEGER": ("int", pa.int32()),
    "BIGINT": ("long", pa.int64()), "FLOAT": ("float", pa.float32()),
    "DOUBLE": ("double", pa.float64()), "VARCHAR": ("string", pa.string()),
    "BLOB": ("bytes", pa.binary()),
}  # fmt: skip
_LOGICAL = {
    "DATE": ("int", "date", pa.date32()), "TIME": ("long", "time-micros", pa.time64("us")),
    "TIMESTAMP": ("long", "local-timestamp-micros", pa.timestamp("us")),
    TIMESTAMPTZ: ("long", "timestamp-micros", pa.timestamp("us", "UTC")),
    "UUID": ("string", "uuid", pa.uuid()),
}  # fmt: skip
_ARROW = {
    **dict(_PLAIN.values()), **{logical: kind for _, logical, kind in _LOGICAL.values()},
    "enum": pa.string(), "fixed": pa.binary(),
}  # fmt: skip


class Undecodable(Exception):
    """The message is at fault, not the registry."""


@dataclass(frozen=True, eq=False)
class Shape:
    """One of the registry's schemas, and the column that each of its fields becomes."""

    parsed: Any
    types: Mapping[str, Any]  # None where only JSON can hold it.

    def batch(self, records: Sequence[Mapping[str, object]]) -> dict[str, pa.Array]:
        return {
            name: _array([record.get(name) for record in records], kind)
            for name, kind in self.types.items()
        }


class Registry:
    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        self._shapes: dict[int, Shape | str] = {}  # Or why there is none.

    def _ask(self, path: str, body: object = None) -> Any:
        headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        reply = httpx.request(
            "POST" if body else "GET", self._url + path, json=body, headers=headers,
            timeout=CONNECT_SECONDS,
        )  # fmt: skip
        return reply.raise_for_status().json()

    def check(self) -> None:
        self._ask("/subjects")

    def encoder(self, topic: str, given: Sequence[Field]) -> Callable[[Sequence[Any]], bytes]:
        """Registering fails if the schema is not compatible with the topic's earlier ones."""
        record = _record("Row", [field.column for field in given])
        path = f"/subjects/{quote(topic, safe='')}-value/versions"
        head: bytes = b"\0" + self._ask(path, {"schema": json.dumps(record)})["id"].to_bytes(4)
        parsed, names = fastavro.parse_schema(record), [field.name for field in given]

        def encode(row: Sequence[Any]) -> bytes:
            out = io.BytesIO()
            fastavro.schemaless_writer(out, parsed, dict(zip(names, row, strict=True)))
            return head + out.getvalue()

        return encode

    def decode(self, message: bytes) -> tuple[Shape, dict[str, Any]]:
        if len(message) < 5 or message[0]:
            raise Undecodable("is not Avro in the schema registry's framing")
        number = int.from_bytes(message[1:5])
        if number not in self._shapes:
            self._shapes[number] = self._shape(number)
        if isinstance(shape := self._shapes[number], str):
            raise Undecodable(shape)
        body = io.BytesIO(message[5:])
        try:
            record = fastavro.schemaless_reader(body, shape.parsed)
        except Exception:  # Damaged bytes raise nearly anything.
            raise Undecodable(f"does not fit its Avro schema ({number})") from None
        if body.read(1):
            raise Undecodable(f"is longer than its Avro schema ({number}) allows")
        return shape, record

    def _shape(self, number: int) -> Shape | str:
        try:
            found = self._ask(f"/schemas/ids/{number}")
        except httpx.HTTPStatusError as error:
            if str(_NO_SUCH_SCHEMA) not in error.response.text:  # A wrong URL gives a 404 too.
                raise
            return f"names the schema {number}, which the registry does not have"
        if found.get("schemaType", "AVRO") != "AVRO":
            return f"has a schema of type {found['schemaType']}"
        named: dict[str, Any] = {}
        parsed = self._parse(found, named)
        if not isinstance(parsed, dict) or parsed["type"] != "record":
            return "is not an Avro record"
        return Shape(parsed, {f["name"]: _arrow(f["type"], named) for f in parsed["fields"]})

    def _parse(self, found: Mapping[str, Any], named: dict[str, Any]) -> Any:
        for other in found.get("references") or ():
            if other["name"] not in named:
                path = f"/subjects/{quote(other['subject'], safe='')}/versions/{other['version']}"
                self._parse(self._ask(path), named)
        return fastavro.parse_schema(json.loads(found["schema"]), named)


def explain(error: Exception) -> Fault | None:
    if isinstance(error, httpx.HTTPStatusError):
        reply = error.response
        message = f"the schema registry answered {reply.status_code}: {reply.text[:300]}"
        return Fault(message, reply.status_code in PASSING_STATUSES)
    if isinstance(error, httpx.HTTPError | httpx.InvalidURL):
        is_lost = isinstance(
            error, httpx.NetworkError | httpx.TimeoutException | httpx.RemoteProtocolError
        )
        return Fault(f"the schema registry cannot be reached: {error}", is_lost)
    return None


def field_for(column: Column) -> Field:
    own = _storable(fields.plain(column), column)
    return Field(own, "Avro", fields.OUTSIDE_YEARS if own.has_date else "")


def _storable(column: Column, whole: Column) -> Column:
    if not _NAME.fullmatch(column.name):
        raise DataError(f'"{column.name}" is not a name that Avro allows', hint="Rename it.")
    if column.fields:
        return replace(column, fields=tuple(_storable(field, whole) for field in column.fields))
    kind = {"SMALLINT": "INTEGER", "JSON": "VARCHAR"}.get(column.type, column.type)
    if kind not in _PLAIN and kind not in _LOGICAL and not kind.startswith("DECIMAL"):
        raise fields.no_such_type(whole, "Avro")
    return replace(column, type=kind)


def _record(name: str, columns: Sequence[Column]) -> dict[str, Any]:
    members = [
        {"name": c.name, "type": ["null", _type(c, f"{name}_{c.name}")], "default": None}
        for c in columns
    ]
    return {"type": "record", "name": name, "fields": members}


def _type(column: Column, name: str) -> Any:
    if column.type == "LIST":
        return {"type": "array", "items": ["null", _type(column.fields[0], name)]}
    if column.fields:
        return _record(name, column.fields)
    if column.type in _LOGICAL:
        return dict(zip(("type", "logicalType"), _LOGICAL[column.type], strict=False))
    if column.type in _PLAIN:
        return _PLAIN[column.type][0]
    precision, scale = fields.sizes(column.type)
    return {"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}


def _arrow(kind: Any, named: Mapping[str, Any], depth: int = 0) -> Any:
    """None for maps, unions of several types and records that hold themselves."""
    if depth > 16:
        return None
    if isinstance(kind, list):
        choices = [choice for choice in kind if choice != "null"]
        return _arrow(choices[0], named, depth) if len(choices) == 1 else None
    if isinstance(kind, str):
        return _arrow(named[kind], named, depth + 4) if kind in named else _ARROW.get(kind)
    logical = kind.get("logicalType", "").replace("millis", "micros")
    if logical == "decimal":
        fits = kind["precision"] <= 38
        return pa.decimal128(kind["precision"], kind.get("scale", 0)) if fits else None
    if kind["type"] == "array":
        item = _arrow(kind["items"], named, depth + 1)
        return None if item in (None, pa.uuid()) else pa.list_(item)
    if kind["type"] == "record":
        members = {f["name"]: _arrow(f["type"], named, depth + 1) for f in kind["fields"]}
        is_plain = members and not {None, pa.uuid()} & set(members.values())
        return pa.struct(members) if is_plain else None
    return _ARROW.get(logical, _ARROW.get(kind["type"]))


def _array(values: Sequence[Any], kind: Any) -> pa.Array:
    if kind is None:
        texts = [v if v is None else json.dumps(v, default=_as_text) for v in values]
        return pa.array(texts, pa.json_())
    return pa.array([v and v.bytes for v in values] if kind == pa.uuid() else values, kind)


def _as_text(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
