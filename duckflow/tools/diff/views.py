"""A difference for a terminal, or as Markdown for a pull request."""

from collections.abc import Iterator, Sequence

from duckflow.core.text_tables import Cells, markdown_table, markdown_text, text_table
from duckflow.tools.diff.comparing import Difference, Sample

_LONGEST_VALUE = 60


def describe(difference: Difference, markdown: bool) -> Iterator[str]:
    text = markdown_text if markdown else str
    yield "### " * markdown + text(f"{difference.old} → {difference.new}")
    yield ""
    if difference.is_empty:
        yield f"No differences in {difference.new_rows:,} rows."
        return
    matched = f"matched by {', '.join(difference.key)}" if difference.key else "matched whole"
    changed = f", {difference.rows_changed:,} changed" if difference.key else ""
    yield text(
        f"Rows, {matched}: {difference.old_rows:,} → {difference.new_rows:,}; "
        f"{difference.rows_added:,} added, {difference.rows_removed:,} removed{changed}."
    )
    for names, rows in _tables(difference):
        if rows:
            yield ""
            yield from (markdown_table if markdown else text_table)(names, rows)


def _tables(difference: Difference) -> Iterator[tuple[Sequence[str], Sequence[Cells]]]:
    columns = [(name, f"added, {kind}") for name, kind in difference.columns_added.items()]
    columns += [(name, f"removed, {kind}") for name, kind in difference.columns_removed.items()]
    columns += [
        (n, f"retyped, {old} → {new}") for n, (old, new) in difference.columns_retyped.items()
    ]
    yield ("column", "change"), columns
    counts = difference.changed_by_column
    shares = [
        (name, f"{counts[name]:,}", f"{share:.1%}")
        for name, share in difference.share_changed.items()
    ]
    yield ("column", "rows changed", "share"), shares
    if difference.samples:
        names = list(difference.samples[0].new or difference.samples[0].old or ())
        yield ("sample", *names), [_cells(sample, names) for sample in difference.samples]


def _cells(sample: Sample, names: Sequence[str]) -> Cells:
    def shown(value: str | None) -> str:
        return (
            "NULL"
            if value is None
            else value[:_LONGEST_VALUE] + "…" * (len(value) > _LONGEST_VALUE)
        )

    rows = [row for row in (sample.old, sample.new) if row]
    kind = "changed" if len(rows) == 2 else "added" if sample.new else "removed"
    return [kind, *(" → ".join(map(shown, dict.fromkeys(row[n] for row in rows))) for n in names)]
