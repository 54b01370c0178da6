"""Arrow batches from the drivers that give Python's values."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa

from duckflow.connectors.fields import ANY_NUMBER, ANY_TYPE, Field
from duckflow.core.columns import Column

FETCH_ROWS = 10_000
_TEXTS: dict[type, tuple[str, Callable[[Any], str]]] = {
    Decimal: (ANY_NUMBER, "{:f}".format),
    UUID: ("UUID", str),
    dict: ("JSON", json.dumps),
    timedelta: ("INTERVAL", lambda span: f"{span // timedelta(microseconds=1)} us"),
}


def batches_of(
    chunks: Iterable[Sequence[Sequence[Any]]], fields: list[Field]
) -> Iterator[pa.RecordBatch]:
    """A field of no known type is given one when its values show it."""
    names = [field.name for field in fields]
    yield pa.record_batch([pa.nulls(0)] * len(names), names)
    for chunk in chunks:
        arrays = []
        for index, values in enumerate(zip(*chunk, strict=True)):
            first = next((value for value in values if value is not None), None)
            kind, text = _TEXTS.get(type(first), (ANY_TYPE, None))
            if fields[index].column.type == "JSON" and not fields[index].loose:
                text = json.dumps  # The driver has parsed it.
            elif isinstance(first, datetime) and first.tzinfo:
                arrays.append(pa.array(values, pa.timestamp("us", "UTC")))
                continue
            if fields[index].column.type == ANY_TYPE:
                fields[index] = Field(Column(names[index], kind))
            arrays.append(_array([v if v is None else text(v) for v in values] if text else values))
        yield pa.record_batch(arrays, names)


def _array(values: Sequence[object]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):  # They are of several types, or too large.
        return pa.array([value if value is None else str(value) for value in values], pa.string())
