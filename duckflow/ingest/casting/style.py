"""How a column of text is to be read where it could be read two ways."""

from dataclasses import dataclass

from duckflow.ingest.casting.nulls import NO_NULLS, Nulls
from duckflow.ingest.casting.numbers import DecimalMark


@dataclass(frozen=True)
class Style:
    decimal: DecimalMark = "."
    day_first: bool | None = None  # None reads only the dates that allow one order.
    timezone: str | None = None  # Of times that have no offset; None is UTC.
    nulls: Nulls = NO_NULLS
    formats: tuple[str, ...] = ()  # Common ones, for short cuts. They change no result.
