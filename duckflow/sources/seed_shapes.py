"""Seeds that dbt would load as nonsense: it takes line 1 for the header, and commas for granted."""

import csv
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from duckflow.core.errors import DataError, Place
from duckflow.ingest.formats.header import Row, filled, header_by_shape

_HEAD_LINES = 60
_OTHER_SEPARATORS = ";\t|"
_FIGURE = re.compile(r"[-+]?\d[\d.,:/ T-]*")


def refuse_odd_shape(path: Path, label: str, delimiter: str | None) -> None:
    """What else is wrong with the file is found when it is read."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        lines = list(islice(file, _HEAD_LINES))
    if not (rows := _rows(lines, delimiter or ",")):
        return
    others = (
        {} if delimiter else {separator: _rows(lines, separator) for separator in _OTHER_SEPARATORS}
    )
    for separator, split in others.items():
        widths = {len(row) for row in split if row}
        if len(widths) == 1 and min(widths) > len(rows[0]):
            raise DataError(
                f"its values are separated by {json.dumps(separator)}, not by commas",
                Place(label, 1),
                f"Save it with commas, or give the seed `delimiter: {json.dumps(separator)}`. "
                'If it is right as it is, give it `delimiter: ","`.',
            )
    if _has_title(rows) or (len(rows[0]) == 1 and any(map(_has_title, others.values()))):
        raise DataError(
            f'"{lines[0].strip()[:80]}" looks like a title, and a seed starts with its header',
            Place(label, 1),
            "Delete the lines above the header. If this is the header, name each column in it, "
            "and write null in the empty rows below.",
        )


def _rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    with suppress(csv.Error):
        return list(csv.reader(lines, delimiter=separator))
    return []


def _has_title(rows: Sequence[Row]) -> bool:
    """Line 1 is set off by a blank line, or has gaps where a later row has names."""
    if not any(map(filled, rows)):
        return False
    if header_by_shape(rows)[0] > 0:
        return True
    fuller = next((n for n, row in enumerate(rows) if filled(row) > filled(rows[0])), None)
    if fuller is None or not _is_names(rows[fuller]):
        return False
    is_padded = filled(rows[0]) == 1 < len(rows[0]) and bool(rows[0][0].strip())
    return is_padded or _heads_figures(rows[fuller + 1 :])


def _is_names(row: Row) -> bool:
    return not any(_FIGURE.fullmatch(cell.strip()) for cell in row)


def _heads_figures(data: Sequence[Row]) -> bool:
    """Whether a column has only numbers or dates."""
    columns = zip(*filter(filled, data), strict=False)
    return any(all(_FIGURE.fullmatch(cell.strip()) for cell in column) for column in columns)
