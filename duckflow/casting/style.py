"""How a column of text is to be read where it could be read two ways."""

from dataclasses import dataclass
from typing import Literal

DecimalMark = Literal[".", ","]


@dataclass(frozen=True)
class Style:
    decimal: DecimalMark = "."
    day_first: bool | None = None  # None reads only the dates that allow one order.
    timezone: str | None = None  # Of times that have no offset; None is UTC.
    null_values: tuple[str, ...] = ()  # Where some of their spellings have waited for the mark.
    formats: tuple[str, ...] = ()  # Common ones, for short cuts. They change no result.
