"""Read files exactly: every record becomes a row with its value intact, or is reported."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from duckflow.core.columns import Column
from duckflow.core.errors import DataError, Place, counted
from duckflow.core.interrupts import interruptible
from duckflow.core.protocols import Queries
from duckflow.core.quoting import union_all
from duckflow.core.settings.reading import ReadOptions
from duckflow.ingest import drift, field_drift
from duckflow.ingest.bad_rows import BadRows
from duckflow.ingest.checked_cast import Part, read_carefully
from duckflow.ingest.column_types.inference import Survey
from duckflow.ingest.fast_paths import csv_validation
from duckflow.ingest.fast_paths.csv_plans import Target
from duckflow.ingest.fast_paths.csv_scans import plain_parts
from duckflow.ingest.fast_paths.csv_validation import Verdict
from duckflow.ingest.fast_paths.json_validation import PlainJson
from duckflow.ingest.fast_paths.validator import Prover
from duckflow.ingest.formats.csv_files import CsvFile, tidied, tidy
from duckflow.ingest.formats.csv_layout import read_layout
from duckflow.ingest.formats.excel_files import open_sheet
from duckflow.ingest.formats.json_files import open_json
from duckflow.ingest.formats.parquet_files import open_parquet
from duckflow.ingest.formats.unpacking import unpack
from duckflow.ingest.inputs import InputFile, format_of
from duckflow.ingest.names import distinct_names, fold, positions
from duckflow.ingest.raw import RawTable, grouped, partition_columns

# How often a guess at the types is corrected from the rows that did not fit it, and from how many
# files each time, before the remaining files are surveyed whole.
_GUESSES = 12
_SAMPLED_FILES = 4


@dataclass
class Findings:
    """What reading has found so far, from which a later call can go on with more files."""

    headers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    survey: Survey = field(default_factory=Survey)
    rows: int = 0
    bad_rows: int = 0

    def to_json(self) -> list[Any]:
        labels = defaultdict(list)
        for label, header in self.headers.items():
            labels[header].append(label)
        return [list(labels.items()), self.survey.to_json(), self.rows, self.bad_rows]

    @classmethod
    def from_json(cls, stored: list[Any]) -> "Findings":
        headers = {label: tuple(header) for header, labels in stored[0] for label in labels}
        return cls(headers, Survey.from_json(stored[1]), *stored[2:])


@dataclass(frozen=True)
class Reading:
    """The queries stay valid for as long as the scratch folder and the files do."""

    columns: tuple[Column, ...]
    parts: tuple[Part, ...]
    quarantined: str | None  # The query for the bad rows, where the options keep them.
    notes: tuple[str, ...]
    findings: Findings

    @property
    def select(self) -> str:
        return union_all(part.select for part in self.parts)

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)


def read(
    queries: Queries,
    files: Sequence[InputFile],
    options: ReadOptions,
    schema: Sequence[Column] | None,
    scratch: Path,
    earlier: Findings | None = None,
    collector: BadRows | None = None,
) -> Reading:
    """Check and type `files`, or raise a DataError. `scratch` is an empty folder."""
    keep_in = scratch / "bad_rows.jsonl" if options.on_bad_rows == "quarantine" else None
    with interruptible(), closing(collector or BadRows(keep_in)) as bad_rows:
        reader = Reader(queries, options, schema, scratch, bad_rows, earlier or Findings())
        return reader.read([each for file in files for each in unpack(file, options, scratch)])


@dataclass
class Reader:
    queries: Queries
    options: ReadOptions
    schema: Sequence[Column] | None
    scratch: Path
    bad_rows: BadRows
    findings: Findings
    csvs: list[CsvFile] = field(default_factory=list)  # Those that may yet prove plain.
    documents: list[RawTable] = field(default_factory=list)  # JSON, which may too.
    tables: list[RawTable] = field(default_factory=list)  # Those that take the careful path.
    _prover: Prover = field(default_factory=Prover)

    def read(self, files: list[InputFile]) -> Reading:
        self._open(files)
        names, notes = self.reconciled()
        if not names:
            self.judge({file.label: 0 for file in files if self._has_defects(file)})
            hint = "Give the source a schema, so that it has columns even when it is empty."
            raise DataError("has no records to take the columns from", Place(files[0].label), hint)
        target, verdicts = self._settle(names)
        # JSON's own scans still have the keys that a plain one leaves out.
        as_read = {table.file.label: table for table in self.tables + self.documents}
        notes += self.reconciled_fields(list(as_read.values()))
        headers = (self.findings.headers[csv.file.label] for csv in self.csvs)
        proved = list(zip(self.csvs, verdicts, headers, strict=True))
        parts = list(plain_parts(self.queries, proved, target, self.options, self.scratch))
        good: dict[str, int] = {}
        for group in grouped(self.tables):
            where = self._positions(group[0].file)
            for part, rows in read_carefully(
                self.queries, group, where, target.columns, self.bad_rows, self.scratch
            ):
                parts.append(part)
                good.update(rows)
        self.findings.rows += sum(part.rows for part in parts)
        self.findings.bad_rows += self.bad_rows.count
        self.judge(good)
        if skipped := sum(each.skipped for each in [*verdicts, *self.tables]):  # type: ignore[attr-defined]
            notes.append(f"skipped {counted(skipped, 'line')} (titles and blank rows)")
        parts.sort(key=lambda part: part.files[0].label)
        quarantined = self.bad_rows.select() if self.bad_rows.keeps_all else None
        return Reading(target.columns, tuple(parts), quarantined, tuple(notes), self.findings)

    def _open(self, files: list[InputFile]) -> None:
        options, documents, parquet = self.options, [], []
        for file in files:
            format = options.format or format_of(file.name) or "csv"
            own_names = self.expected_names(file)
            if format == "parquet":
                parquet.append(file)
            elif format in ("json", "jsonl"):
                documents.append((file, format))
            elif format == "excel":
                self.tables.append(
                    open_sheet(file, options, own_names, self.scratch, self.bad_rows)
                )
            else:
                last = self.csvs[-1].layout if self.csvs else None
                layout = read_layout(file, options, format == "tsv", own_names, last)
                self.csvs.append(CsvFile(file, layout))
        self._refuse_unfit_options()
        self.tables += open_parquet(self.queries, parquet, options, self.schema, self.scratch)
        self.documents = open_json(self.queries, documents, options, self.scratch)
        headers = [(csv.file, csv.layout.names) for csv in self.csvs]
        for table in self.tables + self.documents:
            headers.append((table.file, tuple(column.name for column in table.scan.columns)))
        for file, header in headers:
            self.note_header(file, header)

    def _refuse_unfit_options(self) -> None:
        """Called while `tables` holds the sheets alone."""
        formats = [column.format for column in self.schema or () if column.format]
        if self.tables and any(format.startswith("%Y-%d-") for format in formats):
            hint = "Make the column a STRING, and call strptime in a model."
            message = "its date cells could not be told from text in the format %Y-%d-%m"
            raise DataError(message, Place(self.tables[0].file.label), hint)
        if self.findings.headers or self.tables:
            return
        if self.options.sheet is not None:
            raise DataError("`sheet` is for workbooks, and none of the files is one")
        if self.options.skip and not self.csvs:
            raise DataError("`skip` is for CSV and workbooks, and none of the files is one")

    @property
    def _schema_names(self) -> list[str]:
        return [column.name for column in self.schema or ()]

    def expected_names(self, file: InputFile) -> list[str]:
        """Those of the schema that are not in the file's path."""
        keys = {fold(column.name) for column in partition_columns(file)}
        return [name for name in self._schema_names if fold(name) not in keys]

    def note_header(self, file: InputFile, header: tuple[str, ...]) -> tuple[str, ...]:
        """The names of its columns, and then of its partition keys."""
        drift.refuse_repeats(file.label, header, self._schema_names)
        partition_keys = tuple(column.name for column in partition_columns(file))
        self.findings.headers[file.label] = distinct_names(header, partition_keys)
        return self.findings.headers[file.label]

    def reconciled(self) -> tuple[list[str], list[str]]:
        """The source's columns, and notes on the files that have others."""
        headers = dict(sorted(self.findings.headers.items()))
        return drift.reconcile(headers, self._schema_names, self.options.missing_columns == "null")

    def reconciled_fields(self, tables: Sequence[RawTable]) -> list[str]:
        allow_missing = self.options.missing_columns == "null"
        headers, schema = self.findings.headers, self.schema or ()
        return field_drift.reconcile(self.queries, tables, headers, schema, allow_missing)

    def _has_defects(self, file: InputFile) -> bool:
        """Report the records of a file in which none gave a column."""
        group = [table for table in self.tables + self.documents if table.file.label == file.label]
        list(
            read_carefully(
                self.queries, group, {}, [Column("none", "VARCHAR")], self.bad_rows, self.scratch
            )
        )
        return file.label in self.bad_rows.by_file

    def _positions(self, file: InputFile) -> dict[str, int]:
        return positions(self.findings.headers[file.label])

    def _settle(self, names: list[str]) -> tuple[Target, list[Verdict]]:
        """Find the types, and move the files that are not plain in them to the careful path.

        Without a schema, the types are a guess from a sample until every file has borne them out.
        """
        if self.csvs:
            self._sample(self.csvs[0], self.csvs[0].layout.sample)
        self._survey(self.tables)
        guesses = 0
        texts: list[tuple[CsvFile, RawTable]] = []
        documents = [
            PlainJson(
                self.queries, group, self._positions(group[0].file), self.options, self.scratch
            )
            for group in grouped(self.documents)
        ]
        while True:
            target = self._sift(documents, names)
            verdicts = self._prove(self.csvs, target)
            unfit = [(c, v) for c, v in zip(self.csvs, verdicts, strict=True) if not v.plan]
            for csv, verdict in unfit[:_SAMPLED_FILES]:
                self._sample(csv, verdict.sample)
            guesses += 1
            if self.target(names) != target and guesses < _GUESSES:
                continue
            texts += self._as_text([csv for csv, _ in unfit], target)
            self.csvs = [c for c, v in zip(self.csvs, verdicts, strict=True) if v.plan]
            tables = self._partly_typed(texts, target)
            tables += [table for group in documents for table in group.typed(target)]
            self._survey(tables)
            if self.target(names) == target:
                self.tables += tables
                for group in documents:
                    group.report(self.bad_rows)
                return target, [verdict for verdict in verdicts if verdict.plan]

    def _sift(self, documents: list[PlainJson], names: list[str]) -> Target:
        """A target in which all the JSON that is not moved to the careful path is plain."""
        while True:
            target = self.target(names)
            for group in documents:
                others = group.sift(partial(self.target, names), self._survey)
                self._survey(others)
                self.tables += others
            if not documents or self.target(names) == target:
                return target

    def _prove(self, csvs: list[CsvFile], target: Target, in_part: bool = False) -> list[Verdict]:
        where = [self._positions(csv.file) for csv in csvs]
        return csv_validation.prove(csvs, where, target, self.options, self._prover, in_part)

    def _as_text(self, csvs: list[CsvFile], target: Target) -> Iterator[tuple[CsvFile, RawTable]]:
        """Each file, or a tidied copy where it needs one, with its table."""
        for csv, verdict in zip(csvs, self._prove(csvs, target, in_part=True), strict=True):
            if table := csv_validation.raw_table(csv, verdict, self.options):
                yield csv, table
            else:
                table = tidy(csv, self.options, self.scratch, self.bad_rows)
                yield CsvFile(table.file, tidied(csv.layout)), table

    def _partly_typed(
        self, texts: list[tuple[CsvFile, RawTable]], target: Target
    ) -> list[RawTable]:
        verdicts = self._prove([csv for csv, _ in texts], target, in_part=True)
        return [
            csv_validation.partly_typed(
                table, verdict, self._positions(csv.file), target, self.options
            )
            for (csv, table), verdict in zip(texts, verdicts, strict=True)
        ]

    def target(self, names: list[str]) -> Target:
        if self.schema:
            return Target(tuple(self.schema), inferred=False)
        survey = self.findings.survey
        empty = frozenset(path for path in map(fold, names) if survey.is_empty(path))
        return Target(survey.columns(names), True, empty)

    def _sample(self, csv: CsvFile, rows: list[list[str]]) -> None:
        if self.schema:
            return
        layout, is_null = csv.layout, self.options.is_null
        keys = [value or "" for value in csv.file.partitions.values()]
        cells = [["" if is_null(c) else c for c in row[: len(layout.names)]] + keys for row in rows]
        names = self.findings.headers[csv.file.label]
        self.findings.survey.add_sample(
            self.queries, names, cells, layout.conventions(self.options)
        )

    def _survey(self, tables: list[RawTable]) -> None:
        for group in [] if self.schema else grouped(tables):
            names = self.findings.headers[group[0].file.label]
            self.findings.survey.add_files(self.queries, names, group)

    def judge(self, good_rows: dict[str, int]) -> None:
        bad_rows, findings = self.bad_rows, self.findings
        if bad_rows.count and not bad_rows.keeps_all and not bad_rows.from_files:
            raise bad_rows.error(
                "", "To go past them, set `on_bad_rows: quarantine` on the source."
            )
        if bad_rows.count > findings.rows and not bad_rows.keeps_all and not self.schema:
            raise bad_rows.error("", "If the file begins with a title, set `skip` on the source.")
        if bad_rows.count and not bad_rows.keeps_all:
            raise bad_rows.error(
                "", "Fix the file, or set `on_bad_rows: quarantine` on the source."
            )
        for label in bad_rows.by_file:
            if bad_rows.from_files and not good_rows.get(label):
                raise bad_rows.error(f"every row of {label} is bad", "Fix the file or the schema.")
        rows_read = findings.rows + findings.bad_rows
        if findings.bad_rows > self.options.allowed_bad_rows(rows_read):
            raise bad_rows.error(
                f"{counted(findings.bad_rows, 'bad row')} among {rows_read:,}: "
                f"more than `max_bad_rows` allows ({self.options.max_bad_rows})",
                "Fix the files, or raise the limit.",
            )
