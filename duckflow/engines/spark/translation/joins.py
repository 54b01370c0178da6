"""Joins. The plan has subqueries as joins too: MARK for IN and EXISTS, SINGLE for a value."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from duckflow.engines.spark.translation.expressions import compared, expression
from duckflow.engines.spark.translation.selects import Rows, Writer, over, unordered
from duckflow.engines.spark.translation.terms import Term, Tree, failure, refusal, typed

_WORDS = {
    "INNER": "join", "LEFT": "left join", "SINGLE": "left join", "RIGHT": "right join",
    "OUTER": "full join", "FULL": "full join", "SEMI": "left semi join", "ANTI": "left anti join",
}  # fmt: skip


class Mark(NamedTuple):
    """The conditions under which a subquery's test is true, and under which it is false."""

    true: str
    false: str

    @property
    def term(self) -> Term:
        return typed(
            f"(case when {self.true} then true when {self.false} then false end)", "BOOLEAN"
        )


def joined(writer: Writer, node: Tree, left: Rows, right: Rows) -> Rows:
    kind, left, right = node.get("join_type", "INNER"), unordered(left), unordered(right)
    if kind == "MARK":
        return writer.select(
            left, [*kept(node, "left", left), mark(writer, node, left, right).term]
        )
    if kind not in _WORDS or node["type"] == "LOGICAL_ASOF_JOIN":
        raise refusal("ASOF JOIN" if kind in _WORDS else f"a {kind} join")
    if kind == "SINGLE":
        return _single(writer, node, left, right)
    if right.is_join:
        right = writer.select(right, right.columns)
    on = " and ".join(_conditions(node, left, right)) or "true"
    columns = kept(node, "left", left) + kept(node, "right", right) * (kind not in ("SEMI", "ANTI"))
    return Rows(f"{left.source} {_WORDS[kind]} {right.source} on {on}", columns, is_join=True)


def kept(node: Tree, side: str, rows: Rows) -> list[Term]:
    return rows.kept(node.get(f"{side}_projection_map"))


def _conditions(node: Tree, left: Rows, right: Rows) -> list[str]:
    both = [*left.columns, *right.columns]
    if "condition" in node:
        return [expression(node["condition"], both).sql]
    return [
        compared(condition["comparison"], *_sides(condition, left, right))
        if "right" in condition
        else expression(condition["left"], both).sql
        for condition in node.get("conditions", ())
    ]


def _sides(condition: Tree, left: Rows, right: Rows) -> tuple[Term, Term]:
    return expression(condition["left"], left.columns), expression(
        condition["right"], right.columns
    )


def _single(writer: Writer, node: Tree, left: Rows, right: Rows) -> Rows:
    """A second row for one key is an error, where that key is asked for."""
    keys = [_sides(condition, left, right)[1] for condition in node.get("conditions", ())]
    right = writer.select(right, [*right.columns, typed(f"count(*) {over(keys, ())}", "BIGINT")])
    *columns, count = right.columns
    rows = joined(writer, {**node, "join_type": "LEFT"}, left, replace(right, columns=columns))
    too_many = failure("More than one row returned by a subquery used as an expression")
    return writer.select(rows, rows.columns, f"where if({count} > 1, {too_many}, true)")


def mark(writer: Writer, node: Tree, left: Rows, right: Rows) -> Mark:
    """Where nothing matches, a NULL on either side of a comparison makes the test NULL."""
    right = writer.shared(right)
    conditions = list(zip(node["conditions"], _conditions(node, left, right), strict=True))
    strict = [pair for pair in conditions if "DISTINCT" not in pair[0]["comparison"]]
    around = [sql for condition, sql in conditions if "DISTINCT" in condition["comparison"]]

    def exists(more: Sequence[str]) -> str:
        return (
            f"exists(select 1 from {right.source} where {' and '.join([*around, *more]) or 'true'})"
        )

    true = exists([sql for _, sql in strict])
    if not strict:
        return Mark(true, f"not {true}")
    if len(strict) > 1 or "right" not in strict[0][0]:
        return Mark(true, f"not {exists([f'coalesce({sql}, true)' for _, sql in strict])}")
    value, theirs = _sides(strict[0][0], left, right)
    unknown = f"{exists([f'{theirs} is null'])} and not ({value} is null and {exists([])})"
    return Mark(true, f"not {true} and not {unknown}")
