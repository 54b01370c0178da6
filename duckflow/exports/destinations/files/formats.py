"""How rows are written to a file by COPY, and read back from it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from duckflow.core.columns import TIMESTAMPTZ, Column, cast_to
from duckflow.core.errors import DataError
from duckflow.core.quoting import file_list, identifier, literal, subquery
from duckflow.core.settings.exports import TEXT_COMPRESSIONS, FileExportSettings
from duckflow.ingest.casting.sql import outside_strings

_AS_TEXT = dict.fromkeys(("BIT", "BIGNUM"), "VARCHAR")  # The JSON reader does not know them.
_QUOTED = re.compile(r"""(?:"[^"]*"|'[^']*')""")
# COPY would store a 128-bit integer, which any sum of integers is, as a double, and drop a time's
# offset. It would cut an interval, of which pandas shows only the bytes.
_IN_PARQUET = {
    "HUGEINT": "DECIMAL(38,0)", "UHUGEINT": "DECIMAL(38,0)",
    "INTERVAL": "VARCHAR", "TIME WITH TIME ZONE": "VARCHAR",
}  # fmt: skip
_QUOTED_OR_UNFIT = re.compile(rf"({_QUOTED.pattern})|\b({'|'.join(_IN_PARQUET)})\b")
_BEYOND_READERS = {
    **dict.fromkeys(("DATE", "TIMESTAMP", TIMESTAMPTZ), "not isfinite({})"),
    "TIME": "{} = time '24:00:00'",
}


@dataclass(frozen=True)
class FileFormat:
    name: str
    compression: str
    delimiter: str
    header: bool
    is_single_file: bool

    @classmethod
    def of(cls, settings: FileExportSettings) -> "FileFormat":
        compression = settings.file_compression
        return cls(
            settings.file_format,
            "uncompressed" if compression == "none" else compression,
            settings.file_delimiter,
            settings.header is not False,
            settings.is_single_file,
        )

    @property
    def extension(self) -> str:
        return (
            self.name if self.name == "parquet" else self.name + TEXT_COMPRESSIONS[self.compression]
        )

    def copy(self, select: str, columns: Sequence[Column], path: Path, *more_options: str) -> str:
        """The statement that writes the rows."""
        options = {
            "parquet": "format parquet",
            "csv": f"format csv, header {self.header}, delimiter {literal(self.delimiter)}",
            "json": "format json, array true",
            "jsonl": "format json",
        }[self.name]
        options = ", ".join([options, f"compression {literal(self.compression)}", *more_options])
        return f"copy {subquery(self._writable(select, columns))} to {literal(path)} ({options})"

    def _writable(self, select: str, columns: Sequence[Column]) -> str:
        """The rows, without what COPY would change or write so that others cannot read it."""
        kept = _for_parquet if self.name == "parquet" else _for_json
        changes = [f"{value} as {identifier(c.name)}" for c in columns if (value := kept(c))]
        if self.name == "csv" or not changes:
            return select
        return f"select * replace ({', '.join(changes)}) from {subquery(select)}"

    def stores_as_text(self, columns: Sequence[Column]) -> bool:
        kinds = (found[2] for c in columns for found in _QUOTED_OR_UNFIT.finditer(c.sql_type))
        return self.name == "parquet" and any(_IN_PARQUET.get(kind) == "VARCHAR" for kind in kinds)

    def column_names(self, paths: Iterable[str]) -> str | None:
        """A query for the names in these files. None for CSV: reading it fails on a new column."""
        files = f"{file_list(paths)}, hive_partitioning=false"
        if self.name == "csv":
            return None
        if self.name == "parquet":
            scan = f"read_parquet({files}, union_by_name=true)"
            return f"select column_name from (describe from {scan})"
        shape = "array" if self.name == "json" else "newline_delimited"
        options = f"format='{shape}', compression={literal(self.compression)}"
        return f"select distinct unnest(json_keys(json)) from read_json_objects({files}, {options})"

    def read_back(
        self, paths: Iterable[str], columns: Sequence[Column], keys: Sequence[Column]
    ) -> str:
        """The rows in files that this format wrote, partitioned by `keys`."""
        types = literal(
            {c.name: _AS_TEXT.get(c.type, c.sql_type) for c in columns if c not in keys}
        )
        function, options = {
            "parquet": ("read_parquet", "union_by_name=true"),
            "csv": (
                "read_csv",
                f"columns={types}, auto_detect=false, header={self.header}, quote='\"', "
                f"escape='\"', delim={literal(self.delimiter)}, allow_quoted_nulls=false",
            ),
            "json": ("read_json", f"columns={types}, format='array'"),
            "jsonl": ("read_json", f"columns={types}, format='newline_delimited'"),
        }[self.name]
        if self.name != "parquet":
            options += f", compression={literal(self.compression)}"
        hive = (
            f"hive_types={literal({key.name: 'VARCHAR' for key in keys})}"
            if keys
            else "hive_partitioning=false"
        )
        return cast_to(columns, f"{function}({file_list(paths)}, {options}, {hive})")


