"""Files of one shape, which the executors read together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from duckflow.core.columns import Column
from duckflow.engines.spark.transfers import PLAIN, ClusterSession, Dataset
from duckflow.ingest.casting.ambiguity import Conventions
from duckflow.ingest.casting.canonical import Spelling, first_to_spell, spellings
from duckflow.ingest.fast_paths.csv_plans import Target
from duckflow.ingest.inputs import InputFile
from duckflow.ingest.names import fold
from duckflow.ingest.raw import RawTable, Scan, partition_columns

NOTHING = Spelling("", "VARCHAR", "NULL::VARCHAR")  # Of a column that has shown no value yet.


@dataclass(frozen=True)
class _Rows(Scan):
    """What the survey and the votes read. Its `arguments` are the whole query."""

    paths: tuple[str, ...] = ()

    def select(self, files: Sequence[InputFile], numbered: bool = False) -> str:
        only = f" and _file = {self.paths.index(files[0].path)}" * numbered
        return f"select *, _line as _row from ({self.arguments}) where _defect is null{only}"


@dataclass
class Batch:
    files: list[InputFile]
    names: tuple[str, ...]  # Of its columns, and then of its partition keys.
    own: tuple[Column, ...]  # As the files have them.
    conventions: Conventions
    is_text: bool
    # Its records: c0, c1 and so on, `_file`, `_line`, `_record` and `_defect`.
    records: str = ""
    counts: list[int] = field(default_factory=list)  # The records in each file.
    may_have_defects: bool = False
    bare: str = ""  # The values alone, where there is a quicker way to them.
    # The columns whose every value is known to be spelt so, and those known to have no NULL.
    proved: dict[int, Spelling] = field(default_factory=dict)
    filled: set[int] = field(default_factory=set)

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.own + partition_columns(self.files[0])

    def tables(self) -> list[RawTable]:
        paths, proved = tuple(file.path for file in self.files), frozenset(self.proved)
        scan = _Rows(
            "",
            self.records,
            self.own,
            (),
            self.conventions,
            self.is_text,
            proved=proved,
            paths=paths,
        )
        return [RawTable(file, scan) for file in self.files]

    def link(self, cluster: ClusterSession, dataset: Dataset) -> str:
        paths = tuple(file.path for file in self.files)
        return cluster.link(replace(dataset, paths=paths, keys=key_heights(self.files[0])))

    def subset(self, numbers: Iterable[int]) -> "Batch":
        """Of which nothing is known yet but what its paths show."""
        files, count = [self.files[number] for number in numbers], len(self.own)
        proved = {n: spelling for n, spelling in self.proved.items() if n >= count}
        return replace(
            self, files=files, proved=proved, filled={n for n in self.filled if n >= count}
        )

    def wanted(self, target: Target) -> dict[int, Column]:
        """The target's column for each of its own that has one."""
        by_name = {fold(column.name): column for column in target.columns}
        return {
            n: by_name[fold(name)] for n, name in enumerate(self.names) if fold(name) in by_name
        }

    def spelling(self, column: Column, target: Target, values: Iterable[str]) -> Spelling | None:
        """The first plain spelling that fits the values."""
        if column.type == "VARCHAR":
            return NOTHING if fold(column.name) in target.empty else None
        known = self.conventions
        choices = spellings(column, known.assumed_decimal, known.timezone, target.inferred)
        return first_to_spell(choices, set(values))

    def key_values(self) -> list[list[str]]:
        return [[value or "" for value in file.partitions.values()] for file in self.files]

    def prove_keys(self, target: Target) -> None:
        """They are in the paths, so no row need be read."""
        wanted = self.wanted(target)
        for index, values in enumerate(zip(*self.key_values(), strict=True), len(self.own)):
            self.proved.pop(index, None)
            is_null = {value.strip(" ") for value in values} & {*self.conventions.nulls.words}
            if index in wanted and all(values) and not is_null:
                self.filled.add(index)
                spelling = self.spelling(wanted[index], target, values)
                self.proved |= {index: spelling} if spelling and spelling.pattern else {}

    def typed(self, index: int, column: Column) -> tuple[str, Column]:
        """SQL for a column's value, and its type: the target's where that has been proved."""
        if spelling := self.proved.get(index):
            return spelling.cast(f"{PLAIN}(c{index})"), Column(column.name, column.type)
        return f"c{index}", self.columns[index]


def key_heights(file: InputFile) -> tuple[int, ...]:
    above = PurePosixPath(file.path).parts[-2::-1]
    return tuple(above.index(folder) + 1 for folder in file.folders)
