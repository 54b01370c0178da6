"""A range of a file's rows, reached through its manifest where one fits."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from duckflow.core.errors import ProjectError
from duckflow.ingest.formats.csv_files import CsvFile
from duckflow.ingest.formats.csv_grammar import grammar_of
from duckflow.tools.big_csv.manifests import Manifest
from duckflow.tools.big_csv.plain_text import Text, as_csv
from duckflow.tools.big_csv.scanner import locate, scan


@dataclass(frozen=True)
class Span:
    """From `start` up to `stop`, counted from 0. With no `stop`, to the end."""

    start: int
    stop: int | None

    @classmethod
    def parse(cls, text: str, flag: str) -> "Span":
        """Users count from 1, and their last number is included."""
        found = re.fullmatch(r"([0-9]*)(-|:|\.\.)?([0-9]*)", re.sub(r"[ _]", "", text))
        if found and (found[1] or found[3]):
            first, last = int(found[1] or 1), found[3] if found[2] else found[1]
            if 1 <= first <= int(last or first):
                return cls(first - 1, int(last) if last else None)
        raise ProjectError(f'{flag} cannot be "{text}": use 5, 5-9, 5- or -9, counting from 1')

    def times(self, size: int) -> "Span":
        return Span(self.start * size, self.stop and self.stop * size)


def rows_in(csv: CsvFile, span: Span, manifest: Manifest | None) -> Iterator[Text]:
    """Only these rows are checked, so the ones around a malformed row can be looked at."""
    start = _start_of(csv, span.start, (0, csv.layout.start), manifest)
    if start is None:
        return iter(())
    stop = span.stop and _start_of(csv, span.stop, (span.start, start), manifest)
    return scan(csv, lambda rows: as_csv(rows, csv.layout), start, stop)


def cells_of(text: Text) -> Iterator[list[str]]:
    grammar = grammar_of(",")
    for record in grammar.split(bytes(text.slice(0, len(text)))):
        yield grammar.cells(record) or []


def _start_of(
    csv: CsvFile, row: int, known: tuple[int, int], manifest: Manifest | None
) -> int | None:
    """The byte at which a row starts, if there is that row. `known` is an earlier row and its."""
    if manifest:
        if row >= manifest.total_rows:
            return None
        partition = row // manifest.partition_size
        known = max(known, (partition * manifest.partition_size, manifest.cuts[partition]))
    passed, position = known
    for block in locate(csv, position):
        if row < passed + block.count:
            return block.starts(np.array([row - passed]))[0]
        passed += block.count
    return None
