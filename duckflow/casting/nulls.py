"""Words and numbers that the user says mean no value."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from duckflow.core.columns import Column
from duckflow.core.quoting import literal

_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:([.,])([0-9]+))?")
_FLOAT = re.compile(r"(?i)-?(?:[0-9.]+e[-+]?[0-9]+|nan|inf(?:inity)?)")
_MOST_PLACES = 9


@lru_cache(maxsize=64)
def spelt_out(words: tuple[str, ...], decimal: str | None) -> tuple[str, ...]:
    """The words, with the other spellings of those that are numbers: `-99.90` for `-99.9`.

    With no `decimal` they lack those that could be thousands."""
    return tuple(dict.fromkeys(each for w in words for each in (w, *_spellings(w, decimal))))


def _spellings(word: str, decimal: str | None) -> Iterator[str]:
    if not (found := _NUMBER.fullmatch(word)):
        return
    whole, mark, fraction = found.groups("")
    if len(fraction) == 3 and mark != decimal:
        return
    fraction = fraction.rstrip("0")
    if not fraction:
        yield whole
    for places in range(len(fraction) or 1, _MOST_PLACES + 1):
        marks = (decimal or "") if places == 3 else ".,"
        yield from (f"{whole}{each}{fraction:0<{places}}" for each in marks)


def unless_spelt(text: str, words: Sequence[str]) -> str:
    """NULL for a field that is one of the words, with spaces around it or without."""
    listed = ", ".join(map(literal, words))
    is_other = f"{text} not in ({listed}) and trim({text}, ' ') not in ({listed})"
    return f"case when {is_other} then {text} end" if words else text


def unless_equal(value: str, column: Column, words: Sequence[str]) -> str:
    """The same for a value that has a type."""
    compared, listed = value, []
    if column.is_number:
        listed = [word for word in words if _NUMBER.fullmatch(word) and "," not in word]
        if not column.digits:
            floats = [*listed, *filter(_FLOAT.fullmatch, words)]
            listed = [f"{literal(word)}::{column.type}" for word in floats]
        else:  # Trailing zeros would widen the comparison past 38 digits.
            listed = [word for word in listed if not ("." in word and word.endswith("0"))]
    elif not column.fields and column.type != "BLOB":
        compared, listed = f"{value}::varchar", list(map(literal, words))
    return (
        f"case when {compared} not in ({', '.join(listed)}) then {value} end" if listed else value
    )
