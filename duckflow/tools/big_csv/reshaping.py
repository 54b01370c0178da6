"""--derive, --where, --select and --drop, which apply in that order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from duckflow.core.errors import EngineError, ProjectError
from duckflow.core.protocols import Queries
from duckflow.core.quoting import identifier, identifiers, subquery
from duckflow.ingest.names import fold
from duckflow.tools.big_csv.opening import positions_of

_MAY_REORDER = re.compile(r"(?i)\b(over|select|from)\b")  # A window or a subquery.
_ROW = "_duckflow_row"


@dataclass(frozen=True)
class Reshaping:
    select: Sequence[str] = ()
    drop: Sequence[str] = ()
    derive: Sequence[str] = ()  # Each is NAME=SQL.
    where: Sequence[str] = ()

    def __post_init__(self) -> None:
        for text in self.derive:
            if not all(part.strip() for part in text.partition("=")):
                raise ProjectError(
                    f'--derive cannot be "{text}": use NAME=SQL, as in "tax=price / 5"'
                )

    @property
    def has_sql(self) -> bool:
        return bool(self.derive or self.where)

    def kept(self, names: Sequence[str]) -> list[int]:
        chosen = positions_of(self.select, names, "--select") or range(len(names))
        dropped = positions_of(self.drop, names, "--drop")
        if not (kept := [index for index in chosen if index not in dropped]):
            raise ProjectError("--drop leaves no column")
        return kept

    def apply(self, queries: Queries, select: str, names: Sequence[str]) -> str:
        names, order = list(names), ""
        if any(map(_MAY_REORDER.search, [*self.derive, *self.where])):
            select = f"select *, row_number() over () as {_ROW} from ({select})"
            order = f" order by {_ROW}"
        for text in self.derive:
            name, _, sql = (part.strip() for part in text.partition("="))
            old = next((known for known in names if fold(known) == fold(name)), None)
            item = f"{subquery(sql)} as {identifier(old or name)}"
            select = f"select {f'* replace ({item})' if old else f'*, {item}'} from ({select})"
            names += [] if old else [name]
            _check(queries, select, f"--derive {name}", len(names) + bool(order))
        for condition in self.where:
            select = f"select * from ({select}) where {subquery(condition)}"
            _check(queries, select, "--where", len(names) + bool(order))
        kept = identifiers(names[index] for index in self.kept(names))
        return f"select {kept} from ({select}){order}"


def _check(queries: Queries, select: str, flag: str, width: int) -> None:
    try:
        columns = queries.columns(select)
    except EngineError as error:
        raise ProjectError(f"{flag}: {error}") from None
    if len(columns) != width:
        raise ProjectError(f"{flag}: is more than one expression")
