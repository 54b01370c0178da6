"""Plain spellings: the text that DuckDB's own cast is known to read exactly.

A file in which every value is plain needs no guards. One regular expression proves it.
"""

from dataclasses import dataclass
from itertools import permutations, product

from duckflow.casting.style import DecimalMark
from duckflow.casting.times import from_utc
from duckflow.core.columns import TIMESTAMPTZ, Column

_YEAR = r"[1-9]\d{3}"
_LEAP_YEAR = r"(?:[1-9]\d(?:0[48]|[2468][048]|[13579][26])|(?:[2468][048]|[13579][26])00)"
# Years, months and days that go together. `{0}` is a leading zero.
_CALENDAR = [
    (_YEAR, "(?:{0}[1-9]|1[0-2])", r"(?:{0}[1-9]|1\d|2[0-8])"),
    (_YEAR, "(?:{0}[13-9]|1[0-2])", "(?:29|30)"),
    (_YEAR, "(?:{0}[13578]|1[02])", "31"),
    (_LEAP_YEAR, "{0}2", "29"),
]


def _dates(order: str, zero: str) -> str:
    """A pattern for all real dates, with `{y}`, `{m}` and `{d}` as `order` places them."""
    each = (order.format(y=y, m=m.format(zero), d=d.format(zero)) for y, m, d in _CALENDAR)
    return f"(?:{'|'.join(each)})"


_DATE = _dates("{y}-{m}-{d}", "0")
_CLOCKS = {
    "": "",
    " %H:%M": r" (?:[01]?\d|2[0-3]):[0-5]\d",
    " %H:%M:%S": r" (?:[01]?\d|2[0-3]):[0-5]\d:[0-5]\d",
}
_TIME = r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?"
_OFFSET = r"(?:Z|[-+](?:0\d|1[0-4])(?::?[0-5]\d)?)"
TRUE_OR_FALSE = "true|false|True|False|TRUE|FALSE"


@dataclass(frozen=True)
class Spelling:
    """Text that matches `pattern` is cast to `read_as`, then put in place of `{}` in `convert`."""

    pattern: str
    read_as: str
    convert: str = "{}"
    two_way: bool = False  # Day and month could change places, so it cannot be read.

    def cast(self, text: str) -> str:
        return self.convert.format(f"{text}::{self.read_as}")


def spellings(
    column: Column, decimal: DecimalMark | None, timezone: str | None, inferred: bool = False
) -> list[Spelling]:
    """The plain spellings of a type, the commonest first.

    With no `decimal`, they leave out what either mark could read (1.234). For an `inferred` type
    they leave out what would have given another type (007).
    """
    if column.format:
        return []
    if column.is_number:
        marks = [decimal] if decimal else [".", ","]
        return [_number(column, mark, decimal is None, inferred) for mark in marks]
    moment = f"{_DATE}[T ]{_TIME}"
    if column.type == TIMESTAMPTZ:
        in_utc = [] if timezone or inferred else [Spelling(moment, "TIMESTAMP", from_utc("{}"))]
        return [Spelling(moment + _OFFSET, column.type), *in_utc]
    pattern = {
        "BOOLEAN": TRUE_OR_FALSE if inferred else f"{TRUE_OR_FALSE}|[01tf]",
        "DATE": _DATE,
        "TIME": _TIME,
        "TIMESTAMP": f"{_DATE}(?:[T ]{_TIME})?",
    }.get(column.type)
    return [Spelling(pattern, column.type)] if pattern else []


def local_dates(column: Column, timezone: str | None, inferred: bool) -> list[Spelling]:
    """Spellings with the year last, each for a whole column of a file. The first that fits counts.

    So one of an order counts only where some value allows no other.
    """
    if not column.has_date or (column.type == TIMESTAMPTZ and (timezone or inferred)):
        return []
    result = from_utc("{}") if column.type == TIMESTAMPTZ else f"{{}}::{column.type}"
    either = rf"(?:(?:0?[1-9]|1[0-2])[-/.]){{2}}{_YEAR}(?:{'|'.join(_CLOCKS.values())})"
    found = [] if column.format else [Spelling(either, "VARCHAR", two_way=True)]
    clocks = [""] if column.type == "DATE" else _CLOCKS
    for (first, second), mark, clock in product(permutations("dm"), "/.-", clocks):
        format = f"%{first}{mark}%{second}{mark}%Y{clock}"
        if column.format in (None, format):
            days = _dates(f"{{{first}}}[{mark}]{{{second}}}[{mark}]{{y}}", "0?")
            convert = result.format(f"strptime({{}}, '{format}')")
            found.append(Spelling(days + _CLOCKS[clock], "VARCHAR", convert))
    return found


def _number(column: Column, mark: str, unsettled: bool, inferred: bool) -> Spelling:
    def digits(whole: int, scale: int) -> str:
        before = rf"(?:0|[1-9]\d{{0,{whole - 1}}})" if whole else "0"
        if scale == 0:
            return before
        if scale < 3 or not unsettled:
            return rf"{before}(?:[{mark}]\d{{1,{scale}}})?"
        longer = rf"|\d{{4,{scale}}}" if scale > 3 else ""
        no_group = rf"0|[1-9]\d{{3,{whole - 1}}}" if whole > 3 else "0"
        return rf"{before}(?:[{mark}](?:\d\d?{longer}))?|(?:{no_group})[{mark}]\d{{3}}"

    if column.digits:
        whole, scale = column.digits
        is_decimal = column.type.startswith("DECIMAL")
        size = digits(whole if is_decimal else whole - 1, scale)
    elif inferred:  # A double holds 17 digits; more make the column a decimal.
        sizes = [digits(whole, 17 - whole) for whole in range(1, 16)]
        small = rf"0[{mark}]0*[1-9]\d{{3,16}}"
        size = "|".join([*sizes, small, rf"[1-9](?:[{mark}]\d{{1,16}})?[eE][-+]\d\d?"])
    else:
        size = rf"{digits(15, 30)}|\d(?:[{mark}]\d+)?[eE][-+]?\d\d?"
    pattern = f"{'' if column.type.startswith('U') else '-?'}(?:{size})"
    if mark == "." or (column.digits and not column.digits[1]):
        return Spelling(pattern, column.type)
    return Spelling(pattern, "VARCHAR", f"replace({{}}, ',', '.')::{column.type}")
