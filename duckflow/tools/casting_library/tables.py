"""Cast the columns of an Arrow table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from duckflow.core.columns import Column
from duckflow.ingest.casting.canonical import Spelling, spellings
from duckflow.ingest.casting.casts import Cast
from duckflow.ingest.casting.guarded import column_casts
from duckflow.ingest.formats.csv_grammar import automaton
from duckflow.ingest.names import fold
from duckflow.tools.casting_library.engine import cursor, missing_values, refused

_BATCH_ROWS = 1 << 16  # What a thread takes at a time.
_GIVEN = "_given"


def canonical_spellings(column: Column) -> list[Spelling]:
    return spellings(column, ".", None)


def matched(names: Iterable[object], columns: Sequence[Column]) -> list[Any]:
    """The name that each column has among `names`, whatever its case, or None."""
    wanted = {fold(column.name) for column in columns}
    found: dict[str, object] = {}
    for name in names:
        if (folded := fold(str(name))) in found and folded in wanted:
            raise ValueError(f'two columns are named "{name}", so the schema could mean either')
        found[folded] = name
    return [found.get(fold(column.name)) for column in columns]


def cast_table(table: pa.Table, columns: Sequence[Column]) -> pa.Table:
    """The schema's columns, in its order. One that the table lacks has no values."""
    arrays = {
        index: pa.chunked_array([pa.nulls(len(table), pa.string())])
        if name is None
        else table[name]
        for index, name in enumerate(matched(table.column_names, columns))
    }
    given = {
        index: array
        for index, array in arrays.items()
        if not (columns[index].type == "VARCHAR" and is_text(array))
    }
    if given:
        arrays |= _converted(given, columns)
    for index, column in enumerate(columns):
        if column.required and arrays[index].null_count:
            raise missing_values(column, arrays[index].null_count)
    return pa.table(list(arrays.values()), [column.name for column in columns])


def is_text(array: pa.ChunkedArray) -> bool:
    return array.type in (pa.string(), pa.large_string())


@contextmanager
def _registered(arrays: Mapping[int, pa.ChunkedArray]) -> Iterator[None]:
    table = pa.table({f"c{index}": array for index, array in arrays.items()})
    connection = cursor().connection
    connection.register(_GIVEN, pa.Table.from_batches(table.to_batches(_BATCH_ROWS), table.schema))
    try:
        yield
    finally:
        connection.unregister(_GIVEN)


def _converted(
    given: Mapping[int, pa.ChunkedArray], columns: Sequence[Column]
) -> dict[int, pa.ChunkedArray]:
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        found = pool.map(_canonical_spelling, given.values(), [columns[index] for index in given])
        canonical = {
            index: spelling for index, spelling in zip(given, found, strict=True) if spelling
        }
    with _registered(given):
        casts = _checked_casts([index for index in given if index not in canonical], columns)
        casts |= {n: Cast(spelling.cast(f"nullif(c{n}, '')")) for n, spelling in canonical.items()}
        items = ", ".join(f"{converted.value} as c{index}" for index, converted in casts.items())
        with cursor().explaining(select := f"select {items} from {_GIVEN}"):
            table = cursor().connection.sql(select).to_arrow_table(_BATCH_ROWS)
        typed = dict(zip(casts, table.columns, strict=True))
        for index, converted in sorted(casts.items()):
            # A refused scalar comes out as NULL.
            may_be_refused = (
                columns[index].fields or typed[index].null_count > given[index].null_count
            )
            if converted.can_refuse and may_be_refused:
                _check(index, converted, columns[index])
    return typed


def _canonical_spelling(array: pa.ChunkedArray, column: Column) -> Spelling | None:
    """One that all of the values have, validated for many at a time as a file's are."""
    for spelling in canonical_spellings(column) if is_text(array) else ():
        # UTF-8 has no byte FF, so it can stand between the values.
        pattern = automaton(rf"(?:{spelling.pattern})?(?:\xff(?:{spelling.pattern})?)*")
        starts = range(0, len(array), _BATCH_ROWS)
        if all(pattern.fullmatch(_joined(array.slice(start, _BATCH_ROWS))) for start in starts):
            return spelling
    return None


def _joined(array: pa.ChunkedArray) -> bytes:
    values = array.drop_null().cast(pa.large_binary()).combine_chunks()
    one_list = pa.LargeListArray.from_arrays([0, len(values)], values)
    joined: bytes = pc.binary_join(one_list, pa.scalar(b"\xff", pa.large_binary()))[0].as_py()
    return joined


def _checked_casts(indexes: Sequence[int], columns: Sequence[Column]) -> dict[int, Cast]:
    if not indexes:
        return {}
    select = f"select {', '.join(f'c{index}' for index in indexes)} from {_GIVEN}"
    # Missing values are counted later.
    targets = [replace(columns[index], required=False) for index in indexes]
    casts = column_casts(cursor(), select, cursor().columns(select), targets)
    return dict(zip(indexes, casts, strict=True))


def _check(index: int, converted: Cast, column: Column) -> None:
    numbered = f"select c{index}, row_number() over () - 1 as _row from {_GIVEN}"
    for row, text in cursor().rows(
        f"select _row, c{index}::varchar from ({numbered}) where {converted.refused} limit 1"
    ):
        raise ValueError(f"row {row}: {refused(column, text)}")
