"""Read CSV and Parquet files as the one reader does, with the rows staying on the executors."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from duckflow.core.columns import Column, nulls_of
from duckflow.core.errors import counted
from duckflow.core.protocols import Queries
from duckflow.core.quoting import file_list, identifier, union_all
from duckflow.core.settings.reading import ReadOptions
from duckflow.engines.spark.ingest.batches import Batch, key_heights
from duckflow.engines.spark.ingest.checked_cast import Judge
from duckflow.engines.spark.ingest.delimited import Delimited
from duckflow.engines.spark.transfers import ClusterSession, Dataset
from duckflow.ingest.bad_rows import QUARANTINE_COLUMNS, BadRows
from duckflow.ingest.casting.nulls import Nulls
from duckflow.ingest.fast_paths.csv_plans import Target
from duckflow.ingest.formats.csv_layout import read_layout
from duckflow.ingest.formats.parquet_files import open_parquet
from duckflow.ingest.inputs import InputFile, format_of
from duckflow.ingest.pipeline import Findings, Reader, Reading

_SAMPLED_FILES = 4
_GUESSES = 3  # Each costs a scan. After them, the files that do not fit are surveyed whole.
# Gives a file that DuckDB can open here: a text file's first lines in UTF-8, or a Parquet file.
Peek = Callable[[InputFile, bool], InputFile]


def read(
    cluster: ClusterSession,
    files: Sequence[InputFile],
    options: ReadOptions,
    schema: Sequence[Column] | None,
    scratch: Path,
    earlier: Findings | None,
    peek: Peek,
) -> Reading:
    keep_in = scratch / "first_bad_rows.jsonl" if options.on_bad_rows == "quarantine" else None
    with closing(BadRows(keep_in)) as bad_rows:
        reader = _ClusterReader(
            cluster.local, options, schema, scratch, bad_rows, earlier or Findings()
        )
        return reader.read_on(cluster, files, peek)


@dataclass
class _ClusterReader(Reader):
    texts: list[Delimited] = field(default_factory=list)
    parquet: list[Batch] = field(default_factory=list)

    def read_on(self, cluster: ClusterSession, files: Sequence[InputFile], peek: Peek) -> Reading:
        is_parquet = [(self.options.format or format_of(file.name)) == "parquet" for file in files]
        self._open_parquet(cluster, [f for f, p in zip(files, is_parquet, strict=True) if p], peek)
        self._open_texts(
            cluster, [f for f, p in zip(files, is_parquet, strict=True) if not p], peek
        )
        names, notes = self.reconciled()
        notes += self.reconciled_fields([t for batch in self.parquet for t in batch.tables()])
        for batch in [*self.parquet, *(text.batch for text in self.texts)]:
            self._add_sample(batch, [[""] * len(batch.own) + keys for keys in batch.key_values()])
        for text in self.texts[:_SAMPLED_FILES]:
            self._add_sample(text.batch, text.layout.sample)
        if cluster.is_dry:
            self._add_files(
                self.queries,
                [
                    replace(b, names=b.names[: len(b.own)] + ("",) * len(b.names))
                    for b in self.parquet
                ],
            )
            return Reading(self.target(names).columns, (), None, (), self.findings)
        target = self._settle_on(cluster, names)
        judge = Judge(cluster, target, self.bad_rows)
        batches = [*self.parquet, *(text.batch for text in self.texts)]
        parts = [part for batch in batches for part in judge.parts(batch)]
        self.findings.rows += sum(part.rows for part in parts)
        self.findings.bad_rows += self.bad_rows.count
        self.judge(judge.good)
        if skipped := sum(text.skipped for text in self.texts):
            notes.append(f"skipped {counted(skipped, 'line')} (titles and blank rows)")
        none = nulls_of(Column(*item) for item in QUARANTINE_COLUMNS.items())
        quarantined = union_all(judge.quarantined or [none])
        kept = quarantined if self.bad_rows.keeps_all else None
        return Reading(target.columns, tuple(parts), kept, tuple(notes), self.findings)

    def _open_parquet(self, cluster: ClusterSession, files: list[InputFile], peek: Peek) -> None:
        seen = [peek(file, False) for file in files]
        groups = defaultdict(list)
        tables = open_parquet(self.queries, seen, self.options, self.schema, None)
        for file, table in zip(files, tables, strict=True):
            names = self.note_header(file, tuple(column.name for column in table.scan.columns))
            groups[replace(table.scan, alone=""), names, key_heights(file)].append(
                (file, table.file.path)
            )
        footers = f"parquet_file_metadata({file_list(file.path for file in seen)})"
        counts = dict(
            self.queries.rows(f"select file_name, num_rows from {footers}") if seen else ()
        )
        for (scan, names, _), pairs in groups.items():
            batch = Batch([file for file, _ in pairs], names, scan.columns, scan.conventions, False)
            dataset = Dataset("parquet", (), scan.columns)
            batch.bare = self._less_null_values(batch.link(cluster, dataset), batch)
            numbered = batch.link(cluster, replace(dataset, numbered=True))
            members = ", ".join(
                f"{identifier(c.name)} := c{n}" for n, c in enumerate(batch.columns)
            )
            batch.records = (
                "select *, NULL::varchar as _defect, "
                f"to_json(struct_pack({members}))::varchar as _record "
                f"from {self._less_null_values(numbered, batch)}"
            )
            batch.counts = [counts[path] for _, path in pairs]
            self.parquet.append(batch)

    def _less_null_values(self, rows: str, batch: Batch) -> str:
        if not (nulls := Nulls.of(self.options)).words:
            return rows
        items = (f"{nulls.removed_from(f'c{n}', c)} as c{n}" for n, c in enumerate(batch.own))
        return f"(select * replace ({', '.join(items)}) from {rows})"

    def _open_texts(self, cluster: ClusterSession, files: list[InputFile], peek: Peek) -> None:
        groups = defaultdict(list)
        for file in files:
            head = peek(file, True)
            is_tsv = (self.options.format or format_of(file.name)) == "tsv"
            layout = read_layout(head, self.options, is_tsv, self.expected_names(file))
            start = Path(head.path).read_bytes()
            newline = "\r" if start.count(b"\r") > 2 * start.count(b"\n") else "\n"
            shape = (
                layout,
                layout.first_line,
                newline,
                self.note_header(file, layout.names),
                key_heights(file),
            )
            groups[shape].append((file, start.splitlines()[0].decode("utf-8-sig")))
        for (layout, _, newline, names, _), pairs in groups.items():
            own_columns = tuple(Column(name, "VARCHAR") for name in layout.names)
            batch = Batch(
                [f for f, _ in pairs], names, own_columns, layout.conventions(self.options), True
            )
            tops = frozenset(top for _, top in pairs)
            self.texts.append(Delimited(cluster, batch, layout, self.options, tops, newline))

    def _settle_on(self, cluster: ClusterSession, names: list[str]) -> Target:
        """Without a schema, the types are a guess until every file has borne them out."""
        guesses = 0
        while True:
            target, guesses = self.target(names), guesses + 1
            for batch in self.parquet:
                batch.prove_keys(target)
            self._add_files(cluster, self.parquet)
            for text in self.texts:
                text.prove(target)
                for rows in islice(text.samples(), _SAMPLED_FILES):
                    self._add_sample(text.batch, rows)
            if self.target(names) != target and guesses < _GUESSES:
                continue
            self.texts = [each for text in self.texts for each in text.settled()]
            for text in self.texts:
                text.prove(target)
            self._add_files(cluster, [text.batch for text in self.texts])
            if self.target(names) == target:
                return target

    def _add_sample(self, batch: Batch, rows: list[list[str]]) -> None:
        if not self.schema:
            is_null, width = self.options.is_null, len(batch.names)
            cells = [
                ["" if is_null(c) else c for c in [*row, *[""] * width][:width]] for row in rows
            ]
            self.findings.survey.add_sample(self.queries, batch.names, cells, batch.conventions)

    def _add_files(self, queries: Queries, batches: Sequence[Batch]) -> None:
        for batch in [] if self.schema else batches:
            self.findings.survey.add_files(queries, batch.names, batch.tables())
