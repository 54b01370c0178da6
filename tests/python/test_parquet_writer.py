"""However a function's rows are split into batches, each value reaches the file intact."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow.parquet
from hypothesis import example, given, settings
from hypothesis import strategies as st

from duckflow.ingest.frames.parquet_writer import write_parquet
from duckflow.ingest.frames.tables import from_records

SCALARS = [
    st.integers(-(2**130), 2**130), st.integers(-5, 5), st.floats(allow_nan=False), st.booleans(),
    st.decimals(allow_nan=False, allow_infinity=False), st.text(max_size=3), st.dates(),
    st.datetimes(), st.datetimes(timezones=st.just(UTC)),
    st.lists(st.integers(0, 9) | st.just(0.5), max_size=2),
    st.dictionaries(st.sampled_from("abA"), st.integers(0, 9) | st.just("x"), max_size=2),
]  # fmt: skip
# Two kinds in a column meet more often than they would among all the kinds.
COLUMNS = st.tuples(st.sampled_from(SCALARS), st.sampled_from(SCALARS)).flatmap(
    lambda kinds: st.lists(
        st.lists(st.one_of(st.none(), *kinds), min_size=1, max_size=3), min_size=1, max_size=4
    )
)


def is_intact(given, stored):
    if isinstance(given, dict):
        return given == {key: value for key, value in stored.items() if value is not None}
    if isinstance(stored, str) and not isinstance(given, str):
        if isinstance(given, date):
            return type(given).fromisoformat(stored) == given
        return type(given)(json.loads(stored, parse_float=Decimal)) == given
    if isinstance(given, bool | datetime) and type(given) is not type(stored):
        return False
    return given == stored


@settings(max_examples=300)
@given(COLUMNS)
@example([[Decimal("9.9999999999999999990E-20")]])
def test_values_survive(tmp_path_factory, batches):
    tables = (from_records([{"v": value} for value in batch]) for batch in batches)
    file = write_parquet(tables, tmp_path_factory.mktemp("rows") / "rows", "rows")
    column = pyarrow.parquet.read_table(file.path)["v"]
    stored = column.to_pylist()
    if column.type == pyarrow.json_():
        stored = [text and json.loads(text, parse_float=Decimal) for text in stored]
        stored = [str(each) if isinstance(each, Decimal) else each for each in stored]
    values = [value for batch in batches for value in batch]
    for value, found in zip(values, stored, strict=True):
        assert is_intact(value, found), column.type
