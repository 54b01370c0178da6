"""Random tables in random dialects, through the reader that every command uses."""

import datetime
import tempfile
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duckflow.core.columns import Column
from duckflow.core.errors import DataError
from duckflow.core.project import Target
from duckflow.core.settings.reading import ReadOptions
from duckflow.engines.duckdb.read_only import ReadOnlySession
from duckflow.ingest.fast_paths import validator
from duckflow.ingest.file_reader import read
from duckflow.ingest.formats import csv_files, csv_grammar, csv_multiline
from duckflow.ingest.inputs import find_files

TEXT = st.text("ab ,;|\t\"'\n\r#é\\", min_size=1, max_size=6).filter(str.strip)
VALUES = {
    "VARCHAR": TEXT,
    "BIGINT": st.integers(-(2**63), 2**63 - 1) | st.integers(-99, 99),
    "DECIMAL(10,2)": st.integers(-(10**9), 10**9).map(lambda cents: Decimal(cents).scaleb(-2)),
    "DATE": st.dates(datetime.date(1900, 1, 1), datetime.date(2100, 1, 1)),
    "BOOLEAN": st.booleans(),
}


@pytest.fixture(scope="module")
def visitor():
    with (
        closing(ReadOnlySession(Target(), Path(), print)) as connection,
        pytest.MonkeyPatch.context() as patch,
    ):
        for module, size in (
            (csv_grammar, "BLOCK_BYTES"),
            (validator, "BLOCK_BYTES"),
            (validator, "_RANGE_BYTES"),
            (validator, "_GUESSING_BYTES"),
            (csv_files, "PIECE_BYTES"),
            (csv_multiline, "_LARGE_BYTES"),
        ):
            patch.setattr(module, size, 32)  # So that small files have cuts in them too.
        yield connection


def read_bytes(visitor, data, columns, **options):
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "t.csv").write_bytes(data)
        reading = read(
            visitor,
            find_files(Path(folder), "t.csv"),
            ReadOptions(**options),
            columns,
            Path(folder),
        )
        rows = visitor.rows(reading.select)
        assert len(rows) == reading.rows
        return rows, visitor.rows(reading.quarantined) if reading.quarantined else []


@st.composite
def tables(draw):
    types = draw(st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=4))
    rows = draw(st.lists(st.tuples(*(st.none() | VALUES[kind] for kind in types)), max_size=8))
    return [Column(f"c{index}", kind) for index, kind in enumerate(types)], rows


@st.composite
def written(draw, columns, rows):
    delimiter, quote_all = draw(st.sampled_from(",;\t|")), draw(st.booleans())
    ends = draw(st.sampled_from([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\n\n"]]))
    trailing = delimiter * draw(st.booleans())
    mark = draw(st.sampled_from(".,")) if delimiter == ";" and len(columns) > 1 else "."

    def field(value):
        text = "" if value is None else str(value).replace(".", mark)
        must = any(each in text for each in (delimiter, "\n", "\r")) or text.lstrip(" ").startswith(
            '"'
        )
        alone = len(columns) == 1 and any(each in text for each in ",;\t|")
        return '"' + text.replace('"', '""') + '"' if quote_all or must or alone else text

    top = draw(st.sampled_from(["", "\ufeff", "A title\n\n", f"sep={delimiter}\n"]))
    lines = [[column.name.upper() for column in columns], *rows]
    text = top + "".join(
        delimiter.join(map(field, row)) + trailing + draw(st.sampled_from(ends)) for row in lines
    )
    return (text.rstrip("\r\n") if draw(st.booleans()) else text).encode()


@settings(max_examples=250)
@given(st.data())
def test_tables_come_back_equal(visitor, data):
    columns, rows = data.draw(tables())
    expected = [row for row in rows if any(value is not None for value in row)]
    assert read_bytes(visitor, data.draw(written(columns, rows)), columns)[0] == expected


@settings(max_examples=150)
@given(st.data())
def test_a_stray_character_is_reported_or_spares_the_other_rows(visitor, data):
    rows = [
        (str(n), data.draw(st.sampled_from(["a", "b,c", 'd"e', "f\ng"])), "z") for n in range(5)
    ]
    lines = [
        ",".join(f'"{v.replace(chr(34), chr(34) * 2)}"' if len(v) > 1 else v for v in row)
        for row in rows
    ]
    victim = data.draw(st.integers(0, 4))
    at, stray = data.draw(st.integers(0, len(lines[victim]))), data.draw(st.sampled_from('",\n'))
    lines[victim] = lines[victim][:at] + stray + lines[victim][at:]
    text = "\n".join(["a,b,c", *lines, ""]).encode()
    try:
        found, _ = read_bytes(visitor, text, [Column(name, "VARCHAR") for name in "abc"])
    except DataError as error:
        assert "t.csv:" in str(error)
    else:
        assert found[:victim] + found[victim + 1 :] == rows[:victim] + rows[victim + 1 :]


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([*'a1,;" \n\r.', "id", "\n\n", "\ufeff"]), max_size=30), st.booleans()
)
def test_any_text_is_read_or_refused_with_its_name(visitor, pieces, has_schema):
    columns = [Column("id", "BIGINT")] if has_schema else None
    try:
        read_bytes(visitor, "".join(pieces).encode(), columns, on_bad_rows="quarantine")
    except DataError as error:
        assert "t.csv" in str(error)
