"""What each partition holds, and whether readers will get its key back."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

from duckflow.core.columns import INTEGER_DIGITS, Column
from duckflow.core.errors import DataError
from duckflow.core.graph import Ref
from duckflow.core.protocols import Queries, Session
from duckflow.core.quoting import identifier, identifiers, literal, subquery
from duckflow.reading.inputs import NULL_PARTITION

# By partition (its key values as a JSON list of texts): its rows and the sum of their hashes.
Sums = dict[str, tuple[int, int]]

LARGE_PARTITION_ROWS = 30_000
_MOST_SCANS = 500
_ROW_GROUP = 122_880
_SAME_AS_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")
_RETYPED = re.compile(
    r"(?i)\s*([-+]?(\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?|0x[\da-f]+|[-+]?(inf|infinity|nan))\s*"
    f"|{NULL_PARTITION}"
)
_SAME_AS_DATE_OR_BOOLEAN = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?|true|false")
_DATE_OR_BOOLEAN = re.compile(
    r"(?i)\s*(true|false|epoch|(\d{1,4}[-/]\d\d?[-/]\d{1,4}|\d{4}\.\d\d?\.\d\d?|\d\d?\.\d\d?\.\d{4})"
    r"([ T]\d\d?:\d.*)?)\s*"
)
# pyarrow and pandas pass over folders that start with _ or a dot, and find no rows at all.
_UNFIT_NAME = re.compile(r"^[_.]|[=/\\%?\0-\x1f]")


def partition_id(values: Iterable[str | None]) -> str:
    return json.dumps(list(values))


def of_folders(folders: Iterable[str]) -> str:
    values = (folder.partition("=")[2] for folder in folders)
    return partition_id(None if each == NULL_PARTITION else unquote(each) for each in values)


def check_names(keys: Iterable[Column]) -> None:
    for key in keys:
        if _UNFIT_NAME.search(key.name):
            raise DataError(
                f'other readers would not find partitions that are named for "{key.name}"',
                hint="Rename the column: no _ or dot at its start, and none of = / \\ % ?",
            )


def folder_of(partition: str, keys: Sequence[Column]) -> Path:
    values = (
        NULL_PARTITION if each is None else quote(each, safe="") for each in json.loads(partition)
    )
    return Path(*(f"{key.name}={value}" for key, value in zip(keys, values, strict=True)))


def lie_together(queries: Queries, table: Ref, keys: Sequence[Column], found: Sums) -> bool:
    """Whether the partitions are large, and each is in few of the table's row groups.

    Each can then be scanned by itself, which spares COPY from holding and sorting all the rows.
    """
    rows = sum(count for count, _ in found.values())
    if len(found) > _MOST_SCANS or rows < len(found) * LARGE_PARTITION_ROWS:
        return False
    names = identifiers(key.name for key in keys)
    [(pieces,)] = queries.rows(
        f"select count(*) from (select distinct {names}, rowid // {_ROW_GROUP} from {table.sql})"
    )
    return bool(pieces <= 3 * (len(found) + rows // _ROW_GROUP))


def named_plainly(top: Path, file: str) -> Path:
    """Move a file out of `unit%20price=1`: DuckDB escapes a key's name, but reads it as it is."""
    *folders, name = Path(file).relative_to(top).parts
    pairs = (folder.partition("=") for folder in folders)
    plain = Path(*(f"{unquote(key)}={value}" for key, _, value in pairs), name)
    if top / plain != Path(file):
        os.renames(file, top / plain)
    return plain


def _by_bytes(key: Column) -> str:
    """As COPY tells partitions apart, whatever the column's collation."""
    return identifier(key.name) + " collate c" * (key.type == "VARCHAR")


def sums(session: Session, select: str, columns: Sequence[Column], keys: Sequence[Column]) -> Sums:
    texts = "".join(f"({_by_bytes(key)})::varchar, " for key in keys)
    grouping = f"group by {', '.join(map(_by_bytes, keys))}" if keys else ""
    total = f"sum({session.row_hash(columns)})"
    found = session.rows(f"select {texts}count(*), {total} from {subquery(select)} {grouping}")
    return {partition_id(values): (rows, total) for *values, rows, total in found if rows}


def added(before: Sums, more: Sums) -> Sums:
    both = {name: before.get(name, (0, 0)) for name in more}
    return before | {name: (both[name][0] + n, both[name][1] + s) for name, (n, s) in more.items()}


def within(partitions: Iterable[str], keys: Sequence[Column]) -> str:
    """A condition for the rows of these partitions. Plain comparisons let DuckDB skip blocks."""
    wanted = [json.loads(name) for name in partitions]
    conditions = []
    for key, values in zip(keys, zip(*wanted, strict=True), strict=True):
        listed = ", ".join(f"{literal(value)}::{key.type}" for value in dict.fromkeys(values))
        or_null = f" or {identifier(key.name)} is null" if None in values else ""
        conditions.append(f"({_by_bytes(key)} in ({listed}){or_null})")
    if len(keys) > 1:
        texts = ", ".join(f"({_by_bytes(key)})::varchar" for key in keys)
        conditions.append(f"[{texts}] in (select unnest({literal(wanted)}::varchar[][]))")
    return " and ".join(conditions)


def check_keys(
    partitions: Iterable[str], keys: Sequence[Column], allow_ambiguous: bool
) -> list[str]:
    """Refuse keys that other readers would change; notes on those that some cannot read."""
    notes = {}
    for name in partitions:
        for key, value in zip(keys, json.loads(name), strict=True):
            if value is None:
                notes[key.name] = (
                    f"{key.name} has NULLs, and pandas cannot read a NULL partition key"
                )
            elif not allow_ambiguous and _is_retyped(key, value):
                raise DataError(
                    f'the partition key {key.name} has the value "{value}", '
                    "which other readers would take for a number, a date or the like, and change",
                    hint="Partition by an integer, a date or other text, "
                    "or set `ambiguous_keys: allow` on the export.",
                )
    return list(notes.values())


def _is_retyped(key: Column, value: str) -> bool:
    if key.type in INTEGER_DIGITS:
        return not -(2**63) <= int(value) < 2**63
    if key.type.startswith(("VARCHAR", "ENUM")) and _DATE_OR_BOOLEAN.fullmatch(value):
        return not _SAME_AS_DATE_OR_BOOLEAN.fullmatch(value)
    return bool(_RETYPED.fullmatch(value)) and not _SAME_AS_INTEGER.fullmatch(value)
