"""The careful path: cast raw records under guards, and find those that are bad."""

import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from duckflow.core.columns import Column
from duckflow.core.errors import DataError, Place
from duckflow.core.protocols import Queries
from duckflow.core.quoting import file_list, identifier, literal
from duckflow.ingest.bad_rows import SHOWN, BadRows, malformed
from duckflow.ingest.casting import date_formats, json_values
from duckflow.ingest.casting.ambiguity import (
    AmbiguousValue,
    FormatCounts,
    ambiguity_sample,
    count_formats,
    less_nulls,
    may_be_ambiguous,
)
from duckflow.ingest.casting.casts import READ_JSON, Cast, cast, short_cuts, text_of
from duckflow.ingest.casting.refusals import refusal
from duckflow.ingest.casting.sql import matches
from duckflow.ingest.casting.style import Style
from duckflow.ingest.casting.value_counts import stacked
from duckflow.ingest.inputs import InputFile
from duckflow.ingest.names import fold
from duckflow.ingest.raw import RawTable, select_all, select_keys

_TEXTS = ("VARCHAR", READ_JSON)
_CHEAP_SHARE = 1 / 3  # Of the columns.
_SAMPLE_ROWS = 1_000
_WORTH_SAMPLING_BYTES = 1 << 20
ABSENT = Column("", '"NULL"')
# COPY overshoots by up to 2,048 rows. A table that is made from groups larger than its own has
# splinters between them, and DuckDB writes all of it again to join those.
_KEPT_AS = f"format parquet, row_group_size {122_880 - 2_048}"


@dataclass(frozen=True)
class Part:
    """Files that one query reads. It gives their good rows, typed, and cannot fail on a value."""

    files: tuple[InputFile, ...]
    select: str
    rows: int
    is_text: bool  # Each scan has to parse it.
    # Where columns are read by position: the query for whether its first file has their names.
    same_header: str = ""

    @property
    def lasting(self) -> bool:
        return all(file.lasting for file in self.files)


@dataclass(frozen=True)
class Field:
    value: str
    source: Column
    target: Column
    is_usual: str = ""  # As in a `Scan`.

    @property
    def text(self) -> str:
        return text_of(self.value, self.source)


def read_carefully(
    queries: Queries,
    group: Sequence[RawTable],
    where: Mapping[str, int],
    columns: Sequence[Column],
    bad_rows: BadRows,
    scratch: Path,
) -> Iterator[tuple[Part, dict[str, int]]]:
    """The parts for files with one scan, each with the good rows in each of its files."""
    fields = [
        Field("NULL", ABSENT, column)
        if (index := where.get(fold(column.name))) is None
        else Field(f"c{index}", group[0].columns[index], column, group[0].scan.is_usual(index))
        for column in columns
    ]
    for voted, tables in by_style(queries, group, fields).items():
        styles = _with_formats(queries, tables, fields, voted)
        casts = list(map(_cast, fields, styles))
        scan, files = tables[0].scan, tuple(table.file for table in tables)
        for_reports = _judged(tables, fields, casts)
        for_rows = for_counts = _judged(tables, fields, casts, with_record=False)
        may_fail = scan.defect != "NULL" or any(each.can_refuse for each in casts)
        if may_fail and (scan.is_text or scan.defect != "NULL"):
            # Converting text is the costly step, so its result is kept.
            is_lasting = all(file.lasting for file in files)
            stays = is_lasting and _is_cheap(queries, tables, fields, styles)
            wanted = f"select {'_file, _fault' if stays else '*'} from ({for_reports})"
            for_reports = for_counts = _kept(queries, wanted, scratch)
            if not stays:
                for_rows, files = for_reports, tuple(replace(f, lasting=False) for f in files)
        good, all_good = {file.label: 0 for file in files}, True
        counts: list[Any] = [(index, table.rows, 0) for index, table in enumerate(tables)]
        if may_fail or any(table.rows is None for table in tables):
            counts = queries.rows(
                f"select _file, count(*), count(_fault) from ({for_counts}) group by all order by 1"
            )
        for index, read, bad in counts:
            good[files[index].label] += read - bad
            if bad:
                all_good = False
                faults = f"select _fault from ({for_reports}) where _file = {index}"
                _report(queries, tables[index], faults, fields, bad, bad_rows)
        items = (
            f"v{index}::{column.sql_type} as {identifier(column.name)}"
            for index, column in enumerate(columns)
        )
        select = f"select {', '.join(items)} from ({for_rows})"
        select += "" if all_good else " where _fault is null"
        yield Part(files, select, sum(good.values()), scan.is_text, tables[0].same_header), good