def _for_parquet(column: Column) -> str | None:
    name = identifier(column.name)
    if re.search(r"\bUNION\(", _QUOTED.sub("", column.sql_type)):
        hint = "Take its members out with union_extract(), or cast the column to text."
        raise DataError(f"{column.name}: Parquet would hold this UNION as a record", hint=hint)
    if column.type in _BEYOND_READERS:
        refusal = f"{column.name}: other readers of Parquet would change this value; "
        refusal += "make it NULL or an ordinary one, or cast the column to text: "
        is_beyond = _BEYOND_READERS[column.type].format(name)
        return f"case when {is_beyond} then error({literal(refusal)} || {name}) else {name} end"
    stored = _storable(column)
    return f"{name}::{stored.sql_type}" if stored != column else None


def _for_json(column: Column) -> str | None:
    """COPY passes the fractions in a JSON value through doubles, and a bare NaN is not JSON."""
    name = identifier(column.name)
    if re.search(r"\bJSON\b", _QUOTED.sub("", column.sql_type)):
        refusal = (
            f"{column.name}: a number in it would be rounded; export it as text, or to Parquet"
        )
        return (
            f"case when {_has_long_fraction(name)} then error({literal(refusal)}) else {name} end"
        )
    if re.search(r"[ (](FLOAT|DOUBLE)[,)\[]|^(FLOAT|DOUBLE)\[", column.sql_type):
        refusal = f"{column.name}: JSON has no NaN or infinity; make them NULL, or use Parquet"
        words = "'NaN|Infinity'"
        is_odd = f"regexp_matches({outside_strings(f'to_json({name})')}, {words})"
        is_odd = f"regexp_matches(to_json({name})::varchar, {words}) and {is_odd}"
        return f"case when {is_odd} then error({literal(refusal)}) else {name} end"
    if column.type not in ("FLOAT", "DOUBLE"):
        return None
    return f"case when isfinite({name}) then to_json({name}) else to_json({name}::varchar) end"


def _has_long_fraction(value: str) -> str:
    """One that no double is printed as, in the fewest digits or in 17."""

    def digits(number: str) -> str:
        return f"trim(regexp_replace({number}, '[.]|[eE].*', '', 'g'), '0')"

    printed = ", ".join(map(digits, ("_n::double::varchar", "printf('%.17g', _n::double)")))
    fractions = rf"regexp_extract_all({outside_strings(value)}, '\d+\.\d+')"
    return (
        rf"regexp_matches({value}::varchar, '[\d.]{{17}}') and "
        f"len(list_filter({fractions}, lambda _n: {digits('_n')} not in ({printed}))) > 0"
    )


def _storable(column: Column) -> Column:
    """The types within a MAP or an array are in its own type's text."""
    stored = _QUOTED_OR_UNFIT.sub(lambda found: found[1] or _IN_PARQUET[found[2]], column.type)
    return replace(column, type=stored, fields=tuple(map(_storable, column.fields)))
