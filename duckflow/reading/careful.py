"""The careful path: cast raw records under guards, and find those that are bad."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from duckflow.casting.casts import READ_JSON, Cast, cast, text_of
from duckflow.casting.refusals import refusal
from duckflow.casting.sql import any_of
from duckflow.casting.style import Style
from duckflow.casting.votes import TwoReadings, Votes, count_votes, needs_votes, stacked
from duckflow.core.columns import Column
from duckflow.core.errors import DataError, Place
from duckflow.core.protocols import Queries
from duckflow.core.quoting import identifier, literal
from duckflow.reading.bad_rows import SHOWN, BadRows
from duckflow.reading.header import fold
from duckflow.reading.inputs import InputFile
from duckflow.reading.raw import RawTable, select_all

_ABSENT = Column("", '"NULL"')


@dataclass(frozen=True)
class Part:
    """Files that one query reads. It gives their good rows, typed, and cannot fail on a value."""

    files: tuple[InputFile, ...]
    select: str
    rows: int
    is_csv: bool

    @property
    def lasting(self) -> bool:
        return all(file.lasting for file in self.files)


@dataclass(frozen=True)
class _Field:
    value: str
    source: Column
    target: Column

    @property
    def text(self) -> str:
        return text_of(self.value, self.source)


def read_carefully(
    queries: Queries,
    group: Sequence[RawTable],
    where: Mapping[str, int],
    columns: Sequence[Column],
    bad_rows: BadRows,
) -> Iterator[tuple[Part, dict[str, int]]]:
    """The parts for files with one scan, each with the good rows in each of its files."""
    fields = [
        _Field("NULL", _ABSENT, column)
        if (index := where.get(fold(column.name))) is None
        else _Field(f"c{index}", group[0].columns[index], column)
        for column in columns
    ]
    for styles, tables in _by_style(queries, group, fields).items():
        casts = [cast(f.value, f.source, f.target, s) for f, s in zip(fields, styles, strict=True)]
        refusals = [each.refused for each in casts if each.can_refuse]
        if tables[0].scan.defect != "NULL":
            refusals.append("_defect is not null")
        select, is_bad = select_all(tables), any_of(refusals)
        good = {table.file.label: 0 for table in tables}
        counts = (
            f"select _file, count(*), count_if({is_bad}) from ({select}) group by all order by 1"
        )
        any_bad = False
        for index, read, bad in queries.rows(counts):
            good[tables[index].file.label] += read - bad
            if bad:
                any_bad = True
                _report(queries, tables[index], fields, casts, bad, bad_rows)
        items = (
            f"{c.value} as {identifier(f.target.name)}" for f, c in zip(fields, casts, strict=True)
        )
        kept = f"select * from ({select}) where not {is_bad}" if any_bad else select
        files = tuple(table.file for table in tables)
        yield (
            Part(files, f"select {', '.join(items)} from ({kept})", sum(good.values()), False),
            good,
        )


def _by_style(
    queries: Queries, group: Sequence[RawTable], fields: Sequence[_Field]
) -> dict[tuple[Style, ...], list[RawTable]]:
    """Each file settles its own decimal marks and date orders."""
    conventions = group[0].scan.conventions
    texts = {
        index: field.text
        for index, field in enumerate(fields)
        if field.source.type in ("VARCHAR", READ_JSON) and needs_votes(field.target, conventions)
    }
    votes = count_votes(queries, stacked(select_all(group), "_file", texts)) if texts else {}
    by_style, no_votes = defaultdict(list), Votes()
    for number, table in enumerate(group):
        styles = []
        for index, field in enumerate(fields):
            try:
                styles.append(votes.get((number, index), no_votes).style(field.target, conventions))
            except TwoReadings as doubt:
                holds = f"contains({field.text}, {literal(doubt.example)})"
                numbered = table.scan.select([table.file], numbered=True)
                [(row,)] = queries.rows(f"select _row from ({numbered}) where {holds} limit 1")
                place = Place(
                    table.file.label, next(table.locate([row]))[0] if table.locate else row
                )
                raise DataError(f"{field.target.name}: {doubt}", place, doubt.remedy) from None
        by_style[tuple(styles)].append(table)
    return by_style


def _report(
    queries: Queries,
    table: RawTable,
    fields: Sequence[_Field],
    casts: Sequence[Cast],
    count: int,
    bad_rows: BadRows,
) -> None:
    label = table.file.label
    if not bad_rows.keeps_all and bad_rows.count >= SHOWN and label not in bad_rows.by_file:
        bad_rows.by_file[label] += count
        return
    culprits = " ".join(
        f"when {each.refused} then {{'field': {index}, 'text': {fields[index].text}}}"
        for index, each in enumerate(casts)
        if each.can_refuse
    )
    defective = "when _defect is not null then {'field': -1, 'text': _defect::varchar}"
    culprit = f"case {defective} {culprits} end"
    members = (f"{literal(column.name)}, c{index}" for index, column in enumerate(table.columns))
    record = "NULL" if table.locate else f"json_object({', '.join(members)})"
    numbered = table.scan.select([table.file], numbered=True)
    judged = f"select _row, {culprit} as culprit, {record} as record from ({numbered})"
    limit = "" if bad_rows.keeps_all else f"limit {SHOWN}"
    found = queries.rows(
        f"select _row, culprit.field, culprit.text, record from ({judged}) "
        f"where culprit is not null order by _row {limit}"
    )
    places = (
        table.locate([row[0] for row in found]) if table.locate else ((r[0], r[3]) for r in found)
    )
    for (_, index, text, _), (line, record) in zip(found, places, strict=False):
        if index < 0:
            reason = f"{text}: {record[:80]}"
        else:
            reason = refusal(fields[index].target, text, table.scan.conventions.timezone)
        bad_rows.add(label, line, reason, record)
    bad_rows.by_file[label] += count - len(found)
