"""What passes prevalidation must be what the checked cast gives."""

import csv
import datetime
import io
import json
import random
import re
import tempfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import one_source
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.errors import DataError
from duckflow.core.project import Target
from duckflow.core.settings.reading import ReadOptions
from duckflow.engines.duckdb.read_only import ReadOnlySession
from duckflow.ingest import checked_cast
from duckflow.ingest.fast_paths import csv_plans, json_validation, validator
from duckflow.ingest.file_reader import read
from duckflow.ingest.formats import csv_layout
from duckflow.ingest.inputs import find_files
from duckflow.sources import files


@pytest.fixture(scope="module")
def visitor():
    with closing(ReadOnlySession(Target(), Path(), print)) as connection:
        yield connection


def outcome(visitor, name, text, columns, **settings):
    """The query; and the columns, rows and bad rows, or the refusal."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / name).write_text(text, encoding="utf-8", newline="")
        found = find_files(Path(folder), name)
        options = ReadOptions(on_bad_rows="quarantine", **settings)
        try:
            reading = read(visitor, found, options, columns, Path(folder))
        except DataError as error:
            return "", str(error).replace(folder, "")
        rows = visitor.rows(f"select columns(*)::varchar from ({reading.select})")
        assert len(rows) == reading.rows
        types = visitor.columns(reading.select)
        return reading.select, (types, rows, visitor.rows(reading.quarantined))


def same_both_ways_in_csv(visitor, text, columns, **settings):
    with patch.object(csv_layout, "_HEAD_LINES", 3):  # So that most rows are beyond the sample.
        with patch.object(checked_cast, "_WORTH_SAMPLING_BYTES", 0):
            select, quick = outcome(visitor, "t.csv", text, columns, **settings)
        with patch.object(csv_plans.Planner, "plan", return_value=None):
            assert quick == outcome(visitor, "t.csv", text, columns, **settings)[1]
    return select, quick


SEEDS = 50
MOMENTS = st.datetimes(datetime.datetime(2024, 1, 1), datetime.datetime(2024, 3, 15))
FORMATS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m-%d-%Y", "%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M:%S"]
ODD_DATES = ["", "31/02/2024", "29/02/2023", "13/01/2024", "01/13/2024", "1/2/2024", "2024-01-05"]
ODD_PRICES = ["", "n/a", "1,5", "1.234", "1,234", "007", "1.234,5", "3"]


@settings(max_examples=40)
@given(st.data())
def test_local_dates_and_files_that_are_plain_in_part(visitor, data):
    format, mark = data.draw(st.sampled_from(FORMATS)), data.draw(st.sampled_from(".,"))
    moments = data.draw(st.lists(MOMENTS, min_size=3, max_size=6))
    rows = [[str(n), each.strftime(format), f"{n}{mark}25"] for n, each in enumerate(moments)]
    for field, odd in (1, ODD_DATES), (2, ODD_PRICES):
        if data.draw(st.booleans()):
            data.draw(st.sampled_from(rows))[field] = data.draw(st.sampled_from(odd))
    rows[2:2] = data.draw(st.sampled_from([[], [], [[]], [["too", "few"]]]))
    delimiter = ";" if mark == "," else data.draw(st.sampled_from(",;"))
    lines = [["id", "day", "price"], *([f'"{cell}"' for cell in row] for row in rows)]
    kind = data.draw(st.sampled_from(["DATE", "TIMESTAMP", TIMESTAMPTZ]))
    day = Column("day", kind, data.draw(st.booleans()), data.draw(st.sampled_from([None, format])))
    schema = [Column("id", "BIGINT"), day, Column("price", "DECIMAL(9,3)")]
    text = "".join(delimiter.join(line) + "\n" for line in lines)
    same_both_ways_in_csv(visitor, text, data.draw(st.sampled_from([None, schema])))


DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%Y%m%d"]  # fmt: skip
CLOCKS = ["", "", "T%H:%M", " %H:%M:%S", ", %I:%M%p", " %I:%M:%S %p", " %H:%M:%S.%f", "T%H:%M:%S.%f000"]  # fmt: skip
ZONES = ["", "", "", "Z", " UTC", "%z", " %z"]


def test_dates_and_numbers_in_one_spelling_throughout(visitor):
    unguarded = 0
    for seed in range(SEEDS):
        chance = random.Random(seed)
        clock = chance.choice(CLOCKS)
        zone = chance.choice(ZONES) if clock else ""
        format = chance.choice(DAYS) + clock + zone
        offset = datetime.timezone(datetime.timedelta(minutes=chance.choice([0, -210, 765])))
        start = datetime.datetime(2023, 12, 25, tzinfo=offset)
        days = [start + datetime.timedelta(chance.uniform(0, 150)) for _ in range(6)]
        marks, places = chance.choice([",.", ".,"]), chance.choice([0, 2, 2, 3])
        amounts = [chance.uniform(-1, 1) * 10 ** chance.randrange(9) for _ in days]
        rows = [
            [day.strftime(format), f"{n:,.{places}f}".translate(str.maketrans(",.", marks))]
            for day, n in zip(days, amounts, strict=True)
        ]
        if chance.random() < 0.3:  # Without leading zeros, or with a stray digit.
            field, (old, new) = chance.randrange(2), chance.choice([(r"\b0(?=\d\b)", ""), ("[12]", "3")])  # fmt: skip
            rows[4][field] = re.sub(old, new, rows[4][field])
        text = io.StringIO()
        csv.writer(text, delimiter=chance.choice(",;")).writerows([["day", "amount"], *rows])
        kind = chance.choice([TIMESTAMPTZ, TIMESTAMPTZ if zone else "TIMESTAMP", "TIMESTAMP" if clock else "DATE"])  # fmt: skip
        day = Column("day", kind, format=chance.choice([None, format]))
        amount = Column("amount", chance.choice(["DECIMAL(12,3)", "DOUBLE", "BIGINT"]))
        schema = chance.choice([None, [day], [amount], [day, amount]])
        unguarded += "t.csv" in same_both_ways_in_csv(visitor, text.getvalue(), schema)[0]
    assert unguarded > SEEDS / 4


def test_columns_that_mix_spellings(visitor):
    unguarded = 0
    for seed in range(SEEDS):
        chance = random.Random(seed)
        zones = chance.choice([[""], [""], ZONES[3:], ZONES])
        days = chance.sample([*DAYS, "%d/%m/%Y", "%m-%d-%Y"], 3)
        clocks = chance.choices(chance.choice([[""], CLOCKS]), k=3)
        formats = [day + (clock and clock + chance.choice(zones)) for day, clock in zip(days, clocks, strict=True)]  # fmt: skip
        start, span = datetime.datetime(2024, 2, 1, tzinfo=datetime.UTC), chance.choice([11, 60])
        rows = []
        for _ in range(7):
            moment, amount = start + datetime.timedelta(chance.uniform(0, span)), chance.uniform(0, 3000)  # fmt: skip
            cells = moment.strftime(chance.choice(formats)), format(amount, chance.choice([",.2f", ".2f", ".0f"]))  # fmt: skip
            rows.append([chance.choice(["{}", "{}", " {}", "{}  "]).format(cell) for cell in cells])
        for field, odd in enumerate([ODD_DATES, ODD_PRICES]):
            if chance.random() < 0.3:
                chance.choice(rows)[field] = chance.choice([*odd, " "])
        text = io.StringIO()
        csv.writer(text, delimiter=chance.choice(",;")).writerows([["day", "amount"], *rows])
        day = Column("day", chance.choice([TIMESTAMPTZ, "TIMESTAMP" if any(clocks) else "DATE"]))
        schema = chance.choice([None, [day, Column("amount", "DECIMAL(9,2)", seed % 2 == 0)]])
        zone = chance.choice([None, None, "Asia/Kolkata"])
        nulls = chance.choice([(), ("n/a", *(cell.strip() for cell in rows[5]))])
        select, _ = same_both_ways_in_csv(visitor, text.getvalue(), schema, timezone=zone, null_values=nulls)  # fmt: skip
        unguarded += "t.csv" in select and "list_transform" not in select
    assert unguarded > SEEDS / 10


@pytest.mark.parametrize(
    ("type", "values", "odd"),
    [
        ("BIGINT", ["007", "-7.0", "999999999999999999.000", "00"], "7.01"),
        ("DECIMAL(5,2)", ["1.2500", ".5", "-099.990"], "1.255"),
        ("BOOLEAN", ["Y", "n", "yEs", "NO", "T", "0"], "ye"),
        ("DATE", ["2024-02-29 00:00:00", "2024-03-01"], "2024-03-01 00:00:01"),
        ("DATE", ["20240229", "20241101"], "20230229"),
        ("DATE", ["2024-02-29", "13.01.2024", " 5 Mar 2024", "Mar 6 2024 "], "01.13.2024x"),
        ("TIME", ["9:05", "23:59:59", "00:00"], "24:00"),
        ("TIMESTAMP", ["2024-01-02 03:04", "2024-01-02T03:04:05.1234560"], "2024-01-02T03:04:05.1234567"),
        (TIMESTAMPTZ, ["2024-01-02 03:04:05 UTC", "2024-01-02 03:04:05.5 UTC"], "2024-01-02 03:04:05 BST"),
    ],
)  # fmt: skip
def test_other_spellings_that_need_no_guards(visitor, type, values, odd):
    text, columns = "\n".join(["v", *values]), [Column("v", type)]
    select, (_, rows, bad) = same_both_ways_in_csv(visitor, text, columns)
    assert "t.csv" in select
    assert (len(rows), bad) == (len(values), [])
    _, (_, others, bad) = same_both_ways_in_csv(visitor, f"{text}\n{odd}", columns)
    assert (others, [record for *_, record in bad]) == (rows, [odd])


def test_thousands_without_quotes_between_commas_are_a_field_too_many(visitor):
    text = 'id,amount\n1,"1,200.50"\n2,"3,400.50"\n3,5.25\n4,6,700.50\n'
    _, (_, rows, bad) = same_both_ways_in_csv(visitor, text, None)
    assert rows == [("1", "1200.50"), ("2", "3400.50"), ("3", "5.25")]
    assert [line for _, line, _, _ in bad] == [5]


def test_a_late_date_settles_the_order_without_a_working_copy(visitor):
    text = "day\n" + "01/02/2026\n" * 9 + "13/02/2026\n"
    select, (_, rows, _) = same_both_ways_in_csv(visitor, text, [Column("day", "DATE")])
    assert rows == [("2026-02-01",)] * 9 + [("2026-02-13",)]
    assert "t.csv" in select


def test_the_lines_of_a_long_quoted_text_are_not_taken_for_rows(visitor):
    body = '"' + "one, two, three\n" * 25 + '"'
    text = "id,body,stars\n" + "".join(f"{n},{body},5\n" for n in range(9))
    _, (types, rows, bad) = outcome(visitor, "t.csv", text, None)
    assert [column.type for column in types] == ["BIGINT", "VARCHAR", "BIGINT"]
    assert (len(rows), bad) == (9, [])


def same_both_ways_in_json(visitor, text, columns, **settings):
    slow = outcome(visitor, "t.json", text, columns, **settings)[1]
    with (
        patch.multiple(json_validation, _WORTH_VALIDATING_BYTES=0, _SAMPLE_RECORDS=2),
        patch.multiple(validator, BLOCK_BYTES=64, _RANGE_BYTES=200, _GUESSING_BYTES=999),
    ):
        select, quick = outcome(visitor, "t.json", text, columns, **settings)
    assert quick == slow
    return select, quick


# For each type: plain values as JSON spells them, and odd ones.
JSON_VALUES = {
    "BIGINT": (["1", "-0", "999999999999999999"], ["1.0", "1e3", "9223372036854775808", '"7"', "07"]),
    "DECIMAL(18,2)": (["1.5", "1.50", "3", "1234567890123456.78"], ["1.239", "1.500", '"1,5"', '"1.25"', "1E2"]),
    "DECIMAL(18,8)": (["0.12345678", "0.000001", "0.0"], ["0.0000001", "0.00000000", "1.0000000"]),
    "DOUBLE": (["0.30000000000000004", "1e-9", "-0.0"], ["1e+20", "1e999", "9007199254740993", "NaN"]),
    "VARCHAR": (['"a"', "true", '"é\\n\\"}"', '"\\ud83d\\ude00"', '""'], ["1.50", '"\\ud83d"', '"\t"', "[1]"]),
    "JSON": (
        ['{"a": [1.50, {}], "a": null}', '"\\u0000\\/\\u00e9"', "[1E3, -0, -0.0, 999999999999999999]", "{}", "1234567.1234567"],
        ["0.10000000000000001", "[123456789012345678901234567890]", "[1,]", '{"a": [[[1e999]]]}'],
    ),
    "BOOLEAN": (["true", "false"], ['"true"', "1", '""']),
    "DATE": (['"2024-02-29"'], ['"2023-02-29"', '"13/01/2024"', '"2024-01-01T10:00:00"']),
    "TIME": (['"10:00:00"', '"23:59:59.5"'], ['"24:00:00"']),
    "TIMESTAMP": (['"2024-01-02T03:04:05.25"', '"2024-01-02T03:04"', '"2024-01-02 03:04:05.999999000"', '"2024-01-02"'], ['"2024-01-02T03:04:05Z"']),
    TIMESTAMPTZ: (['"2024-01-02T03:04:05.123456000Z"', '"2024-01-02 03:04:05+0130"', '"2024-01-02 03:04:05.5 UTC"'], ['"2024-01-02 03:04:05"']),
}  # fmt: skip


NULL_WORDS = ["a", "1", "1.5", "true", "2024-02-29", "{}", "[]", "1234567890123456.78", "NA"]


def json_column(chance, name, depth):
    kind = chance.choice([*JSON_VALUES, *["STRUCT", "LIST"] * 2 * depth])
    names = {"STRUCT": chance.sample(["a", "b c", "é"], 2), "LIST": [name]}.get(kind, [])
    fields = tuple(json_column(chance, each, depth - 1) for each in names)
    return Column(name, kind, chance.random() < 0.1, fields=fields)


def json_value(chance, column, oddity):
    if chance.random() < (oddity if column.required else 0.1):
        return "null"
    if column.type == "LIST":
        items = [json_value(chance, column.fields[0], oddity) for _ in range(chance.randrange(3))]
        return f"[{', '.join(items)}]"
    if column.type != "STRUCT":
        return chance.choice(JSON_VALUES[column.type][chance.random() < oddity])
    fields = [f for f in column.fields if chance.random() > (oddity if f.required else 0.15)]
    if chance.random() < oddity:
        extra = chance.choice([column.fields[0].name, column.fields[0].name.upper(), "new"])
        fields = [Column(extra, "BIGINT"), *reversed(fields)]
    keys = (json.dumps(field.name, ensure_ascii=chance.random() < 0.5) for field in fields)
    return "{" + ",".join(f"{key}: {json_value(chance, f, oddity)}" for key, f in zip(keys, fields, strict=True)) + "}"  # fmt: skip


def test_json_that_is_plain_or_nearly(visitor):
    unguarded = 0
    for seed in range(SEEDS):
        chance = random.Random(seed)
        columns = [json_column(chance, name, 2) for name in ("id", "c0", "Name")]
        record, oddity = Column("", "STRUCT", True, fields=columns), chance.choice([0, 0.02, 0.05])
        records = [json_value(chance, record, oddity) for _ in range(8)]
        lines = [
            *records[:5],
            *chance.choice([[], [""], ["{broken"], [" ", "[1]", "{"]]),
            *records[5:],
        ]
        text = chance.choice(["\n".join(lines), "[\n" + ",\n".join(records) + "\n]\n"])
        schema = chance.choice([None, None, columns, columns[1:]])
        settings = chance.choice([{}, {}, {"decimal": ","}, {"null_values": tuple(chance.sample(NULL_WORDS, 3))}])  # fmt: skip
        unguarded += "read_json(" in same_both_ways_in_json(visitor, text, schema, **settings)[0]
    assert unguarded > SEEDS / 3


@pytest.mark.parametrize(
    "objects, fields",
    [
        (['{"z": 1, "a": 1}', '{"z": 1, "m": 1}', '{"m": 1, "a": 1}'], ["z", "m", "a"]),
        (['{"z": 1}', '{"z": 1}', "{}", '{"a": 1}', '{"z": 1, "a": 1}'], ["z", "a"]),
        (['{"k": 1, "z": 1, "a": 1}'] * 2 + ['{"k": 1, "a": 1, "z": 1}'], ["k", "a", "z"]),
    ],
)
def test_fields_come_in_the_order_of_the_records_and_else_by_name(visitor, objects, fields):
    text = "".join(f'{{"item": {each}}}\n' for each in objects)
    select, ([item], _, _) = same_both_ways_in_json(visitor, text, None)
    assert [field.name for field in item.fields] == fields
    assert "read_json(" in select


@pytest.mark.parametrize("odd", ['{"n": 0.10000000000000001}', '"n 0.10000000000000001"'])
def test_one_odd_key_leaves_the_others_unguarded(visitor, odd):
    lines = ["[1]", "[0.10000000000000001]", odd]
    text = "".join(f'{{"item": {{"n": 1}}, "any": {each}}}\n' for each in [*lines, "2"])
    select, (_, rows, _) = same_both_ways_in_json(visitor, text, None)
    assert [row[1] for row in rows] == [each.replace(": ", ":") for each in [*lines, "2"]]
    assert "json_transform(" in select


def test_a_word_for_no_value_does_not_settle_a_type(visitor):
    lines = ['{"day": "NA", "item": "NA"}', '{"day": "NA", "item": {}}'] * 3
    text = "\n".join([*lines, '{"day": "2024-02-29", "item": {"n": 1}}'])
    _, (types, rows, _) = same_both_ways_in_json(visitor, text, None, null_values=("NA",))
    assert [column.type for column in types] == ["DATE", "STRUCT"]
    assert (rows[0], rows[-1]) == ((None, None), ("2024-02-29", "{'n': 1}"))


def test_keys_keep_their_order_when_they_come_late(visitor):
    text = '{"m": 1}\n' * 3000 + '{"z": 1, "m": 1}\n{"y": 1, "a": 1}\n'
    _, (types, _, _) = outcome(visitor, "t.json", text, None)
    assert [column.name for column in types] == ["m", "z", "y", "a"]


def test_a_broken_record_in_the_sample_does_not_hide_a_field(visitor):
    users = [
        '{"name": "\\ud83d", "mail": "a"}',
        *['{"name": "b"}'] * 3,
        '{"name": "c", "mail": "d"}',
    ]
    text = "".join(f'{{"user": {user}}}\n' for user in users)
    select, (_, rows, bad) = same_both_ways_in_json(visitor, text, None)
    assert (rows[-1], [line for _, line, _, _ in bad]) == (("{'name': c, 'mail': d}",), [1])
    assert "read_json(" in select


@pytest.mark.parametrize(
    "number", ["0.00001", "0.0001", "0.0000", "1e16", "-0", "-0.0", "12345678.123450", "100.0"]
)
def test_a_number_among_texts_is_printed_in_one_way(visitor, number):
    text = "".join(f'{{"v": {value}}}\n' for value in ('"a"', "1", number))
    _, (_, rows, _) = same_both_ways_in_json(visitor, text, None)
    assert float(rows[-1][0]) == float(number)


def test_keys_count_against_the_limit_over_all_files(project):
    for name in "ab":
        record = {"map": {f"{name}{n}": n for n in range(110)}}
        one_source.read(project, {f"{name}.jsonl": json.dumps(record)})
    assert project.rows("select distinct typeof(map) from raw.t") == [("JSON",)]


def test_the_partition_of_a_file_without_rows_does_not_count(project):
    texts = {"day=13-01-2024/a.csv": "n\n1\n\n2\n", "day=01-02-2024/a.csv": "n\n"}
    rows = one_source.read(project, texts, {"n": "INT64", "day": "DATE"})
    assert rows == [("1", "2024-01-13"), ("2", "2024-01-13")]


def test_json_whose_decimals_an_older_client_would_round_is_copied(project, monkeypatch):
    monkeypatch.setattr(files, "IN_PLACE_BYTES", 0)
    monkeypatch.setattr(json_validation, "_WORTH_VALIDATING_BYTES", 0)
    for price, stays in ("1234567890123.45", True), ("1234567890123456.78", False):
        assert one_source.read(project, {"t.jsonl": f'{{"price": {price}}}\n'}) == [(price,)]
        [(view,)] = project.rows("select sql from duckdb_views() where view_name = 't'")
        assert ("t.jsonl" in view) == stays


def test_many_small_files_of_which_some_are_unlike_the_first(project):
    texts = {f"{n:03}.csv": f"id,name\n{n},a" + "\n" * (n % 3) for n in range(500)}
    texts["100.csv"] = "id,name\n100,a,\n"
    texts["200.csv"] = "name,id\r\na,200\r\n"
    texts["300.csv"] = "id,name\n\n300,a\n"
    assert sorted(one_source.read(project, texts)) == sorted((str(n), "a") for n in range(500))


def test_large_json_files_in_partition_folders_of_which_one_has_a_broken_line(project):
    lines = [json.dumps({"id": n, "item": {"price": n / 4, "note": "x" * 60}}) for n in range(9000)]
    late = '{"id": 9000, "item": {"price": 0.125, "note": null}, "late": true}'
    texts = {
        "shop=1/a.jsonl": "\n".join(lines),
        "shop=2/a.jsonl": "\n".join([*lines, "{broken"]),
        "shop=3/a.jsonl": "\n".join([*lines, *lines, late]),
    }
    one_source.lay_out(project, texts, on_bad_rows="quarantine")
    project.write({"models/m.sql": "select shop, count(*), sum(item.price), count(late) from raw.t group by 1"})  # fmt: skip
    project.build()
    assert sorted(project.texts("m")) == [
        ("1", "9000", "10123875.000", "0"),
        ("2", "9000", "10123875.000", "0"),
        ("3", "18001", "20247750.125", "1"),
    ]
    assert [row[:2] for row in project.texts("raw.t__quarantine")] == [
        ("data/shop=2/a.jsonl", "9001")
    ]
