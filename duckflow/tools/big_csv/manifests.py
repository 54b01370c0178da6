"""A manifest: the bytes at which a file can be cut into partitions of so many rows."""

import json
import os
import time
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from duckflow.core.disk.atomic import write_atomically
from duckflow.ingest.formats.csv_files import CsvFile
from duckflow.state.file_digests import has_settled, stamp
from duckflow.tools.big_csv.naming import name_within


@dataclass(frozen=True)
class Manifest:
    total_rows: int
    partition_size: int
    cuts: list[int]  # Where each partition starts, then the end of the file.
    made_from: list[Any]  # The file's stamp, its delimiter, and where its rows begin.

    @property
    def partitions(self) -> int:
        return len(self.cuts) - 1

    def fits(self, csv: CsvFile) -> bool:
        return self.made_from == _identity(csv)

    def to_dict(self) -> dict[str, Any]:
        pairs = zip(self.cuts, self.cuts[1:], strict=False)
        return {
            "total_rows": self.total_rows,
            "partition_size": self.partition_size,
            "partitions": [{"start": start, "end": end} for start, end in pairs],
            "made_from": self.made_from,
            "checksum": zlib.crc32(json.dumps(vars(self)).encode()),
        }

    def save(self, path: Path) -> None:
        write_atomically(path, json.dumps(self.to_dict()).encode() + b"\n")

    @classmethod
    def load(cls, path: Path) -> "Manifest | None":
        """None if there is none, or if it is not as it was written."""
        try:
            stored = json.loads(path.read_bytes())
            partitions = stored["partitions"]
            cuts = [partition["start"] for partition in partitions] + [
                e["end"] for e in partitions[-1:]
            ]
            found = cls(
                stored["total_rows"], stored["partition_size"], cuts or [0], stored["made_from"]
            )
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None
        return found if found.to_dict() == stored else None


def manifest_path(partition_dir: Path, path: str) -> Path:
    return partition_dir / f"{name_within(partition_dir, path)}.json"


def make_manifest(csv: CsvFile, partition_size: int, threads: int) -> Manifest:
    import numpy as np

    from duckflow.tools.big_csv.scanner import locate, refuse

    # An edit in the same tick of the clock as the last one would leave the stamp as it is.
    deadline = time.monotonic() + 2
    while (seen := stamp(csv.file.path)) and not has_settled(seen) and time.monotonic() < deadline:
        time.sleep(0.01)
    made_from, rows, cuts = _identity(csv), 0, []
    for block in locate(csv, threads=threads):
        if block.broken:
            refuse(csv, *block.broken)
        if (first := -rows % partition_size) < block.count:
            cuts += block.starts(np.arange(first, block.count, min(partition_size, block.count)))
        rows += block.count
    end = os.path.getsize(csv.file.path) if cuts else 0
    return Manifest(rows, partition_size, [*cuts, end], made_from)


def _identity(csv: CsvFile) -> list[Any]:
    return [*(stamp(csv.file.path) or ()), csv.layout.delimiter, csv.layout.start]
