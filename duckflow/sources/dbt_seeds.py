"""A seed with dbt's rules for types, nulls and empty rows, except that no value is altered."""

import csv
import re
from collections.abc import Callable, Collection
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.errors import DataError, EngineError, Place, counted
from duckflow.core.fingerprint import Fingerprint
from duckflow.core.graph import SourceNode
from duckflow.core.protocols import Queries, Selection, Session, Version
from duckflow.core.quoting import file_list, identifier, literal
from duckflow.core.settings.sources import SeedSettings
from duckflow.sources.context import SourceContext
from duckflow.sources.seed_shapes import refuse_odd_shape

_NULLS = ("", "null", "NULL", "Null")
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?", re.ASCII)
_DAY = r"(\d{4})-(\d\d?)-(\d\d?)"
_CLOCK = r"(\d\d?):(\d\d)"
_MOMENTS = (
    ("DATE", re.compile(_DAY, re.ASCII)),
    ("TIMESTAMP", re.compile(rf"{_DAY} {_CLOCK}:(\d\d)", re.ASCII)),
    (
        "TIMESTAMP",
        re.compile(rf"{_DAY}T{_CLOCK}(?::(\d\d)(?:\.\d{{1,6}}0*)?)?(?:Z|\+00(?::?00)?)?"),
    ),
    (TIMESTAMPTZ, re.compile(rf"{_DAY}T{_CLOCK}:(\d\d)(?:\.\d{{1,6}})?(?:Z|[-+]\d\d(?::?\d\d)?)")),
)
_DOUBLE_DIGITS = 17


