"""Large delimited files with line breaks within quotes, which DuckDB has no good way to read.

On one thread it holds all of the file in memory. On many, each thread guesses where its first row
begins, and a wrong guess gives an error or other rows.
"""

import codecs
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from duckflow.core.errors import EngineError
from duckflow.core.protocols import Queries
from duckflow.core.quoting import literal
from duckflow.ingest.formats.unpacking import scratch_copy
from duckflow.ingest.inputs import InputFile
from duckflow.ingest.raw import Scan

PIECE_BYTES = 8 << 20
_LARGE_BYTES = 32 << 20


def is_large(file: InputFile) -> bool:
    return os.path.getsize(file.path) > _LARGE_BYTES


def pieces(file: InputFile, cuts: Sequence[int], scratch: Path) -> tuple[str, ...]:
    """Files that hold the bytes from each cut to the next. Cuts lie between records."""

    def piece(start: int, stop: int) -> str:
        path = scratch_copy(file, scratch).path
        with open(file.path, "rb") as stream, open(path, "wb") as out:
            stream.seek(start)
            out.write(codecs.BOM_UTF8)  # DuckDB drops one, and a value may begin with another.
            out.write(stream.read(stop - start))
        return path

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return tuple(pool.map(piece, cuts, [*cuts[1:], os.path.getsize(file.path)]))


def in_place(queries: Queries, file: InputFile, whole: Scan, cut: Scan) -> tuple[Scan | None, int]:
    """A scan of the file itself on many threads, if that gives the rows of its pieces; their count.

    The guesses depend on nothing but the file, DuckDB's version and the columns that are read.
    """
    [(version,)] = queries.rows("select version()")
    row = f"hash({', '.join(whole.values)})"
    guessing = replace(
        whole,
        arguments=(*whole.arguments, ("parallel", f"(version() = {literal(version)})")),
        condition=f"{row} is not null",  # So that every query reads all the columns.
    )

    def summed(scan: Scan) -> str:
        return f"select count(*), sum(c0) from ({replace(scan, values=(row,)).select([file])})"

    [exact] = queries.rows(summed(cut))
    with suppress(EngineError):
        if queries.rows_apart(summed(guessing)) == [exact]:
            return guessing, exact[0]
    return None, exact[0]
