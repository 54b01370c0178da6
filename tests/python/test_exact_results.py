"""A value leaves a query as it is, or is refused."""

from datetime import timedelta
from decimal import Decimal

import pandas
import pytest

import duckflow

BIG = 2**53 + 1
LONG = "1.23456789012345678901"


@pytest.fixture
def result(project):
    project.write({"models/m.sql": "select 1"})
    return lambda value: duckflow.Project(project.root).query(f"select {value} as v")


@pytest.mark.parametrize("way", ["to_dicts", "to_pandas", "to_polars", "to_arrow"])
@pytest.mark.parametrize(
    "value",
    [
        "time '24:00:00'", "[{'at': time '24:00:00'}]", "map {1: time '24:00:00'}",
        "'infinity'::date", "'-infinity'::timestamptz", "['infinity'::timestamp_ns]",
        "interval 3000000 hours", f"[{2**127}::uhugeint]",
    ],
)  # fmt: skip
def test_a_value_that_would_become_another_is_refused(result, value, way):
    with pytest.raises(duckflow.DataError, match=r"v(: Python has no such| is too large)"):
        getattr(result(value), way)()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (f"map {{'a': {BIG}, 'b': null}}", {"a": BIG, "b": None}),
        (f"[{BIG}, null]::bigint[2]", [BIG, None]),
        (f"{{'l': [{BIG}, null]}}", {"l": [BIG, None]}),
        ("map {'a': '[1]'::json}", {"a": [1]}),
        (f"'[{LONG}, 0.1]'::json", [Decimal(LONG), 0.1]),
        ("['101'::bit]", ["101"]),
        ("['10:00:00+02'::timetz]", ["10:00:00+02"]),
    ],
)
def test_nested_values_in_records_and_in_pandas(result, value, expected):
    assert result(value).to_dicts() == [{"v": expected}]
    assert result(value).to_pandas()["v"].tolist() == [expected]


def test_a_time_with_nanoseconds_is_only_in_arrow(result):
    fine = result("'00:00:00.000000001'::time_ns")
    assert fine.to_arrow()["v"][0].value == 1
    with pytest.raises(duckflow.DataError, match="nanoseconds"):
        fine.to_dicts()


def test_intervals_in_polars(result):
    assert result("interval 2 days").to_polars()["v"].to_list() == [timedelta(2)]
    with pytest.raises(duckflow.DataError, match="months"):
        result("interval 1 month").to_polars()


def test_json_inside_other_values_is_printed_with_its_digits(project):
    number = f"'{LONG}'::json"
    values = (
        f"[{number}, null], {{'a': [[{number}], []], 'b': 'x'}}, map {{1: {number}}}, null::json[]"
    )
    long = Decimal(LONG)
    assert project.rows(f"select {values}") == [
        ([long, None], {"a": [[long], []], "b": "x"}, {"1": long}, None)
    ]


def test_a_misspelt_field_of_a_data_frame():
    fields = [{"name": "citty", "type": "STRING"}]
    schema = duckflow.TableSchema.parse([{"name": "a", "type": "RECORD", "fields": fields}])
    with pytest.raises(ValueError, match=r'no field "a.citty"; did you mean "city"'):
        duckflow.DataCaster(schema).cast_dataframe(pandas.DataFrame({"a": [{"city": "Oslo"}]}))


def test_a_python_source_does_not_cut_a_duration(project):
    table = {"name": "t", "python": "given.py:rows"}
    project.write({
        "given.py": "import pandas\ndef rows(): return pandas.DataFrame({'d': [pandas.Timedelta(1)]})",
        "models/sources.yml": {"sources": [{"name": "raw", "tables": [table]}]},
    })  # fmt: skip
    assert "finer than the microseconds" in project.build(code=1).err
