"""Match the fields of each file's records with the schema's, as `drift` matches its columns."""

from collections.abc import Iterator, Mapping, Sequence

from duckflow.core.columns import Column
from duckflow.core.errors import Place, Problem
from duckflow.core.protocols import Queries
from duckflow.ingest import drift
from duckflow.ingest.casting.casts import READ_JSON
from duckflow.ingest.casting.fields import (
    FIRST_ROWS,
    JSON_TEXTS,
    SeenFields,
    has_records,
    structure,
)
from duckflow.ingest.names import fold, positions
from duckflow.ingest.raw import RawTable, grouped, select_all


def reconcile(
    queries: Queries,
    tables: Sequence[RawTable],
    headers: Mapping[str, tuple[str, ...]],
    schema: Sequence[Column],
    allow_missing: bool,
) -> list[str]:
    """Notes on the fields that are left out. A field that no record of a file has is an error."""
    columns = [column for column in schema if has_records(column)]
    problems = []
    left_out: dict[str, str] = {}  # The first file that has each.
    for group in grouped(tables) if columns else ():
        where = positions(headers[group[0].file.label])
        placed = {where[fold(c.name)]: c for c in columns if fold(c.name) in where}
        for label, seen in _seen(queries, group, placed, to_the_end=not allow_missing):
            left_out |= {name: label for name in seen.left_out() if name not in left_out}
            for name, advice in () if allow_missing else seen.missing():
                problems.append(Problem(f'has no field "{name}"{advice}', Place(label)))
    drift.refuse_missing(problems, "field", "Fix the schema")
    return [
        f"{label}: new field {', '.join(name for name in left_out if left_out[name] == label)} "
        "(not in the schema, so left out)"
        for label in dict.fromkeys(left_out.values())
    ]


def _seen(
    queries: Queries, group: Sequence[RawTable], columns: Mapping[int, Column], to_the_end: bool
) -> Iterator[tuple[str, SeenFields]]:
    for index, column in columns.items():
        source, found = group[0].columns[index], [SeenFields(column) for _ in group]
        for table, seen in zip(group, found, strict=True):
            if source.type == READ_JSON:
                _add_first_records(table, source.name, seen)
            elif source.type not in JSON_TEXTS:
                seen.add_type(source)
        limits = [f"limit {FIRST_ROWS}"] * (source.type != READ_JSON) + [""] * to_the_end
        for limit in limits if source.type in JSON_TEXTS else ():
            if unsure := [n for n, seen in enumerate(found) if not seen.is_complete]:
                rows = f"{select_all([group[n] for n in unsure])} {limit}"
                for file, text in queries.rows(
                    f"select distinct _file, {structure(f'c{index}')} from ({rows})"
                ):
                    found[unsure[file]].add_structure(text)
        yield from zip((table.file.label for table in group), found, strict=True)


def _add_first_records(table: RawTable, name: str, seen: SeenFields) -> None:
    from duckflow.ingest.formats.json_files import first_records

    for record in first_records(table.file):
        seen.add_value(next((v for key, v in record.items() if fold(key) == fold(name)), None))
        if seen.is_complete:
            return
