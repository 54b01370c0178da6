"""JSON Lines without its blank and broken lines, so that the rest may pass prevalidation."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from duckflow.core.protocols import Queries
from duckflow.ingest.bad_rows import BadRows
from duckflow.ingest.formats.unpacking import scratch_copy
from duckflow.ingest.raw import RawTable

_MOST_DEFECTS = 100_000


@dataclass(frozen=True)
class CleanedFile:
    original: RawTable
    copy: RawTable
    defects: dict[int, str]  # What is wrong with each row that is left out.

    def report(self, bad_rows: BadRows) -> None:
        assert self.original.locate
        rows = sorted(self.defects)
        for row, (line, record) in zip(rows, self.original.locate(rows), strict=False):
            bad_rows.add_malformed(self.original.file.label, line, self.defects[row], record)


def cleaned(queries: Queries, group: Sequence[RawTable], scratch: Path) -> Iterator[CleanedFile]:
    """Those of the files, which have one scan, that have lines to leave out."""
    if not group or not group[0].scan.has(format="newline_delimited"):
        return
    for table in group:
        records = table.scan.select([table.file], numbered=True)
        found = queries.rows(
            f"select _row, _defect from ({records}) where _defect is not null limit {_MOST_DEFECTS}"
        )
        if len(found) == _MOST_DEFECTS:
            continue
        defects, copy, row, blank = dict(found), scratch_copy(table.file, scratch), 0, 0
        with open(table.file.path, "rb") as stream, open(copy.path, "wb") as out:
            for record in stream:
                if record.isspace():
                    blank += 1
                elif (row := row + 1) not in defects:
                    out.write(record)
        if defects or blank:
            locate = partial(_locate_kept, table, sorted(defects))
            yield CleanedFile(table, replace(table, file=copy, locate=locate), defects)
        else:
            Path(copy.path).unlink()


def _locate_kept(
    original: RawTable, left_out: list[int], rows: Sequence[int]
) -> Iterator[tuple[int, str]]:
    assert original.locate
    kept_before = [row - count for count, row in enumerate(left_out, 1)]
    return original.locate([row + bisect_left(kept_before, row) for row in rows])
