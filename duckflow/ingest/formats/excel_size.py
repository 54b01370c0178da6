"""Refuse a sheet that would not fit in memory: the library that reads it would end the process."""

import re
import zipfile
import zlib
from contextlib import suppress
from typing import IO
from xml.etree import ElementTree

from duckflow.core.errors import DataError, Place
from duckflow.ingest.formats.unpacking import limit_expansion
from duckflow.ingest.inputs import InputFile

# It keeps the whole rectangle from A1 to the last row and column that hold anything.
MAX_CELLS = 100_000_000
_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>/]*>')
_FILLED_PAST_Z = re.compile(rb' r="([A-Z]{2,3})\d+"[^>/]*>')
# What is wrong with a file that is no xlsx, or a broken one, is the library's to say.
UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ElementTree.ParseError)


def limit_workbook_size(file: InputFile) -> None:
    with suppress(*UNREADABLE), zipfile.ZipFile(file.path) as archive:
        limit_expansion(file, sum(member.file_size for member in archive.infolist()))


def limit_sheet_size(file: InputFile, sheet: str) -> None:
    with suppress(*UNREADABLE), zipfile.ZipFile(file.path) as archive:
        with archive.open(member_of(archive, sheet)) as stream:
            letters, rows = _far_corner(stream)
        columns = column_number(letters)
        if columns * rows > MAX_CELLS:
            raise DataError(
                f'the sheet "{sheet}" reaches to {letters}{rows}; the limit is {MAX_CELLS:,} cells',
                Place(file.label),
                "Delete any stray cell beyond the table; Ctrl+End finds it.",
            )


def column_number(letters: str) -> int:
    return int(sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters[::-1])))


def member_of(archive: zipfile.ZipFile, sheet: str) -> str:
    def attributes(member: str) -> list[dict[str, str]]:
        elements = ElementTree.fromstring(archive.read(member)).iter()
        return [{k.rpartition("}")[2]: v for k, v in element.items()} for element in elements]

    ids = {
        attribute.get("name"): attribute.get("id")
        for attribute in attributes("xl/workbook.xml")
        if "id" in attribute
    }
    links = attributes("xl/_rels/workbook.xml.rels")
    target = {link["Id"]: link["Target"] for link in links if "Id" in link}[ids[sheet] or ""]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _far_corner(stream: IO[bytes]) -> tuple[str, int]:
    """Not by the sheet's stated dimension, which counts cells that only have a format."""
    columns, rows, chunk = {b"Z"}, 0, b""
    while more := stream.read(1 << 20):
        chunk = chunk[-200:] + more
        columns.update(_FILLED_PAST_Z.findall(chunk))
        last_value = max(chunk.rfind(b"v>"), chunk.rfind(b"is>"))
        if cell := _FILLED_CELL.match(chunk, max(chunk.rfind(b' r="', 0, last_value + 1), 0)):
            rows = max(rows, int(cell[2]))
    return max(columns, key=lambda letters: (len(letters), letters)).decode(), rows
