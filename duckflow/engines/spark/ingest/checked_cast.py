"""Cast a batch's records by the rules, and find the bad ones without fetching them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from duckflow.core.quoting import identifier, literal
from duckflow.engines.spark.ingest.batches import Batch
from duckflow.engines.spark.transfers import ClusterSession
from duckflow.ingest.bad_rows import SHOWN, BadRows
from duckflow.ingest.casting.casts import Cast, cast
from duckflow.ingest.casting.refusals import refusal, refusal_sql
from duckflow.ingest.checked_cast import ABSENT, Field, Part, by_style, conversions
from duckflow.ingest.fast_paths.csv_plans import Target


@dataclass
class Judge:
    cluster: ClusterSession
    target: Target
    bad_rows: BadRows
    good: dict[str, int] = field(default_factory=dict)  # The rows of each file.
    quarantined: list[str] = field(default_factory=list)

    def parts(self, batch: Batch) -> Iterator[Part]:
        places = {column.name: index for index, column in batch.wanted(self.target).items()}
        fields = []
        for column in self.target.columns:
            index = places.get(column.name)
            value, source = ("NULL", ABSENT) if index is None else batch.typed(index, column)
            is_filled = index in batch.filled and not batch.conventions.nulls.numbers
            is_open = column.required and not is_filled
            fields.append(Field(value, source, replace(column, required=is_open)))
        groups = by_style(self.cluster, batch.tables(), fields)
        for styles, tables in groups.items():
            casts = [
                cast(f.value, f.source, f.target, s) for f, s in zip(fields, styles, strict=True)
            ]
            numbers = (
                [batch.files.index(table.file) for table in tables] if len(groups) > 1 else None
            )
            yield self._part(batch, numbers, fields, casts)

    def _part(
        self, batch: Batch, numbers: list[int] | None, fields: list[Field], casts: list[Cast]
    ) -> Part:
        rows = f"({batch.records})" + (f" where _file in ({str(numbers)[1:-1]})" if numbers else "")
        numbers = numbers or list(range(len(batch.files)))
        values, refusals = conversions(casts)
        names = ", ".join(f"v{index}" for index in range(len(casts)))
        bad: dict[int, int] = {}
        select = f"select {values} from {rows}"
        if refusals or batch.may_have_defects:
            at = " ".join(f"when {refused} then {n}" for n, refused in refusals.items())
            text = " ".join(f"when {n} then {fields[n].text}" for n in refusals)
            judged = (
                f"select {names}, _file, _line, "
                f"case when _defect is not null then -1 {at} end as _at, "
                f"case _at when -1 then _defect {text} end as _text, "
                "case when _at is not null then _record end as _record "
                f"from (select *, {values} from {rows})"
            )
            judged = self.cluster.keep(judged) if batch.is_text else f"({judged})"
            bad = dict(
                self.cluster.rows(
                    f"select _file, count(*) from {judged} where _at is not null group by 1"
                )
            )
            if bad:
                self._report(batch, f"from {judged} where _at is not null", fields, bad)
            select = (
                f"select {names} from {judged} where _at is null"
                if bad or batch.is_text
                else select
            )
        is_whole = bool(batch.bare) and not bad and len(numbers) == len(batch.files)
        select = f"select {values} from {batch.bare}" if is_whole else select
        items = (
            f"v{n}::{c.sql_type} as {identifier(c.name)}" for n, c in enumerate(self.target.columns)
        )
        good = {batch.files[n].label: batch.counts[n] - bad.get(n, 0) for n in numbers}
        self.good |= good
        files = tuple(
            replace(batch.files[n], lasting=is_whole and not batch.is_text) for n in numbers
        )
        return Part(
            files, f"select {', '.join(items)} from ({select})", sum(good.values()), batch.is_text
        )

    def _report(
        self, batch: Batch, faults: str, fields: list[Field], counts: dict[int, int]
    ) -> None:
        labels = [file.label for file in batch.files]
        first = f"select _file, _line, _at, _text, left(_record, 80) {faults} order by 1, 2"
        for file, line, at, text, start in self.cluster.rows(f"{first} limit {SHOWN}"):
            zone = batch.conventions.timezone
            reason = f"{text}: {start}" if at < 0 else refusal(fields[at].target, text, zone)
            self.bad_rows.add(labels[file], line, reason, "")
            counts = counts | {file: counts[file] - 1}
        self.bad_rows.by_file.update({labels[file]: count for file, count in counts.items()})
        reasons = " ".join(
            f"when {n} then {refusal_sql(f.target, '_text')}" for n, f in enumerate(fields)
        )
        self.quarantined.append(
            f"select {literal(labels)}[_file + 1] as file, _line as line, case _at {reasons} "
            f"else _text || ': ' || left(_record, 80) end as reason, _record as record {faults}"
        )
