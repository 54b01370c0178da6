"""A query's rows as text. DuckDB writes each line, and they stream."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from duckflow.core.columns import Column
from duckflow.core.errors import counted
from duckflow.core.quoting import identifier, literal, subquery
from duckflow.core.text_tables import markdown_table, text_table
from duckflow.ingest.casting.writing import csv_line, json_object

FORMATS = ("table", "csv", "json", "jsonl", "markdown")
Batches = Callable[[str], Iterator[list[tuple[Any, ...]]]]
_MEASURED_ROWS = 1000  # These set the widths of a table's columns.


def formatted(
    batches: Batches, select: str, columns: Sequence[Column], format: str, limit: int | None = None
) -> Iterator[str]:
    """Pieces of text that end at line ends. A table stops after `limit` rows, and says so."""
    values = [identifier(column.name) for column in columns]
    rows = subquery(select)

    def lines(line: str, between: str = "\n") -> Iterator[str]:
        return (
            between.join([row[0] for row in batch])
            for batch in batches(f"select {line} from {rows}")
        )

    if format in ("table", "markdown"):
        texts = batches(f"select {', '.join(f'{value}::varchar' for value in values)} from {rows}")
        yield from _table(chain.from_iterable(texts), columns, format, limit)
    elif format in ("json", "jsonl"):
        line = json_object(columns)
        yield from (
            (f"{text}\n" for text in lines(line))
            if format == "jsonl"
            else _array(lines(line, ",\n"))
        )
    else:
        [[(header,)]] = batches(f"select {csv_line([literal(column.name) for column in columns])}")
        body = lines(csv_line([f"{value}::varchar" for value in values]))
        first = list(islice(body, 1))  # An error should come before any output.
        yield from (f"{text}\n" for text in chain([header], first, body))


def _table(
    rows: Iterator[tuple[Any, ...]], columns: Sequence[Column], format: str, limit: int | None
) -> Iterator[str]:
    shown = islice(rows, limit)
    first = list(islice(shown, _MEASURED_ROWS))
    names, right = [column.name for column in columns], [column.is_number for column in columns]
    is_text = format == "table"
    lines = (
        text_table(names, first, shown, right)
        if is_text
        else markdown_table(names, chain(first, shown))
    )
    while chunk := list(islice(lines, _MEASURED_ROWS)):
        yield "\n".join(chunk) + "\n"
    if limit and next(rows, None):
        yield f"(the first {counted(limit, 'row')})\n"


def _array(chunks: Iterator[str]) -> Iterator[str]:
    opening = "[\n"
    for chunk in chunks:
        yield opening + chunk
        opening = ",\n"
    yield "[]\n" if opening == "[\n" else "\n]\n"
