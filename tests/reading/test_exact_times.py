"""Times and errors that the libraries which read Parquet and workbooks would pass on as others."""

import datetime
import io
import zipfile

import odf.table
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from one_source import parquet, read, refusal

NANOS = pa.timestamp("ns")
FAR = pa.array([datetime.datetime(9999, 12, 31)])


def int96(**columns):
    data = io.BytesIO()
    pq.write_table(
        pa.table(columns), data, use_deprecated_int96_timestamps=True, store_schema=False
    )
    return {"t.parquet": data.getvalue()}


def test_int96_keeps_its_nanoseconds(project):
    files = int96(t=pa.array([1], NANOS), l=pa.array([[2]], pa.list_(NANOS)), far=FAR, n=[7])
    assert read(project, files) == [
        ("1970-01-01 00:00:00.000000001", "['1970-01-01 00:00:00.000000002']", "9999-12-31 00:00:00", "7")
    ]  # fmt: skip
    assert "finer than a microsecond" in refusal(project, {}, {"t": "DATETIME"})


def test_int96_without_them_is_a_timestamp(project):
    read(project, int96(t=pa.array([1000], NANOS), far=FAR))
    assert project.types("raw.t") == {"t": "TIMESTAMP", "far": "TIMESTAMP"}


@pytest.mark.parametrize(("unit", "count"), [("s", 90), ("ms", 90_000), ("us", 9 * 10**7), ("ns", 9 * 10**10)])  # fmt: skip
def test_a_duration_is_an_interval(project, unit, count):
    span = pa.duration(unit)
    record = pa.array([{"n": 1, "l": [count]}], pa.struct({"n": pa.int64(), "l": pa.list_(span)}))
    files = {"t.parquet": parquet(n=[count], d=pa.array([count], span), r=record)}
    assert read(project, files) == [(str(count), "00:01:30", "{'n': 1, 'l': ['00:01:30']}")]


def test_files_may_count_durations_in_other_units(project):
    files = {f"{unit}.parquet": parquet(d=pa.array([1], pa.duration(unit))) for unit in ("ms", "s")}
    assert read(project, files) == [("00:00:00.001",), ("00:00:01",)]


def test_a_duration_that_an_interval_would_cut(project):
    files = {"t.parquet": parquet(d=pa.array([1000, 1], pa.duration("ns")))}
    assert "t.parquet:2: d: a duration is finer than a microsecond" in refusal(project, files)
    assert read(project, {}, {"d": "INTEGER"}) == [("1000",), ("1",)]


def test_files_whose_column_names_have_one_hash(project):
    names = [f"order-0{a}-item-0{b}-7" for a in range(10) for b in range(10)]
    [(alike,)] = project.rows(f"select list(n) as l from unnest({names}) t(n) group by hash(n) order by len(l) desc limit 1")  # fmt: skip
    files = {f"{n}.parquet": parquet(**{name: [n]}) for n, name in enumerate(alike[:2])}
    assert read(project, files, missing_columns="null") == [("0", None), (None, "1")]


def test_a_cell_that_shows_only_a_time_is_no_date(project):
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.active.append([None, "at"])
    for value, format in (0.5, "hh:mm"), (1, "hh:mm"), (1.0625, "h:mm AM/PM"), (100, "yyyy-mm-dd"):
        book.active.append([None, value])
        book.active.cell(book.active.max_row, 2).number_format = format
    book.save(data)
    rows = read(project, {"t.xlsx": data.getvalue()})
    assert rows == [("12:00:00",), ("24:00:00",), ("25:30:00",), ("1900-04-09",)]


def test_in_xls_such_a_cell_is_refused(project):
    book, data = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("a")
    for row, value in enumerate(["at", 0.5, 1]):
        sheet.write(row, 0, value, xlwt.easyxf(num_format_str="hh:mm"))
    book.save(data)
    assert "t.xls:3: at:" in refusal(project, {"t.xls": data.getvalue()})


@pytest.mark.parametrize("kind", ['office:value-type="string" office:string-value=""', ""])
@pytest.mark.parametrize("before", [1, 3])
def test_an_error_cell_in_ods_makes_a_bad_row(project, kind, before):
    book, data, changed = OpenDocumentSpreadsheet(), io.BytesIO(), io.BytesIO()
    book.spreadsheet.addElement(sheet := odf.table.Table(name="a"))
    for row in range(3):
        sheet.addElement(cells := odf.table.TableRow())
        for value in 1, 777 if row + 1 == before else 2:
            cells.addElement(odf.table.TableCell(valuetype="float", value=value))
    book.save(data)
    calc = "urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"
    error = f'{kind} xmlns:calcext="{calc}" calcext:value-type="error"'
    with zipfile.ZipFile(data) as old, zipfile.ZipFile(changed, "w") as new:
        for name in old.namelist():
            cell = b'office:value-type="float" office:value="777"'
            new.writestr(name, old.read(name).replace(cell, error.encode()))
    message = refusal(project, {"t.ods": changed.getvalue()}, header=False)
    assert f"t.ods:{before}: " in message
    assert "the cell holds an error" in message
