"""Exports to DynamoDB. It has no transaction for a table, but writing an item twice is harmless."""

import json
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import count, islice
from typing import Any

import botocore.config
import botocore.session
from botocore import exceptions

from duckflow.connectors import fields
from duckflow.connectors.base import Connector, Delivery, Table
from duckflow.connectors.dynamodb_items import (
    BATCH_ITEMS,
    ITEM_BYTES,
    KEY_BYTES,
    OUT_OF_RANGE,
    Item,
    size_of,
    sizes_of,
)
from duckflow.connectors.faults import CONNECT_SECONDS, PASSING_STATUSES, Fault
from duckflow.connectors.fields import ANY_TYPE, Field
from duckflow.connectors.stores import side_by_side
from duckflow.core.columns import Column
from duckflow.core.errors import DataError
from duckflow.core.fingerprint import digest
from duckflow.core.settings.exports import TableExportSettings

_STALLS = 10  # Answers in a row in which no item was taken.
_UPDATES = 1000  # Items in memory at once.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0
_PASSING_CODES = (
    "ProvisionedThroughputExceededException", "ThrottlingException", "RequestLimitExceeded",
    "LimitExceededException", "ReplicatedWriteConflictException",
)  # fmt: skip
_LOST_ANSWERS = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.ChecksumError)
_KEY_TYPES = {"S": "VARCHAR", "N": fields.ANY_NUMBER, "B": "BLOB"}


class DynamoDB(Connector):
    modes = ("merge", "append", "overwrite", "error", "ignore")
    is_transactional = False
    replaces_by_key = True
    takes_any_column = True

    @cached_property
    def client(self) -> Any:
        config = botocore.config.Config(
            connect_timeout=CONNECT_SECONDS, retries={"mode": "standard", "total_max_attempts": 1}
        )
        return botocore.session.Session().create_client(
            "dynamodb", region_name=self.path, config=config, **self.options
        )

    def explain(self, error: Exception) -> Fault | None:
        if isinstance(error, exceptions.ClientError):
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            code = error.response.get("Error", {}).get("Code")
            return Fault(str(error), code in _PASSING_CODES or status in PASSING_STATUSES)
        if isinstance(error, exceptions.BotoCoreError):
            return Fault(str(error), isinstance(error, _LOST_ANSWERS))
        return None

    def check(self) -> str:
        self.client.list_tables(Limit=1)
        return f"DynamoDB in {self.path}"

    def describe(self, table: Table) -> list[Field] | None:
        """Its key, which is all that a table fixes."""
        try:
            found = self.client.describe_table(TableName=table.name)["Table"]
        except self.client.exceptions.ResourceNotFoundException:
            return None
        kinds = {a["AttributeName"]: a["AttributeType"] for a in found["AttributeDefinitions"]}
        key = sorted(found["KeySchema"], key=lambda part: part["KeyType"])  # HASH, then RANGE.
        names = (part["AttributeName"] for part in key)
        return [Field(Column(name, _KEY_TYPES[kinds[name]]), "the key") for name in names]

    def place_of(self, table: Table) -> str:
        """A table that was restored or made again has the same name, and was created later."""
        found = self.client.describe_table(TableName=table.name)["Table"]
        return digest(found["TableArn"], found["CreationDateTime"].timestamp())

    def own_key(self, table: Table) -> Sequence[str]:
        return [field.name for field in self.describe(table) or ()]

    def field_for(self, column: Column, is_key: bool, settings: TableExportSettings) -> Field:
        own = fields.plain(column)
        if own.type in ("FLOAT", "DOUBLE"):
            return Field(own, "a number", OUT_OF_RANGE)
        if own.is_number or own.type in ("BOOLEAN", "BLOB", "VARCHAR"):
            return Field(own, "an attribute")
        if fields.is_nested(own) or own.type == "JSON":
            return Field(Column(own.name, "JSON"), "a document")
        iso = "replace(replace({}::varchar, ' ', 'T'), '+00', 'Z')"
        return Field(Column(own.name, ANY_TYPE), encode=iso if own.has_date else "{}::varchar")

    def write(self, delivery: Delivery) -> None:
        table = delivery.table.name
        key = [field.name for field in delivery.key]
        for item in _items(delivery):  # Nothing can be taken back, so all are checked first.
            _refuse_unfit(item, key)
        if self.describe(delivery.table) is None:
            self._create(delivery)
        elif delivery.mode != "overwrite":
            items = _items(delivery)
            while chunk := list(islice(items, _UPDATES)):
                side_by_side(lambda item: self._update(table, item, key), chunk)
            return
        self._send(table, ({"PutRequest": {"Item": item}} for item in _items(delivery)))
        if delivery.mode == "overwrite" and not delivery.is_new:
            kept = {_identity(item, key) for item in _items(delivery)}
            stale = (item for item in self._keys(table, key) if _identity(item, key) not in kept)
            self._send(table, ({"DeleteRequest": {"Key": item}} for item in stale))

    def _create(self, delivery: Delivery) -> None:
        if len(delivery.key) not in (1, 2):
            hint = "Give the export a `key` of one or two columns, or create the table."
            raise DataError(f"there is no table {delivery.table.name}", hint=hint)
        kinds = {
            f.name: "N" if f.column.is_number else "B" if f.column.type == "BLOB" else "S"
            for f in delivery.key
        }
        roles = zip(kinds, ("HASH", "RANGE"), strict=False)
        self.client.create_table(
            TableName=delivery.table.name,
            BillingMode="PAY_PER_REQUEST",
            KeySchema=[{"AttributeName": name, "KeyType": role} for name, role in roles],
            AttributeDefinitions=[
                {"AttributeName": n, "AttributeType": k} for n, k in kinds.items()
            ],
        )
        self.client.get_waiter("table_exists").wait(
            TableName=delivery.table.name, WaiterConfig={"Delay": 1, "MaxAttempts": 300}
        )

    def _keys(self, table: str, key: Sequence[str]) -> Iterator[Item]:
        names = {f"#k{number}": name for number, name in enumerate(key)}
        for page in self.client.get_paginator("scan").paginate(
            TableName=table, ConsistentRead=True, ProjectionExpression=", ".join(names),
            ExpressionAttributeNames=names,
        ):  # fmt: skip
            yield from page["Items"]

    def _update(self, table: str, item: Item, key: Sequence[str]) -> None:
        """A put would erase the attributes that the model lacks. There is no batch of updates,
        and an UpdateExpression has too low a limit for a wide row."""
        changes = {name: {"Value": value} for name, value in item.items() if name not in key}
        own_key = {name: item[name] for name in key}
        for stalls in count(1):
            try:
                if changes:
                    self.client.update_item(TableName=table, Key=own_key, AttributeUpdates=changes)
                else:
                    is_new = {key[0]: {"Exists": False}}
                    with suppress(self.client.exceptions.ConditionalCheckFailedException):
                        self.client.put_item(TableName=table, Item=item, Expected=is_new)
                return
            except exceptions.ClientError as error:
                if error.response["Error"].get("Code") not in _PASSING_CODES:
                    raise
            self._pause(table, stalls)

    def _pause(self, table: str, stalls: int) -> None:
        if stalls == _STALLS:
            hint = "Raise the table's write capacity, and build again."
            raise DataError(f"{self.alias}: {table} keeps turning items down", hint=hint)
        time.sleep(min(_FIRST_PAUSE * 2**stalls, _LONGEST_PAUSE) * random.uniform(0.5, 1))

    def _send(self, table: str, requests: Iterable[Item]) -> None:
        remaining = iter(requests)
        while batch := list(islice(remaining, BATCH_ITEMS)):
            stalls = 0
            while left := self._unprocessed(table, batch):
                stalls = stalls + 1 if len(left) == len(batch) else 0
                self._pause(table, stalls)
                batch = left

    def _unprocessed(self, table: str, batch: list[Item]) -> list[Item]:
        try:
            answer = self.client.batch_write_item(RequestItems={table: batch})
        except exceptions.ClientError as error:  # It answers so where it has taken none.
            if error.response["Error"].get("Code") in _PASSING_CODES:
                return batch
            raise
        return list(answer.get("UnprocessedItems", {}).get(table, ()))


