"""The types that the values of a kept table came in, before their column was widened.

An integer 5 that is stored as a DOUBLE must read `5`, not `5.0`, if the column later becomes text.
"""

from collections.abc import Iterable, Mapping, Sequence

from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.nested import leaves, map_leaves
from duckflow.core.quoting import identifier, subquery
from duckflow.ingest.casting.widening import widen


class EarlierTypes:
    def __init__(self, by_path: Mapping[str, Sequence[str]]) -> None:
        self._types = {path: list(types) for path, types in by_path.items()}

    @property
    def by_path(self) -> Mapping[str, Sequence[str]]:
        return self._types

    def note(self, given: Iterable[Column], stored: Iterable[Column]) -> None:
        """Values of the `given` columns are now in the `stored` ones."""
        targets = _by_path(stored)
        for path, source in _by_path(given).items():
            is_widened = path in targets and _is_narrower(source, targets[path])
            if is_widened and source.type not in self._types.setdefault(path, []):
                self._types[path].append(source.type)

    def as_they_came(self, select: str, own: Sequence[Column], wanted: Sequence[Column]) -> str:
        """The stored rows, with their text in place of the values that are to become text."""
        texts = {path for path, leaf in _by_path(wanted).items() if leaf.type == "VARCHAR"}

        def spelt(value: str, leaf: Column) -> str:
            names = self._types.pop(leaf.name.lower(), ()) if leaf.name.lower() in texts else ()
            earlier = [Column("", name) for name in names]
            cases = [
                f"when try_cast({value} as {column.type})::{leaf.type} = {value} "
                f"then {value}::{column.type}::varchar"
                for column in sorted(earlier, key=_fineness)
                if _is_narrower(column, leaf)
            ]
            return f"case {' '.join(cases)} else {value}::varchar end" if cases else value

        names = {identifier(column.name): column for column in own}
        values = {name: map_leaves(name, column, spelt) for name, column in names.items()}
        changed = ", ".join(f"{value} as {name}" for name, value in values.items() if value != name)
        return f"select * replace ({changed}) from {subquery(select)}" if changed else select


def _by_path(columns: Iterable[Column]) -> dict[str, Column]:
    return {leaf.name.lower(): leaf for column in columns for leaf in leaves(column)}


def _is_narrower(one: Column, other: Column) -> bool:
    """Whether the other type holds its values, and prints them with more digits."""
    if one.digits and other.is_number:
        return not other.digits or one.digits[1] < other.digits[1]
    if other.type == TIMESTAMPTZ:
        return one.type in ("DATE", "TIMESTAMP")
    wider = widen(one, other)
    return one.type not in (other.type, '"NULL"') and wider is not None and wider.type == other.type


def _fineness(column: Column) -> float:
    return column.digits[1] if column.digits else 0 if column.type == "DATE" else float("inf")
