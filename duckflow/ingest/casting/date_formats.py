"""Canonical formats for dates and times that are not written the ISO way.

Each is made from a strptime format: the schema's, or one that the full rules read alike.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.quoting import literal
from duckflow.core.settings.reading import ValueOptions
from duckflow.ingest.casting.canonical import CALENDAR, OFFSET, YEAR, Spelling, one_of
from duckflow.ingest.casting.sql import matches
from duckflow.ingest.casting.style import Style
from duckflow.ingest.casting.times import from_utc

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
_YEAR_LAST = re.compile("%[dm].%[dm]")
_MOST_FORMATS = 8
_EITHER = [(YEAR, range(1, 13), "(?:{0}[1-9]|1[0-2])")]


def like(
    values: Collection[str], column: Column, options: ValueOptions, inferred: bool
) -> Iterator[Spelling]:
    """Spellings for a whole column of a file that has these values. The first that fits counts.

    So one with the day first, or the month, counts only where some value allows no other order.
    """
    for day_first in True, False:
        found = used_in(values, column, Style(".", day_first, options), inferred)
        choices = [spelling(format, column.type) for format in found]
        unsettled = [not column.format and bool(_YEAR_LAST.match(format)) for format in found]
        if any(unsettled):
            yield _any_of([
                replace(choice, pattern=_pattern(format, True), two_way=True) if two_way else choice
                for choice, format, two_way in zip(choices, found, unsettled, strict=True)
            ])  # fmt: skip
        if choices:
            yield _any_of(choices)


def used_in(values: Iterable[str], column: Column, style: Style, inferred: bool) -> tuple[str, ...]:
    """The formats, of those that the values have, which give what the full rules give."""
    if column.format:
        return (column.format,) if _is_exact(column.format, column, style, inferred) else ()
    found: dict[str, Spelling] = {}
    for value in sorted(set(values)):
        if len(found) == _MOST_FORMATS or any(known.fits(value) for known in found.values()):
            continue
        for format in _formats_of(value, inferred):
            is_exact = _is_exact(format, column, style, inferred)
            if is_exact and (choice := spelling(format, column.type)).fits(value):
                found[format] = choice
                break
    return tuple(sorted(found))


def _is_exact(format: str, column: Column, style: Style, inferred: bool) -> bool:
    is_ordered = not column.format and _YEAR_LAST.match(format)
    if is_ordered and format.startswith("%d") != style.day_first:
        return False
    has_zone = "%z" in format or (not column.format and format.endswith(("Z", "UTC", "GMT")))
    if column.type == TIMESTAMPTZ:
        fits = has_zone or not (style.options.timezone or inferred)
    else:
        fits = not has_zone and (column.type == "TIMESTAMP" or ":" not in format)
    return fits and _is_whole(format, column)


def _any_of(choices: Sequence[Spelling]) -> Spelling:
    *others, last = choices
    if not others:
        return last
    cases = " ".join(
        f"when {matches('{}', other.pattern)} then {other.convert}" for other in others
    )
    return Spelling(
        "|".join(choice.pattern for choice in choices),
        "VARCHAR",
        f"(case {cases} else {last.convert} end)",
        any(choice.two_way for choice in choices),
        "|".join(choice.pattern for choice in choices if choice.bare is None),
    )


def _formats_of(example: str, inferred: bool) -> list[str]:
    if re.fullmatch(r"\d{8}", example):
        return [] if inferred else ["%Y%m%d"]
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
def spelling(format: str, type: str) -> Spelling:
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
        choices.append("".join(parts.get(token, token) for token in re.findall("%?.", format)))
    return f"(?:{'|'.join(choices)})"
