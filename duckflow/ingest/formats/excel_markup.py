"""What a workbook says of its cells, and the library that reads them does not pass on."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree

from duckflow.ingest.formats.excel_size import UNREADABLE, column_number, member_of

_BUILT_IN_CLOCKS = {"18", "19", "20", "21", "45", "46", "47"}  # h:mm, mm:ss and their kin.
_NO_PART_OF_A_DATE = re.compile(r'"[^"]*"|\\.|\[[^]]*\]|AM/PM|A/P', re.IGNORECASE)
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_CALC_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_ERROR = re.compile(rb"value-type=.error")


def clock_cells(path: str, sheet: str) -> set[tuple[int, int]] | None:
    """The row and column of each cell that shows a time but no date. None where it is no xlsx."""
    try:
        with zipfile.ZipFile(path) as archive:
            styles = _clock_styles(ElementTree.fromstring(archive.read("xl/styles.xml")))
            with archive.open(member_of(archive, sheet)) as stream:
                return {place for place, style in _styled(stream) if style in styles}
    except UNREADABLE:
        return None


def _clock_styles(root: ElementTree.Element) -> set[str]:
    formats = set(_BUILT_IN_CLOCKS)
    for format in root.iterfind("{*}numFmts/{*}numFmt"):
        code = _NO_PART_OF_A_DATE.sub("", format.get("formatCode", "")).lower()
        if re.search("[hs]", code) and not re.search("[yd]", code):
            formats.add(format.get("numFmtId", ""))
    styles = enumerate(root.iterfind("{*}cellXfs/{*}xf"))
    return {str(index) for index, style in styles if style.get("numFmtId") in formats}


def _styled(stream: IO[bytes]) -> Iterator[tuple[tuple[int, int], str]]:
    row = 0
    for _, element in ElementTree.iterparse(stream):
        if element.tag.rpartition("}")[2] == "row":
            row, column = int(element.get("r", row + 1)), 0
            for cell in element:
                letters = cell.get("r", "").rstrip("0123456789")
                column = column_number(letters) or column + 1
                yield (row - 1, column - 1), cell.get("s", "0")
            element.clear()


def ods_errors(path: str, sheet: str) -> list[tuple[int, int, str]]:
    """The row, column and text of each error cell, which the library takes for an empty one."""
    try:
        with zipfile.ZipFile(path) as archive:
            content = archive.read("content.xml")
        if not _ERROR.search(content):
            return []
        tables = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    except UNREADABLE:
        return []
    found, row = [], 0
    for table in (table for table in tables if table.get(f"{_TABLE}name") == sheet):
        for cells in table.iter(f"{_TABLE}table-row"):
            height, column = int(cells.get(f"{_TABLE}number-rows-repeated", 1)), 0
            for cell in cells:
                if cell.get(_CALC_TYPE) == "error":
                    text = "".join(cell.itertext()).strip()
                    found += [(row + offset, column, text) for offset in range(height)]
                column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            row += height
    return found
