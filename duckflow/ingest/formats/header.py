"""Which of the first rows of a file or a sheet is its header."""

import re
from collections.abc import Sequence
from itertools import dropwhile, pairwise, takewhile

from duckflow.core.errors import DataError, Place
from duckflow.ingest.names import fold

Row = Sequence[str]
_VALUE = re.compile(r"[-+]?[.,]?\d[\d.,:/ T+Z-]*|true|false", re.IGNORECASE)


def filled(row: Row) -> int:
    return len(row) - [*map(str.strip, row)].count("")


def is_filled(row: Row) -> bool:
    return any(map(str.strip, row))


def header_by_schema(rows: Sequence[Row], wanted: frozenset[str]) -> tuple[int, int]:
    """How many of the schema's names the best row has, and the first such row."""
    best, position = 0, 0
    for index, row in enumerate(rows):
        found = len(wanted.intersection(map(fold, row)))
        if found > best:
            best, position = found, index
        if best == len(wanted):
            break
    return best, position


def header_by_shape(rows: Sequence[Row]) -> tuple[int, bool]:
    """The header's position, and whether the row after the next blank one could be it as well.

    A title is known by the blank line after it, and by being narrower than what follows.
    """
    paragraphs: list[list[int]] = []
    for index, row in enumerate(rows):
        if not is_filled(row):
            continue
        if paragraphs and paragraphs[-1][-1] == index - 1:
            paragraphs[-1].append(index)
        else:
            paragraphs.append([index])
    if not paragraphs:
        return len(rows), False
    header, widest = paragraphs[0][0], 0
    for above, below in pairwise(paragraphs):
        widest = max(widest, *(filled(rows[index]) for index in above))
        candidate, data = rows[below[0]], [rows[index] for index in below[1:]]
        names_only = not any(map(is_value, candidate))
        fits_data = bool(data) and len(data[0]) == len(candidate)
        if filled(candidate) > widest:
            lone_title = len(above) == 1 and not data
            if ((widest == 1 or names_only) and fits_data) or (names_only and lone_title):
                header = below[0]
        elif above == [header] and names_only and data and filled(candidate) == widest:
            if names_values(candidate, data):
                header = below[0]
            elif len(candidate) == len(rows[header]) and len(paragraphs) == 2:
                return header, True
        if len(below) > 1 and header in below:
            break
    return header, False


def find_header(rows: Sequence[Row], wanted: frozenset[str], exact: bool, label: str) -> int:
    """`exact` says that the user has set `skip`, so the first row with anything in it is meant."""
    first = next((index for index, row in enumerate(rows) if filled(row)), None)
    if first is None:
        raise DataError("is empty: it has no header", Place(label))
    found, position = header_by_schema(rows, wanted)
    if exact or found:
        return first if exact else position
    position, in_doubt = header_by_shape(rows)
    row = rows[position]
    if (in_doubt or _tops_a_fuller_row(rows[position:])) and not wanted:
        raise DataError(
            f'"{next(cell for cell in row if cell.strip())}" could be a title or the header',
            Place(label, position + 1),
            "Set `skip` on the source to the number of lines above the header, or give a schema.",
        )
    return position


def _tops_a_fuller_row(rows: Sequence[Row]) -> bool:
    """A spreadsheet pads titles, or a row of group names, to the table's width."""
    top, *below = takewhile(is_filled, rows)
    width = filled(top)
    fuller = list(dropwhile(lambda row: len(row) <= width or filled(row) <= width, below))
    if not fuller or len(top) == 1:
        return False
    return (width == 1 and bool(top[0].strip())) or names_values(fuller[0], fuller[1:])


def names_values(row: Row, data: Sequence[Row]) -> bool:
    """Whether the row has only names, and one of them stands above numbers or dates."""
    return not any(map(is_value, row)) and any(map(_holds_values, zip(*data, strict=False)))


def column_names(header: Row, data: Sequence[Row]) -> list[str]:
    """The header's cells, less the nameless ones at its end that have nothing under them."""
    names = [cell.strip() for cell in header]
    while not names[-1] and not any(filled(row[len(names) - 1 : len(names)]) for row in data):
        names.pop()
    return names


def is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell.strip()))


def _holds_values(column: Row) -> bool:
    return bool(filled(column)) and all(is_value(cell) for cell in column if cell.strip())