class DbtSeed:
    def __init__(self, node: SourceNode, source_context: SourceContext) -> None:
        self._node, self._digests = node, source_context.digests
        self._settings = node.settings.of_kind(SeedSettings)
        [self._label] = node.paths
        self._path = source_context.project.root / self._label
        self._delimiter = self._settings.read.delimiter or ","
        self._notes: list[str] = []

    def version(self, previous: Fingerprint | None) -> Version:
        [(_, content)] = self._digests.of([str(self._path)])
        return Version({f"file:{self._label}": content})

    def select(
        self, session: Session, previous: Fingerprint | None, scratch: Path, scans: int
    ) -> Selection:
        return Selection(copied=self.read_afresh(session, scratch), notes=self._notes)

    def confirm(self) -> None:
        """The file is read once, and its rows are loaded from a copy."""

    def read_afresh(self, queries: Queries, scratch: Path) -> str:
        copy = scratch / "seed.csv"
        refuse_odd_shape(self._path, self._label, self._settings.read.delimiter)
        names, first_lines = self._copy(copy)
        declared = {k.lower(): v for k, v in (self._settings.column_types or {}).items()}
        texts = literal({f"c{index}": "VARCHAR" for index in range(len(names))})
        rows = (
            f"read_csv({file_list([copy])}, columns={texts}, auto_detect=false, header=false, "
            f"delim=',', quote='\"', escape='\"', new_line='\\n', nullstr={literal(_NULLS)}, "
            "hive_partitioning=false, max_line_size=16000000)"
        )
        items = []
        for index, (name, values) in enumerate(zip(names, first_lines, strict=True)):
            sql_type = declared.get(name.lower())
            if sql_type:
                self._refuse_misfits(
                    queries, f"(select c{index} as v from {rows})", name, sql_type, values
                )
            items.append(f"c{index}::{sql_type or _type_of(values)} as {identifier(name)}")
        return f"select {', '.join(items)} from {rows}"

    def _copy(self, copy: Path) -> tuple[list[str], list[dict[str, int]]]:
        """Write the records in one dialect. The names, and each column's values by line."""
        csv.field_size_limit(1 << 24)
        with (
            self._path.open(encoding="utf-8-sig", newline="") as file,
            copy.open("w", encoding="utf-8", newline="") as out,
        ):
            reader = csv.reader(file, delimiter=self._delimiter, strict=True)
            write = csv.writer(out, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow
            try:
                names = self._names(next(reader, []))
                seen: list[dict[str, int]] = [{} for _ in names]
                for record in reader:
                    if not record and len(names) > 1:
                        continue
                    if len(record := record or [""]) != len(names):
                        raise csv.Error(
                            f"has {counted(len(record), 'value')}, but the header has {len(names)}"
                        )
                    for values, value in zip(seen, record, strict=True):
                        values.setdefault(value, reader.line_num)
                    write(record)
            except csv.Error as error:
                raise DataError(str(error), Place(self._label, reader.line_num or 1)) from None
            except UnicodeDecodeError:
                raise DataError(
                    "is not UTF-8 text", Place(self._label), "Save it as UTF-8."
                ) from None
        return names, [{v: line for v, line in each.items() if v not in _NULLS} for each in seen]

    def _names(self, header: list[str]) -> list[str]:
        if not header:
            raise csv.Error("has no header")
        names: list[str] = []
        for index, given in enumerate(header):
            name = given if self._settings.quote_columns else given.strip()
            name = first = name or chr(ord("a") + index % 26) * (index // 26 + 1)
            for count in range(2, len(header) + 2):
                name = f"{first}_{count}" if name.lower() in map(str.lower, names) else name
            names.append(name)
        return names

    def _refuse_misfits(
        self, queries: Queries, rows: str, name: str, sql_type: str, lines: dict[str, int]
    ) -> None:
        try:
            column: Column = queries.columns(f"select null::{sql_type}")[0]
        except EngineError as error:
            raise DataError(f"`column_types` of {name}: {error}") from None
        if column.type == "VARCHAR":
            return
        cast, written = f"try_cast(v as {sql_type})", "try_cast(v as double)"
        # What printing a float has added is no loss.
        rounds = (
            f"abs({cast}::double - {written}) > 1e-14 * abs({written})"
            if column.digits
            else "false"
        )
        misfits = queries.rows(
            f"select distinct v, {cast} is null from {rows} "
            f"where v is not null and ({cast} is null or {rounds})"
        )
        for value, is_unreadable in sorted(misfits, key=lambda each: (not each[1], lines[each[0]])):
            place = Place(self._label, lines[value])
            if is_unreadable or not column.type.startswith("DECIMAL"):
                hint = "Fix the file, or change the seed's `column_types`."
                raise DataError(f'{name}: "{value}" does not fit {sql_type} unchanged', place, hint)
            # To declare a scale is to ask for rounding to it.
            self._notes.append(f'{place}: {name}: `column_types` rounds "{value}" to {column.type}')
            break


def _type_of(values: Collection[str]) -> str:
    """The first type that holds every value; as in dbt, a column without any is INTEGER."""
    words = [value.strip(" ") for value in values]
    if all(map(_NUMBER.fullmatch, words)):
        return _number_type([Decimal(word) for word in words])
    if all(word.lower() in ("true", "false") for word in values):
        return "BOOLEAN"
    return next((name for name, form in _MOMENTS if all(map(_is_moment(form), words))), "VARCHAR")


def _number_type(numbers: list[Decimal]) -> str:
    largest = max(map(abs, numbers), default=0)
    if all(number == number.to_integral_value() for number in numbers):
        sizes = (("INTEGER", 31), ("BIGINT", 63), ("HUGEINT", 127))
        return next((name for name, bits in sizes if largest < 1 << bits), "VARCHAR")
    fits = all(
        len(str(int("".join(map(str, n.as_tuple().digits)))).rstrip("0")) <= _DOUBLE_DIGITS
        for n in numbers
    )
    scale = max(-int(number.as_tuple().exponent) for number in numbers)
    if fits and largest < 1 << 53:
        return "DOUBLE"
    return f"DECIMAL(38,{scale})" if len(str(int(largest))) + scale <= 38 else "VARCHAR"


def _is_moment(form: re.Pattern[str]) -> Callable[[str], bool]:
    def fits(word: str) -> bool:
        try:
            parts = form.fullmatch(word)
            return bool(parts and datetime(*(int(group or 0) for group in parts.groups())))  # type: ignore[arg-type]
        except ValueError:
            return False

    return fits
