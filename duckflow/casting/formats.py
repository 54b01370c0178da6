"""Plain spellings for dates and times that are not written the ISO way.

Each is made from a strptime format: the schema's, or one that the full rules read alike.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from duckflow.casting.plain import CALENDAR, OFFSET, YEAR, Spelling, one_of
from duckflow.casting.times import from_utc
from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.quoting import literal

_MONTHS = "January February March April May June July August September October November December"
_DATES = {
    r"\d{4}([-/.])\d\d?\1\d\d?": [r"%Y\1%m\1%d"],
    r"\d\d?([-/.])\d\d?\1\d{4}": [r"%d\1%m\1%Y", r"%m\1%d\1%Y"],
    r"\d\d?([- /])[A-Za-z]+\1\d{4}": [r"%d\1%b\1%Y", r"%d\1%B\1%Y"],
    r"[A-Za-z]+ \d\d?(,?) \d{4}": [r"%b %d\1 %Y", r"%B %d\1 %Y"],
}
_CLOCK = re.compile(
    r"(?P<gap>T|,? )\d\d?:\d\d(?:(?P<seconds>:\d\d)(?:\.(?P<fraction>\d+))?)?"
    r"(?:(?P<half> ?)[AaPp][Mm])?(?:(?P<utc> ?(?:Z|UTC|GMT))|(?P<offset> ?)[-+]\d\d(?::?\d\d)?)?"
)
_SIXTY = r"[0-5]\d"
_TIMES = {
    "%H": r"(?:[01]{0}\d|2[0-3])", "%I": "(?:0{0}[1-9]|1[0-2])", "%M": _SIXTY, "%S": _SIXTY,
    "%f": r"\d{{1,6}}", "%p": "(?i:[ap]m)", "%z": OFFSET,
}  # fmt: skip
_KNOWN = re.compile(r"(?:%[YmbBdHIMSfpz]|[-/.,: 0A-Z])+")
_EITHER = [(YEAR, range(1, 13), "(?:{0}[1-9]|1[0-2])")]


def like(example: str, column: Column, timezone: str | None, inferred: bool) -> Iterator[Spelling]:
    """Spellings for a whole column of a file that has this value. The first that fits counts.

    So one with the day first, or the month, counts only where some value allows no other order.
    """
    formats = [column.format] if column.format else _formats_of(example)
    if not (formats or inferred) and re.fullmatch(r"\d{8}", example):
        formats = ["%Y%m%d"]
    for index, format in enumerate(formats):
        has_zone = "%z" in format or (not column.format and format.endswith(("Z", "UTC", "GMT")))
        if column.type == TIMESTAMPTZ:
            fits = has_zone or not (timezone or inferred)
        else:
            fits = not has_zone and (column.type == "TIMESTAMP" or ":" not in format)
        if not fits or not _is_whole(format, column):
            return
        if not column.format and not index and re.match("%d.%m", format):
            yield replace(
                _spelling(format, column.type), pattern=_pattern(format, True), two_way=True
            )
        yield _spelling(format, column.type)


def _formats_of(example: str) -> list[str]:
    for pattern, formats in _DATES.items():
        if date := re.match(pattern, example):
            clock = _clock_of(example[date.end() :])
            return [] if clock is None else [date.expand(format) + clock for format in formats]
    return []


def _clock_of(text: str) -> str | None:
    if not (found := _CLOCK.fullmatch(text)):
        return None if text else ""
    half, fraction, offset = found["half"], found["fraction"], found["offset"]
    return "".join([
        found["gap"], "%H:%M" if half is None else "%I:%M", ":%S" if found["seconds"] else "",
        ".%f" + "0" * (len(fraction) - 6) if fraction else "", "" if half is None else f"{half}%p",
        found["utc"] or "", "" if offset is None else f"{offset}%z",
    ])  # fmt: skip


def _is_whole(format: str, column: Column) -> bool:
    """Whether it has each part of a date once, and nothing that `_pattern` does not know."""
    parts = "".join(sorted(re.findall("%(.)", re.sub("%[bB]", "%m", format))))
    clock = "" if column.type == "DATE" else "(?:[HI](?:MS?)?)?"
    return bool(
        _KNOWN.fullmatch(format)
        and re.fullmatch(f"{clock}Ydf?mp?z?", parts)
        and ("%I" in format) == ("%p" in format)
        and not re.search(r"^ | $|%[^f]0|%[fz]%", format)
    )


@lru_cache(maxsize=256)
def _spelling(format: str, type: str) -> Spelling:
    parsed = f"strptime({{}}, {literal(format)})"
    convert = from_utc(parsed) if type == TIMESTAMPTZ else f"{parsed}::{type}"
    return Spelling(_pattern(format), "VARCHAR", convert, bare="" if "," in format else None)


def _pattern(format: str, two_way: bool = False) -> str:
    optional = "" if re.search("%[^fpz]%[^fpz]", format) else "?"  # Of a leading zero.
    parts = {".": "[.]"} | {name: pattern.format(optional) for name, pattern in _TIMES.items()}
    if "%f0" in format:
        parts["%f"] = r"\d{6}"
    names, choices = _MONTHS.split(), []
    for year, months, days in _EITHER if two_way else CALENDAR:
        parts |= {
            "%Y": year,
            "%m": one_of(months, f"0{optional}"),
            "%b": f"(?i:{'|'.join(names[n - 1][:3] for n in months)})",
            "%B": f"(?i:{'|'.join(names[n - 1] for n in months)})",
            "%d": days.format(f"0{optional}"),
        }
        choices.append("".join(parts.get(each, each) for each in re.findall("%?.", format)))
    return f"(?:{'|'.join(choices)})"
