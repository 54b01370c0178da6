"""Rows in Spark SQL: a FROM clause, and what its columns are called there."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from duckflow.engines.spark.translation.expressions import comparable, expression
from duckflow.engines.spark.translation.terms import Term, Tree, typed


class Key(NamedTuple):
    term: Term
    direction: str  # As in `desc nulls last`.

    def __str__(self) -> str:
        return f"{comparable(self.term)} {self.direction}"


ANY_ORDER = Key(typed("1 + 0", "INTEGER"), "asc")  # Spark wants one, and takes 1 for a position.


@dataclass(frozen=True)
class Rows:
    source: str
    columns: Sequence[Term]  # Each is a name in the source, or a literal.
    order: Sequence[Key] = ()  # What DuckDB would keep them sorted by.
    is_join: bool = False

    def kept(self, positions: Sequence[int] | None) -> list[Term]:
        """The columns that a projection map of the plan lists. Without one, all of them."""
        return [self.columns[at] for at in positions or range(len(self.columns))]


@dataclass
class Writer:
    """Gives each column of one statement a name of its own, so that none needs its table's."""

    ctes: list[str] = field(default_factory=list)
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    def new_name(self, letter: str) -> str:
        return f"{letter}{next(self._numbers)}"

    def select(
        self, rows: Rows, terms: Sequence[Term], clauses: str = "", distinct: bool = False
    ) -> Rows:
        """The terms as the columns of a subquery. The rows keep their order."""
        wanted = [*terms, *(key.term for key in rows.order)]
        names = [self.new_name("c") for _ in wanted]
        items = ", ".join(f"{term} as {name}" for term, name in zip(wanted, names, strict=True))
        sql = f"select {'distinct ' * distinct}{items or 1} from {rows.source} {clauses}"
        named = [Term(name, term.type) for name, term in zip(names, wanted, strict=True)]
        order = [Key(t, k.direction) for t, k in zip(named[len(terms) :], rows.order, strict=True)]
        return Rows(f"({sql.rstrip()})\n{self.new_name('t')}", named[: len(terms)], order)

    def project(self, rows: Rows, terms: Sequence[Term]) -> Rows:
        if all(re.fullmatch(r"c\d+", term.sql) for term in terms):
            return replace(rows, columns=terms)
        return self.select(rows, terms)

    def shared(self, rows: Rows) -> Rows:
        """Rows that are read more than once. Each reader takes them through `select`."""
        named, name = self.select(rows, rows.columns), self.new_name("w")
        self.ctes.append(f"{name} as {named.source.rpartition(chr(10))[0]}")
        return replace(named, source=name)

    def union(self, sides: Sequence[Rows], word: str = "union all") -> Rows:
        """Of what `select` has given. The first side names the columns."""
        both = f" {word} ".join(side.source.rpartition("\n")[0] for side in sides)
        return replace(sides[0], source=f"({both})\n{self.new_name('t')}")

    def statement(self, select: str) -> str:
        return f"with {', '.join(self.ctes)}\n{select}" if self.ctes else select


def unordered(rows: Rows) -> Rows:
    return replace(rows, order=())


def keys_of(orders: Iterable[Tree], inputs: Sequence[Term]) -> list[Key]:
    keys = []
    for order in orders:
        direction = "desc" if order["type"] == "DESCENDING" else "asc"
        term = expression(order["expression"], inputs)
        keys.append(Key(term, f"{direction} {order['null_order'].lower()}"))
    return [key for key in keys if key.term.constant is None]  # Spark would take it for a position.


def order_by(keys: Sequence[Key]) -> str:
    return f"order by {', '.join(map(str, keys))}" if keys else ""


def over(partitions: Sequence[Term], keys: Sequence[Key], frame: str = "") -> str:
    by = f"partition by {', '.join(map(str, partitions))}" if partitions else ""
    return f"over ({' '.join(filter(None, [by, order_by(keys), frame]))})"