def _cast(field: Field, style: Style) -> Cast:
    full = cast(field.value, field.source, field.target, style)
    if not (field.is_usual and field.target.fields):  # Other types have short cuts of their own.
        return full
    structure = literal(json.dumps(field.target.sql_type))
    typed = f"json_transform({json_values.restore(field.value)}, {structure})"
    return Cast(
        f"case when {field.is_usual} then {typed} else {full.value} end",
        f"case when {field.is_usual} then false else {full.refused} end",
    )


def _with_formats(
    queries: Queries, tables: Sequence[RawTable], fields: Sequence[Field], styles: Sequence[Style]
) -> list[Style]:
    """Each column of dates gets short cuts for the spellings in its first rows."""
    styles = list(styles)
    dates = {i: f for i, f in enumerate(fields) if f.source.type in _TEXTS and f.target.has_date}
    if dates and sum(os.path.getsize(table.file.path) for table in tables) > _WORTH_SAMPLING_BYTES:
        texts = ", ".join(field.text for field in dates.values())
        rows = queries.rows(f"select {texts} from ({select_all(tables)}) limit {_SAMPLE_ROWS}")
        for (index, field), values in zip(dates.items(), zip(*rows, strict=True), strict=False):
            style = styles[index]
            found = date_formats.used_in(filter(None, values), field.target, style, inferred=False)
            styles[index] = replace(style, formats=found)
    return styles


def _is_cheap(
    queries: Queries, tables: Sequence[RawTable], fields: Sequence[Field], styles: Sequence[Style]
) -> bool:
    """Whether a view may convert the text at each scan: few columns, nearly all by a short cut."""
    tests = [
        matches(f.text, "|".join(s.pattern for s in short_cuts(f.target, how)))
        for f, how in zip(fields, styles, strict=True)
        if f.source.type in _TEXTS and f.source.type != f.target.type
    ]
    if len(tests) > len(fields) * _CHEAP_SHARE:
        return False
    misses = f"count(*) filter (not ({' and '.join(['true', *tests])}))"
    [(missed,)] = queries.rows(
        f"select {misses} from ({select_all(tables[:1])} limit {_SAMPLE_ROWS})"
    )
    return bool(missed < _SAMPLE_ROWS / 10)


def _kept(queries: Queries, select: str, scratch: Path) -> str:
    path = os.path.join(tempfile.mkdtemp(dir=scratch), "data")
    queries.rows(f"copy ({select}) to {literal(path)} ({_KEPT_AS})")
    return f"select * from read_parquet({file_list([path])}, hive_partitioning=false)"


def _judged(
    tables: Sequence[RawTable],
    fields: Sequence[Field],
    casts: Sequence[Cast],
    with_record: bool = True,
) -> str:
    """Each record's values as v0, v1, ..., and its `_fault`, which is NULL in a good one."""
    first = tables[0]
    members = (f"{literal(column.name)}, c{index}" for index, column in enumerate(first.columns))
    record = "''" if first.locate or not with_record else f"json_object({', '.join(members)})"

    def fault(index: int, text: str) -> str:
        return f"json_array({index}, {text}, {record}::varchar)::varchar"

    faults = [f"when _defect is not null then {fault(-1, '_defect')}"]
    values, refusals = conversions(casts)
    faults += [f"when {each} then {fault(n, fields[n].text)}" for n, each in refusals.items()]
    names = ", ".join(f"v{index}" for index in range(len(casts)))
    converted = f"select *, {values} from ({select_all(tables)})"
    return f"select {names}, _file, case {' '.join(faults)} end as _fault from ({converted})"


