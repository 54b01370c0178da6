"""Rows as requests that DynamoDB's BatchWriteItem accepts. What it would refuse is refused here."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from duckflow.connectors.dynamodb_items import ITEM_BYTES, KEY_BYTES, OUT_OF_RANGE, sizes_of
from duckflow.core.columns import Column
from duckflow.core.errors import DataError, ProjectError
from duckflow.core.protocols import Queries
from duckflow.core.quoting import identifier, identifiers, literal
from duckflow.ingest.casting.writing import json_value
from duckflow.tools.big_csv.opening import positions_of

_MAX_REQUEST_BYTES = 16 << 20
_NULL = literal('{"NULL":true}')


@dataclass(frozen=True)
class Table:
    name: str
    keys: Sequence[str]  # The partition key, then the sort key; none where they are not known.

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{3,255}|arn:[\w:/.-]{1,1020}", self.name, re.ASCII):
            hint = "Give --table-name, or `table_name` in the schema."
            message = (
                f'"{self.name}" is no name for a DynamoDB table: 3 to 255 of a-z A-Z 0-9 _ . -'
            )
            raise ProjectError(message, hint=hint)

    @property
    def head(self) -> bytes:
        return f'{{"RequestItems":{{{json.dumps(self.name)}:[\n'.encode()

    def select(self, rows: str, columns: Sequence[Column]) -> str:
        """For each row its `request`, and the `fault` that DynamoDB would find in its values."""
        keys = self._keys_among(columns)
        if len(keys) > len(KEY_BYTES):
            raise ProjectError("a DynamoDB key is a partition key and, at most, a sort key")
        faults = [
            fault for pair in zip(keys, KEY_BYTES, strict=False) for fault in _key_faults(*pair)
        ]
        faults += [
            (unfit, f"{column.name} holds a number outside DynamoDB's range or its 38 digits")
            for column in columns
            if (unfit := _unfit_number(identifier(column.name), column))
        ]
        members = [(identifier(column.name), column) for column in columns]
        fault = " ".join(f"when {test} then {literal(text)}" for test, text in faults)
        fault = f"case {fault} end" if faults else "NULL"
        request = f"""concat('{{"PutRequest":{{"Item":', {_map(members)}, '}}}},\n')"""
        return f"select {request} as request, {fault} as fault from ({rows})"

    def _keys_among(self, columns: Sequence[Column]) -> list[Column]:
        return [columns[i] for i in positions_of(self.keys, [c.name for c in columns], "the key")]

    def refuse_repeats(self, queries: Queries, rows: str, columns: Sequence[Column]) -> None:
        """DynamoDB refuses a key twice in one request, and of two requests keeps either's row."""
        keys = identifiers(column.name for column in self._keys_among(columns))
        twice = (
            f"select concat_ws(', ', {keys}) from ({rows}) group by {keys} "
            f"having count(*) > 1 and concat({keys}) <> '' limit 1"
        )
        for (key,) in queries.rows(twice) if keys else ():
            raise DataError(
                f'several rows have the key "{key[:200]}", and DynamoDB could keep only one',
                hint="If the table has a sort key, name both keys: --key id --key day.",
            )

    def checked(self, batches: Iterable[Any], size: int) -> Iterator[Any]:
        """The `request` column of each batch of `select`, for requests of `size` items."""
        import numpy as np

        from duckflow.tools.big_csv.values import Lines

        row = length = 0
        for batch in batches:
            requests = Lines.of(batch["request"])
            sizes = np.diff(requests.offsets).tolist()
            for at, (fault, more) in enumerate(zip(batch["fault"].to_pylist(), sizes, strict=True)):
                if row % size == 0:
                    length = len(self.head) + 4
                row, length = row + 1, length + more
                # No item is larger than its JSON, so few have to be measured.
                if not fault and more > ITEM_BYTES and _is_too_large(requests.slice(at, 1)):
                    fault = "is over DynamoDB's 400 KB an item"
                if fault:
                    raise DataError(f"row {row:,} of the output: {fault}")
                if length > _MAX_REQUEST_BYTES:
                    message = f"row {row:,} of the output takes its request past DynamoDB's 16 MB"
                    raise DataError(message, hint="Give a smaller --segment-size.")
            yield requests


def _key_faults(key: Column, limit: int) -> list[tuple[str, str]]:
    if key.type in ("BOOLEAN", "LIST", "STRUCT"):
        raise ProjectError(
            f"the key {key.name} is a {key.type}; DynamoDB's are text, numbers or bytes"
        )
    value = identifier(key.name)
    size = f"octet_length({value})" if key.type == "BLOB" else f"strlen({value}::varchar)"
    return [
        (f"coalesce({value}::varchar, '') = ''", f"the key {key.name} is empty"),
        (f"{size} > {limit}", f"the key {key.name} is over {limit:,} bytes"),
    ]


def _members(value: str, struct: Column) -> list[tuple[str, Column]]:
    return [(f"struct_extract({value}, {literal(field.name)})", field) for field in struct.fields]


def _map(members: Sequence[tuple[str, Column]], depth: int = 0) -> str:
    entries = (
        f"{literal(',' * bool(index) + json.dumps(column.name) + ':')}, "
        f"{_attribute(value, column, depth)}"
        for index, (value, column) in enumerate(members)
    )
    return f"concat('{{', {', '.join(entries)}, '}}')"


def _attribute(value: str, column: Column, depth: int) -> str:
    if column.type == "STRUCT":
        tag, text = "M", _map(_members(value, column), depth)
    elif column.type == "LIST":
        item = f"_item{depth}"
        attribute = _attribute(item, column.fields[0], depth + 1)
        items = f"list_transform({value}, lambda {item}: {attribute})"
        tag, text = "L", f"'[', array_to_string({items}, ','), ']'"
    elif column.type == "BOOLEAN":
        tag, text = "BOOL", f"{value}::varchar"
    elif column.type == "BLOB":
        tag, text = "B", f"""'"', to_base64({value}), '"'"""
    elif column.is_number:
        tag, text = "N", f"""'"', {json_value(value, column)}, '"'"""
    else:
        tag, text = "S", f"to_json({value}::varchar)::varchar"
    return f"""case when {value} is null then {_NULL} else concat('{{"{tag}":', {text}, '}}') end"""


def _unfit_number(value: str, column: Column, depth: int = 0) -> str:
    """The test for a number that DynamoDB cannot hold, or "" where there can be none."""
    if column.type == "STRUCT":
        tests = (_unfit_number(*member, depth) for member in _members(value, column))
        return " or ".join(filter(None, tests))
    if column.type == "LIST":
        test = _unfit_number(f"_item{depth}", column.fields[0], depth + 1)
        return test and f"len(list_filter({value}, lambda _item{depth}: {test})) > 0"
    if column.type in ("DOUBLE", "FLOAT"):
        return OUT_OF_RANGE.replace("{}", f"{value}::double")
    if column.digits and sum(column.digits) > 38:
        return f"length(trim({value}::varchar, '-0')) > 38"
    return ""


def _is_too_large(request: memoryview) -> bool:
    item = json.loads(bytes(request).removesuffix(b",\n"))["PutRequest"]["Item"]
    return sum(sizes_of(item).values()) > ITEM_BYTES