def _items(delivery: Delivery) -> Iterator[Item]:
    for chunk in delivery.records(1000):
        for row in chunk:
            yield {
                field.name: _attribute(
                    json.loads(value, parse_float=Decimal)
                    if value and field.column.type == "JSON"
                    else value
                )
                for field, value in zip(delivery.fields, row, strict=True)
            }


def _attribute(value: object) -> Item:
    if value is None or isinstance(value, bool):
        return {"NULL": True} if value is None else {"BOOL": value}
    if isinstance(value, list):
        return {"L": list(map(_attribute, value))}
    if isinstance(value, dict):
        return {"M": {name: _attribute(member) for name, member in value.items()}}
    if isinstance(value, str | bytes):
        return {"S" if isinstance(value, str) else "B": value}
    return {"N": str(value)}


def _refuse_unfit(item: Item, key: Sequence[str]) -> None:
    for name, limit in zip(key, KEY_BYTES, strict=False):
        if "NULL" in item[name] or not 0 < size_of(item[name]) <= limit:
            raise DataError(f'the key "{name}" is NULL, empty or over {limit} bytes in some row')
    sizes = sizes_of(item)
    if sum(sizes.values()) > ITEM_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        raise DataError(
            f'a row is over the 400 KB of an item, most of it in the column "{largest}"'
        )


def _identity(item: Item, key: Sequence[str]) -> tuple[Any, ...]:
    parts = (part for name in key for part in item[name].items())
    return tuple(Decimal(value) if kind == "N" else value for kind, value in parts)
