"""The query for the rows that a model gains when its inputs have only gained rows.

This is an allow-list. Whatever it does not know to be row-wise gives None, and a rebuild.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from duckflow.core.quoting import subquery
from duckflow.sql.facts import Mention
from duckflow.sql.references import (
    PURE_TABLE_FUNCTIONS,
    mention_of,
    read_sql,
    substitute,
)
from duckflow.sql.tree import Scope, Tree, cte_named, parse, walk, walk_scoped, with_ctes

Need = Literal["all", "new", "none"]  # Which of a table's rows one mention of it must give.
_SELECT_KEYS = {
    "type",
    "cte_map",
    "select_list",
    "from_table",
    "where_clause",
    "aggregate_handling",
}
_UNION_KEYS = {"type", "cte_map", "setop_type", "setop_all", "children"}
_EXPRESSIONS = {
    "COLUMN_REF", "CONSTANT", "STAR", "CASE", "CAST", "COMPARISON", "CONJUNCTION", "OPERATOR",
    "BETWEEN", "FUNCTION", "LAMBDA", "COLLATE", "POSITIONAL_REFERENCE", "TYPE", "SUBQUERY",
}  # fmt: skip
# The sides of a join in which it is row-wise: each of their rows is matched by itself.
_ROW_WISE_SIDES = {
    "INNER": ("left", "right"), "LEFT": ("left",), "RIGHT": ("right",), "SEMI": ("left",),
    "ANTI": ("left",),
}  # fmt: skip


class _Doubt(Exception):
    pass


def added_rows(
    sql: str, gains: Callable[[tuple[str, ...]], str | None], row_wise: frozenset[str]
) -> str | None:
    """`gains` gives the query for a table's new rows, or None if the table is as it was."""
    trees = parse(sql)
    hidden = (table for table in read_sql(sql).tables if table.start == table.end)
    if trees is None or any(gains(table.parts) for table in hidden):
        return None
    analysis = _Analysis(sql, gains, row_wise)
    try:
        analysis.require(trees[0], {}, "new")
    except (_Doubt, RecursionError):
        return None
    replacements = {
        mention: subquery(gains(mention.parts) or "")
        if need == "new"
        else f"(select * from {sql[mention.start : mention.end]} limit 0)"
        for mention, need in analysis.needs.items()
        if need != "all"
    }
    return substitute(sql, replacements)


@dataclass
class _Analysis:
    sql: str
    gains: Callable[[tuple[str, ...]], str | None]
    row_wise: frozenset[str]
    needs: dict[Mention, Need] = field(default_factory=dict)
    _tables_of_ctes: dict[int, set[Mention]] = field(default_factory=dict)

    def require(self, node: Tree, scope: Scope, need: Need) -> None:
        """Arrange for `node` to give only its new rows, or no rows."""
        scope, kind = with_ctes(node, scope), node["type"]
        if "sample" in node:
            raise _Doubt
        if kind == "SELECT_NODE" and node.keys() <= _SELECT_KEYS:
            if node["aggregate_handling"] != "STANDARD_HANDLING":
                raise _Doubt
            self._expressions([node["select_list"], node.get("where_clause")], scope)
            self.require(node["from_table"], scope, need)
        elif kind == "SET_OPERATION_NODE" and node.keys() <= _UNION_KEYS:
            if not (node["setop_type"].startswith("UNION") and node.get("setop_all", True)):
                raise _Doubt
            for branch in node["children"]:
                self.require(branch, scope, need if self._grows(branch, scope) else "none")
        elif kind == "SUBQUERY":
            self.require(node["subquery"]["node"], scope, need)
        elif kind == "JOIN":
            self._join(node, scope, need)
        elif kind == "BASE_TABLE" and (cte := cte_named(node, scope)):
            self.require(cte.query, cte.scope, need)
        elif kind == "BASE_TABLE":
            self._set(mention_of(self.sql, node), need)
        else:
            raise _Doubt

    def _join(self, node: Tree, scope: Scope, need: Need) -> None:
        if node["ref_type"] not in ("REGULAR", "CROSS", "NATURAL", "ASOF"):
            raise _Doubt
        allowed = _ROW_WISE_SIDES.get(node["join_type"], ())
        sides = [side for side in allowed if side == "left" or node["ref_type"] != "ASOF"]
        side = next((s for s in sides if need == "none" or self._grows(node[s], scope)), None)
        if side is None:
            raise _Doubt
        self.require(node[side], scope, need)
        self._whole(node["right" if side == "left" else "left"], scope)
        self._expressions(node.get("condition"), scope)

    def _expressions(self, expressions: object, scope: Scope) -> None:
        for node in walk(expressions):
            if node.get("class", "CONSTANT") not in _EXPRESSIONS:
                raise _Doubt
            if node.get("function_name", "+").lower() not in self.row_wise:
                raise _Doubt
        self._whole(expressions, scope)

    def _whole(self, node: object, scope: Scope) -> None:
        """It is read in full, so it must not have changed."""
        for mention in self._tables_in(node, scope):
            if self.gains(mention.parts):
                raise _Doubt
            self._set(mention, "all")

    def _set(self, mention: Mention, need: Need) -> None:
        if self.needs.setdefault(mention, need) != need:  # One CTE, wanted in two ways.
            raise _Doubt
        if need == "new" and not self.gains(mention.parts):
            raise _Doubt

    def _grows(self, node: Tree, scope: Scope) -> bool:
        return any(self.gains(mention.parts) for mention in self._tables_in(node, scope))

    def _tables_in(self, tree: object, scope: Scope) -> set[Mention]:
        found = set()
        for node, seen in walk_scoped(tree, scope, into_ctes=False):
            kind = node.get("type")
            if kind == "RECURSIVE_CTE_NODE":
                raise _Doubt
            if kind == "TABLE_FUNCTION":
                name = node["function"]["function_name"].lower()
                if name not in PURE_TABLE_FUNCTIONS and not name.startswith("read_"):
                    raise _Doubt
            if kind == "BASE_TABLE" and (cte := cte_named(node, seen)):
                if id(cte.query) not in self._tables_of_ctes:
                    self._tables_of_ctes[id(cte.query)] = self._tables_in(cte.query, cte.scope)
                found |= self._tables_of_ctes[id(cte.query)]
            elif kind == "BASE_TABLE":
                found.add(mention_of(self.sql, node))
        return found
