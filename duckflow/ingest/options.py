"""What the user may say about how files are read."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from duckflow.core.errors import ProjectError, suggest
from duckflow.core.values import as_list
from duckflow.ingest.casting.nulls import Nulls
from duckflow.ingest.casting.numbers import DecimalMark

if TYPE_CHECKING:  # A build with nothing to do reads the options, and no more.
    from duckflow.ingest.casting.ambiguity import Conventions

FORMATS = {
    "csv": "csv", "tsv": "tsv", "tab": "tsv", "txt": "csv", "psv": "csv", "json": "json",
    "jsonl": "jsonl", "ndjson": "jsonl", "parquet": "parquet", "pq": "parquet", "excel": "excel",
    "xlsx": "excel", "xlsm": "excel", "xlsb": "excel", "xls": "excel", "ods": "excel",
}  # fmt: skip


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    delimiter: str | None = None
    header: bool = True
    skip: int | None = None
    encoding: str | None = None
    null_values: tuple[str | float, ...] = ()
    decimal: DecimalMark | None = None
    timezone: str | None = None
    sheet: str | int | None = None
    member: str | None = None
    missing_columns: Literal["error", "null"] = "error"
    on_bad_rows: Literal["fail", "quarantine"] = "fail"
    max_bad_rows: str | None = None

    @cached_property
    def nulls(self) -> Nulls:
        return Nulls.of(self.null_values, self.decimal or ".")

    @property
    def null_words(self) -> tuple[str, ...]:
        return self.nulls.words

    def conventions(self, dot_is_decimal: bool = True) -> "Conventions":
        from duckflow.ingest.casting.ambiguity import Conventions

        return Conventions(self.decimal, dot_is_decimal, self.timezone, self.nulls)

    def is_null(self, field: str) -> bool:
        return not field or field in self.null_words or field.strip(" ") in self.null_words

    def allowed_bad_rows(self, rows_read: int) -> float:
        limit = self.max_bad_rows or "100%"
        return rows_read * float(limit[:-1]) / 100 if limit.endswith("%") else int(limit)

    @classmethod
    def parse(cls, settings: Mapping[str, Any]) -> "ReadOptions":
        """The options among a source's settings, checked."""
        given = {key: settings[key] for key in KEYS if settings.get(key) is not None}
        if "missing_columns" in settings:  # YAML reads a bare `null` as no value.
            given.setdefault("missing_columns", "null")
        return cls(**{key: _checked(key, value) for key, value in given.items()})


KEYS = tuple(field.name for field in fields(ReadOptions))
CHOICES = {
    "format": tuple(FORMATS),
    "decimal": (".", ","),
    "missing_columns": ("error", "null"),
    "on_bad_rows": ("fail", "quarantine"),
}


def _checked(key: str, value: Any) -> Any:
    def wrong(expected: str) -> ProjectError:
        return ProjectError(f'`{key}` cannot be "{value}": {expected}')

    if key in CHOICES:
        choice = str(value).lower()
        if choice not in CHOICES[key]:
            raise wrong(f"use {' or '.join(CHOICES[key])}{suggest(choice, CHOICES[key])}")
        return FORMATS[choice] if key == "format" else choice
    if key == "delimiter":
        mark = "\t" if value in ("\\t", "tab") else str(value)
        if len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0' or mark.isalnum():
            raise wrong("it is one ASCII sign, such as ; or \\t")
        return mark
    if key == "null_values":
        words = as_list(value)
        if not all(type(word) in (str, int, float) for word in words):
            raise wrong('put words such as "NULL" and "no" in quotes')
        return tuple(words)
    if key == "max_bad_rows":
        if not re.fullmatch(r"\d+|\d*\.?\d+ ?%", str(value)):
            raise wrong("it is a count or a percentage, such as 10 or 1%")
        return str(value)
    if key == "header" and not isinstance(value, bool):
        raise wrong("use true or false")
    if key == "skip" and not (type(value) is int and value >= 0):
        raise wrong("it is a number of lines")
    if key in ("sheet", "member") and type(value) not in ((str, int) if key == "sheet" else (str,)):
        raise wrong("it is one name, in quotes")
    if key == "encoding":
        try:
            codecs.lookup(str(value))
        except LookupError:
            raise wrong("use a name such as cp1252, latin-1 or utf-16") from None
    if key == "timezone":
        from pytz import all_timezones  # Windows and slim containers have no list of their own.

        if value not in all_timezones:
            raise wrong(f"use a name such as Europe/Berlin{suggest(str(value), all_timezones)}")
    return value
