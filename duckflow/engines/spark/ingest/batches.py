"""Files of one shape, which the executors read together."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from pathlib import PurePosixPath

from duckflow.core.columns import Column
from duckflow.engines.spark.session import SparkSession
from duckflow.engines.spark.transfers import PLAIN, Dataset
from duckflow.ingest.casting.ambiguity import Conventions
from duckflow.ingest.casting.canonical import Spelling, first_to_spell, spellings
from duckflow.ingest.column_types.rules import ColumnTypes
from duckflow.ingest.inputs import InputFile
from duckflow.ingest.names import fold
from duckflow.ingest.raw import QueryScan, RawTable

NOTHING = Spelling("", "VARCHAR", "NULL::VARCHAR")  # Of a column that has shown no value yet.


@dataclass
class Batch:
    files: list[InputFile]
    names: tuple[str, ...]  # Of its columns, and then of its partition keys.
    own: tuple[Column, ...]  # As the files have them.
    conventions: Conventions
    is_text: bool
    # Its records: c0, c1 and so on, `_file`, `_line`, `_defect`, and for text `_record`.
    records: str = ""
    counts: list[int] = field(default_factory=list)  # The records in each file.
    skipped: int = 0  # Titles and blank lines, in all of them.
    may_have_defects: bool = False
    bare: str = ""  # The values alone, where there is a quicker way to them.
    # The columns whose every value is known to be spelt so, and those known to have no NULL.
    validated: dict[int, Spelling] = field(default_factory=dict)
    filled: set[int] = field(default_factory=set)

    def tables(self) -> list[RawTable]:
        scan = QueryScan(
            columns=self.own,
            conventions=self.conventions,
            is_text=self.is_text,
            defect="_defect" if self.may_have_defects else "NULL",
            shortcut=QueryScan.of(self.bare) if self.bare else None,
            validated=tuple((n, s.cast(f"{PLAIN}(c{n})")) for n, s in self.validated.items()),
            not_null=frozenset(() if self.conventions.nulls.numbers else self.filled),
            query=self.records,
            paths=tuple(file.path for file in self.files),
        )
        # Text is always copied into the warehouse.
        files = (replace(file, lasting=not self.is_text) for file in self.files)
        skipped = chain([self.skipped], repeat(0))
        counts = chain(self.counts, repeat(None))
        return [RawTable(file, scan, None, next(skipped), next(counts)) for file in files]

    def link(self, cluster: SparkSession, dataset: Dataset) -> str:
        paths = tuple(file.path for file in self.files)
        return cluster.link(replace(dataset, paths=paths, keys=key_heights(self.files[0])))

    def subset(self, numbers: Iterable[int]) -> "Batch":
        """Of which nothing is known yet but what its paths show."""
        files, count = [self.files[number] for number in numbers], len(self.own)
        validated = {n: spelling for n, spelling in self.validated.items() if n >= count}
        return replace(
            self,
            files=files,
            counts=[],
            validated=validated,
            filled={n for n in self.filled if n >= count},
        )

    def wanted(self, target: ColumnTypes) -> dict[int, Column]:
        """The target's column for each of its own that has one."""
        by_name = {fold(column.name): column for column in target.columns}
        return {
            n: by_name[fold(name)] for n, name in enumerate(self.names) if fold(name) in by_name
        }

    def spelling(
        self, column: Column, target: ColumnTypes, values: Iterable[str]
    ) -> Spelling | None:
        """The first canonical format that fits the values."""
        if column.type == "VARCHAR":
            return NOTHING if fold(column.name) in target.empty else None
        known = self.conventions
        choices = spellings(column, known.assumed_decimal, known.options.timezone, target.inferred)
        return first_to_spell(choices, set(values))

    def validate_keys(self, target: ColumnTypes) -> None:
        """They are in the paths, so no row need be read."""
        wanted = self.wanted(target)
        for index, values in enumerate(
            zip(*(file.key_texts for file in self.files), strict=True), len(self.own)
        ):
            self.validated.pop(index, None)
            is_null = {value.strip(" ") for value in values} & {*self.conventions.nulls.words}
            if index in wanted and all(values) and not is_null:
                self.filled.add(index)
                spelling = self.spelling(wanted[index], target, values)
                self.validated |= {index: spelling} if spelling and spelling.pattern else {}


def key_heights(file: InputFile) -> tuple[int, ...]:
    above = PurePosixPath(file.path).parts[-2::-1]
    return tuple(above.index(folder) + 1 for folder in file.folders)