def conversions(casts: Sequence[Cast]) -> tuple[str, dict[int, str]]:
    """The values as v0, v1, ..., and the tests of those that can be refused, which name them."""
    values = ", ".join(f"{each.value} as v{index}" for index, each in enumerate(casts))
    return values, {
        index: each.refused.replace(f"({each.value})", f"v{index}")
        for index, each in enumerate(casts)
        if each.can_refuse
    }


def by_style(
    queries: Queries, group: Sequence[RawTable], fields: Sequence[Field]
) -> dict[tuple[Style, ...], list[RawTable]]:
    """Each file settles its own decimal marks and date orders."""
    conventions = group[0].scan.conventions
    votes = _votes(queries, group, fields)
    grouped, no_votes = defaultdict(list), FormatCounts()
    for number, table in enumerate(group):
        styles = []
        for index, field in enumerate(fields):
            try:
                styles.append(votes.get((number, index), no_votes).style(field.target, conventions))
            except AmbiguousValue as doubt:
                holds = f"contains({field.text}, {literal(doubt.example)})"
                numbered = table.scan.select([table.file], numbered=True)
                [(row,)] = queries.rows(f"select min(_row) from ({numbered}) where {holds}")
                line = next(table.locate([row]))[0] if row and table.locate else row
                place = Place(table.file.label, line)
                raise DataError(f"{field.target.name}: {doubt}", place, doubt.remedy) from None
        grouped[tuple(styles)].append(table)
    return grouped


def _votes(
    queries: Queries, group: Sequence[RawTable], fields: Sequence[Field]
) -> dict[tuple[int, int], FormatCounts]:
    conventions = group[0].scan.conventions
    keys = {f"c{index}" for index in range(len(group[0].scan.columns), len(group[0].columns))}

    def counted(texts: Mapping[int, str]) -> dict[tuple[int, int], FormatCounts]:
        if not texts:
            return {}
        rows = select_keys if all(fields[index].value in keys for index in texts) else select_all
        values = less_nulls(stacked(rows(group), "_file", texts), conventions)
        return count_formats(queries, ambiguity_sample(values))

    texts = {
        index: field.text
        for index, field in enumerate(fields)
        if field.source.type in _TEXTS and may_be_ambiguous(field.target, conventions)
    }
    # Where the dot is the rule, dots need counting only against a vote for the comma.
    commas = {
        index: f"case when contains({fields[index].value}, ',') then {text} end"
        for index, text in texts.items()
        if fields[index].target.is_number and conventions.dot_is_decimal
    }
    votes = counted(texts | commas)
    contested = {index for (_, index), each in votes.items() if each.counts["comma"]}
    return votes | counted({index: texts[index] for index in commas.keys() & contested})


def _report(
    queries: Queries,
    table: RawTable,
    faults: str,
    fields: Sequence[Field],
    count: int,
    bad_rows: BadRows,
) -> None:
    label = table.file.label
    if not bad_rows.keeps_all and bad_rows.count >= SHOWN and label not in bad_rows.by_file:
        bad_rows.by_file[label] += count
        return
    numbered = f"select row_number() over () as row, _fault from ({faults})"
    limit = "" if bad_rows.keeps_all else f"limit {SHOWN}"
    found = queries.rows(f"from ({numbered}) where _fault is not null order by row {limit}")
    places = table.locate([row for row, _ in found]) if table.locate else None
    for row, fault in found:
        index, text, record = json.loads(fault)
        line, record = next(places) if places else (row, record)
        if index < 0:
            reason = malformed(text, record)
        else:
            reason = refusal(fields[index].target, text, table.scan.conventions.timezone)
        bad_rows.add(label, line, reason, record)
    bad_rows.by_file[label] += count - len(found)
