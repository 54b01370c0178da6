"""Dates and times as people write them."""

from dataclasses import replace

from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.quoting import literal
from duckflow.core.settings.reading import NO_OPTIONS
from duckflow.ingest.casting.sql import let, matches, replaced
from duckflow.ingest.casting.style import Style

SPACES = " \u00a0\u202f"  # Programs that print dates keep their parts from breaking.
_MONTH = r"[a-z]{3,9}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR_FIRST = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{8}"
YEAR_LAST = r"(\d{1,2})[-/.](\d{1,2})[-/.]\d{4}"
_NAMED = (
    rf"{_DAY}[-/{SPACES}]?{_MONTH},?[-/{SPACES}]?\d{{4}}"
    rf"|{_MONTH}[-{SPACES}]{_DAY},?[-{SPACES}]\d{{4}}"
)
_WEEKDAY = rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?[{SPACES}])?"
_DATE = rf"{_WEEKDAY}({_YEAR_FIRST}|{YEAR_LAST.replace('(', '(?:')}|{_NAMED})"
# Digits past the sixth must be zeros: nothing is rounded.
_CLOCK = rf"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{{1,6}})0*)?)?(?:[{SPACES}]?([ap])\.?m\.?)?"
# No zone abbreviations: BST and CST each name several zones.
_OFFSET = rf"[{SPACES}]?(z|utc|gmt|(?:utc|gmt)?([-+])([01]?\d)(?::?([0-5]\d))?)"
_CLOCK_PARTS = ["hh", "mi", "ss", "us", "half"]
MOMENT = rf"(?i)^{_DATE}(?:(?:t|,?[{SPACES}]+){_CLOCK}(?:{_OFFSET})?)?$"
_MOMENT_PARTS = ["day", *_CLOCK_PARTS, "zone", "sign", "zone_hh", "zone_mi"]
WITH_CLOCK = r".*\d:\d\d.*"
WITH_OFFSET = rf"(?i).*{_CLOCK}{_OFFSET}"


def read(text: str, column: Column, style: Style) -> str:
    """The value of `text` in the column's type, or NULL if that would change it."""
    usual = _time(text) if column.type == "TIME" else _moment(text, column, style)
    if not column.format:
        return usual
    formatted = _formatted(text, column, column.format, style)
    if column.format.startswith("%Y"):  # It may put the day before the month, unlike ISO.
        return formatted
    # A sheet's real date cells arrive in ISO form, whatever its text cells look like.
    is_iso = matches(text, r"\d{4}-\d\d-\d\d.*")
    return f"coalesce({formatted}, case when {is_iso} then {usual} end)"


def short_cuts(text: str, column: Column, style: Style) -> str:
    """WHEN clauses for the commonest dates that have the year last, once their order is known."""
    if column.type == TIMESTAMPTZ and style.options.timezone:
        return ""
    day = "%d/%m/%Y" if style.day_first else "%m/%d/%Y"
    formats = [day] if column.type == "DATE" else [day, f"{day} %H:%M", f"{day} %H:%M:%S"]
    clock = "" if column.type == "DATE" else r"(?: (?:[01]?\d|2[0-3]):\d\d(?::[0-5]\d)?)?"
    value = f"try_strptime(replace({text}, '.', '/'), {literal(formats)})"
    value = from_utc(value) if column.type == TIMESTAMPTZ else f"{value}::{column.type}"
    return " when " + matches(text, r"\d\d?[./]\d\d?[./]\d{4}" + clock) + f" then {value}"


def _time(text: str) -> str:
    parts = f"regexp_extract({text}, {literal(f'(?i)^{_CLOCK}$')}, {literal(_CLOCK_PARTS)})"
    return let("_p", parts, f"case when _p.hh <> '' then {_clock()} end")


def _clock() -> str:
    hour = "try_cast(_p.hh as integer)"
    hour_of_day = (
        f"case when _p.half = '' then case when {hour} < 24 then {hour} end "
        f"when {hour} between 1 and 12 then {hour} % 12 + (lower(_p.half) = 'p')::integer * 12 end"
    )
    text = f"{hour_of_day} || ':' || _p.mi || ':' || lpad(_p.ss, 2, '0') || '.' || _p.us || '0'"
    return f"case when _p.hh = '' then time '00:00' else try_cast({text} as time) end"


def _date(day_first: bool | None) -> str:
    words = replaced(
        replaced("lower(_p.day)", r"(\d)(?:st|nd|rd|th)", r"\1"), f"[-/.,{SPACES}]+", " "
    )

    def parsed(*patterns: str, text: str = words) -> str:
        return f"try_strptime({text}, {literal(patterns)})::date"

    dmy, mdy = parsed("%d %m %Y"), parsed("%m %d %Y")
    either = (
        f"case when {dmy} is null or {mdy} is null or {dmy} = {mdy} then coalesce({dmy}, {mdy}) end"
    )
    year_last = {True: dmy, False: mdy, None: either}[day_first]
    named = parsed(
        "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d%b%Y",
        text=f"replace({words}, 'sept ', 'sep ')",
    )  # fmt: skip
    return (
        f"case when {matches('_p.day', _YEAR_FIRST)} then {parsed('%Y %m %d', '%Y%m%d')} "
        f"when {matches('_p.day', YEAR_LAST)} then {year_last} "
        f"else {named} end"
    )


def _moment(text: str, column: Column, style: Style) -> str:
    parts = f"regexp_extract({text}, {literal(MOMENT)}, {literal(_MOMENT_PARTS)})"
    value = f"case when _p.zone = '' then {_from_local(column, style)} end"
    if column.type == TIMESTAMPTZ:
        minutes = "(('0' || _p.zone_hh)::integer * 60 + ('0' || _p.zone_mi)::integer)"
        shift = f"to_minutes(case _p.sign when '-' then -{minutes} else {minutes} end)"
        instant = from_utc(f"_local - {shift}")
        value = f"case when _p.zone = '' then {_from_local(column, style)} else {instant} end"
    return let("_p", parts, let("_local", f"{_date(style.day_first)} + {_clock()}", value))


def _formatted(text: str, column: Column, pattern: str, style: Style) -> str:
    parsed = f"try_strptime({text}, {literal(pattern)})"
    if pattern.endswith(("Z", "UTC", "GMT")) and not pattern.endswith("%Z"):
        style = replace(style, options=NO_OPTIONS)  # The text says that it is UTC.
    value = "_local" if "%z" in pattern else _from_local(column, style)
    # %Y would take 24 for the year 24; strptime also knows words such as "epoch".
    whole_year = f"isfinite(_local) and {matches(text, '.*[0-9].*')} and year(_local) >= 100"
    return let("_local", parsed, f"case when {whole_year} then {value} end")


def from_utc(timestamp: str) -> str:
    """The instant of a UTC wall-clock time, whatever zone the reading client is in."""
    return f"make_timestamptz(epoch_us({timestamp}))"


def _from_local(column: Column, style: Style) -> str:
    if column.type == "DATE":
        return "case when _local::time = time '00:00' then _local::date end"
    if column.type != TIMESTAMPTZ:
        return f"_local::{column.type}"
    if style.options.timezone is None:
        return from_utc("_local")
    zone = literal(style.options.timezone)
    # When the clocks change, an hour is skipped or comes twice.
    once = " and ".join(
        f"timezone({zone}, _at + to_hours({hours})) {'<>' if hours else '='} _local"
        for hours in (0, -1, 1)
    )
    return let("_at", f"timezone({zone}, _local)", f"case when {once} then _at end")
