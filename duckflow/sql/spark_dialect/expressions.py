"""Translate an expression, from the leaves up. A construct with no rule here is refused."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from sqlglot import exp

from duckflow.core.columns import TIMESTAMPTZ
from duckflow.core.errors import ProjectError
from duckflow.core.quoting import literal
from duckflow.sql.spark_dialect import arithmetic, functions
from duckflow.sql.spark_dialect.values import (
    NULL,
    TEXT,
    TIMES,
    Value,
    cast,
    comparable,
    refusal,
    unified,
)

_SIGNS: dict[type, str] = {
    exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.IntDiv: "div",
}  # fmt: skip
_COMPARISONS: dict[type, str] = {
    exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=",
    exp.NullSafeEQ: "is not distinct from", exp.NullSafeNEQ: "is distinct from",
}  # fmt: skip
_CALLS: dict[type, str] = {
    exp.DPipe: "concat", exp.Concat: "concat", exp.RegexpLike: "rlike",
    exp.CurrentDate: "current_date", exp.CurrentTimestamp: "current_timestamp",
}  # fmt: skip
_TYPES = {
    "STRING": TEXT, "INT": "INTEGER", "TIMESTAMP": TIMESTAMPTZ, "TIMESTAMP_LTZ": TIMESTAMPTZ,
    "TIMESTAMP_NTZ": "TIMESTAMP", "DECIMAL": "DECIMAL(10,0)",
    **{n: n for n in ("TINYINT", "SMALLINT", "BIGINT", "FLOAT", "DOUBLE", "BOOLEAN", "DATE")},
}  # fmt: skip
_STEPS = ("year", "month", "week", "day", "hour", "minute", "second")


def unknown(node: exp.Expr) -> ProjectError:
    return refusal(f"`{node.sql('spark', comments=False)[:80].strip()}`")


def written(sql: object) -> exp.Expr:
    """SQL that sqlglot is to leave as it is."""
    return exp.Var(this=str(sql))


@dataclass
class Expressions:
    column: Callable[[exp.Column], Value]
    subquery: Callable[[exp.Expr], Value]  # With the type of its first column.
    ansi: bool

    def value(self, node: exp.Expr) -> Value:
        value, ansi, kind = self.value, self.ansi, type(node)
        if kind in (exp.Add, exp.Sub) and isinstance(node.expression, exp.Interval):
            return self._moved(value(node.this), _SIGNS[kind], node.expression)
        if kind in _SIGNS:
            return arithmetic.calculate(
                _SIGNS[kind], value(node.this), value(node.expression), ansi
            )
        if kind in _COMPARISONS:
            return self._compared(node.this, _COMPARISONS[kind], node.expression)
        if kind in _CALLS:
            return functions.call(_CALLS[kind], list(map(value, node.iter_expressions())), ansi)
        match node:
            case exp.Column():
                return self.column(node)
            case exp.Literal():
                return _literal(node)
            case exp.RawString():
                return Value(literal(node.name), TEXT, node.name)
            case exp.Null():
                return Value("NULL", NULL)
            case exp.Boolean():
                return Value(node.sql(), "BOOLEAN")
            case exp.Paren():
                return value(node.this)
            case exp.Subquery():
                return self.subquery(node.this)
            case exp.Neg(this=exp.Literal(name="2147483648")):
                return Value("(-2147483648)::integer", "INTEGER", -(2**31))
            case exp.Neg():
                number = arithmetic.number(value(node.this), ansi)
                constant = -number.constant if isinstance(number.constant, int) else None
                return Value(f"(-{number})", number.type, constant)
            case exp.Cast():
                is_try = isinstance(node, exp.TryCast)
                given, wanted = value(node.this), _type(node.to)
                if is_try and given.type == TEXT and wanted not in TIMES:
                    return Value(f"({_strictly(given, wanted)})", wanted)
                return cast(given, wanted, ansi and not is_try)
            case exp.Case():
                return self._case(node)
            case exp.Extract() if node.name.lower() != "second":  # That one has a fraction.
                return functions.call(node.name.lower(), [value(node.expression)], ansi)
            case exp.Substring():
                parts = filter(None, map(node.args.get, ("this", "start", "length")))
                return functions.call("substring", list(map(value, parts)), ansi)
            case exp.Trim() if not node.expression:
                side = {"LEADING": "l", "TRAILING": "r"}.get(node.args.get("position") or "", "")
                return functions.call(f"{side}trim", [value(node.this)], ansi)
            case exp.Bracket(expressions=[index]):
                return functions.element(value(node.this), value(index), ansi)
            case exp.Anonymous() if node.name.lower() not in functions.AGGREGATES:
                return functions.call(node.name.lower(), list(map(value, node.expressions)), ansi)
            case exp.Anonymous() | exp.Window() | exp.Filter():
                return self._aggregate(node)
        return Value(f"({self._condition(node)})", "BOOLEAN")

    def _condition(self, node: exp.Expr) -> str:
        value, ansi, negated = self.value, self.ansi, "not " * bool(node.args.get("negate"))
        match node:
            case exp.And() | exp.Or():
                return f"{value(node.this)} {node.key} {value(node.expression)}"
            case exp.Not():
                return f"not {value(node.this)}"
            case exp.Is(expression=exp.Null() | exp.Boolean()):
                return f"{value(node.this)} is {negated}{node.expression.sql()}"
            case exp.Between():
                low = self._compared(node.this, ">=", node.args["low"])
                return f"{low} and {self._compared(node.this, '<=', node.args['high'])}"
            case exp.Like() | exp.ILike():
                text, pattern = (cast(value(n), TEXT, ansi) for n in (node.this, node.expression))
                if isinstance(node, exp.ILike):
                    text, pattern = (functions.call("lower", [v], ansi) for v in (text, pattern))
                return f"{text} {negated}like {pattern} escape '\\'"
            case exp.Exists():
                return f"exists {self.subquery(node.this)}"
            case exp.In() if node.expressions:
                first, *others = unified([value(n) for n in (node.this, *node.expressions)], ansi)
                return f"{first} in ({', '.join(map(str, others))})"
            case exp.In() if node.args.get("query"):
                if isinstance(node.find_ancestor(exp.Where, exp.Having, exp.Select), exp.Select):
                    raise refusal("IN (SELECT ...) outside WHERE and HAVING")  # NULL is false.
                rows = value(node.args["query"])
                left, right = unified([value(node.this), Value("_value", rows.type)], ansi)
                return f"{left} in (select {right} from {rows} as _rows(_value))"
        raise unknown(node)

    def _compared(self, first: exp.Expr, sign: str, second: exp.Expr) -> Value:
        left, right = comparable(self.value(first), self.value(second), self.ansi)
        return Value(f"({left} {sign} {right})", "BOOLEAN")

    def _case(self, node: exp.Case) -> Value:
        branches = node.args["ifs"]
        conditions = [
            self._compared(node.this, "=", branch.this) if node.this else self.value(branch.this)
            for branch in branches
        ]
        results = [
            *(branch.args["true"] for branch in branches),
            node.args["default"] or exp.Null(),
        ]
        return functions.choice(conditions, list(map(self.value, results)), self.ansi)

    def _moved(self, time: Value, sign: str, interval: exp.Interval) -> Value:
        unit, count = interval.text("unit").lower().removesuffix("s"), interval.name
        if time.type not in TIMES or unit not in _STEPS or not re.fullmatch(r"-?\d+", count):
            raise refusal(f"{time.type} {sign} {interval.sql('spark')}")
        kind = TIMESTAMPTZ if time.type == "DATE" and unit in _STEPS[4:] else time.type
        return Value(f"({time} {sign} interval '{count} {unit}')::{kind}", kind)

    def _aggregate(self, node: exp.Expr) -> Value:
        after = ""
        if isinstance(node, exp.Window):
            node, after = node.this, f" {self._over(node)}"
        if isinstance(node, exp.Filter):
            node, after = node.this, f" filter (where {self.value(node.expression.this)}){after}"
        if not isinstance(node, exp.Anonymous):
            raise unknown(node)
        args = node.expressions
        distinct = bool(args) and isinstance(args[0], exp.Distinct)
        given = [*args[0].expressions, *args[1:]] if distinct else args
        values = [Value("*", NULL) if type(a) is exp.Star else self.value(a) for a in given]
        return functions.aggregate(node.name.lower(), values, distinct, after, self.ansi)

    def _over(self, window: exp.Window) -> str:
        if window.alias:
            raise refusal("a named window")
        keys = ", ".join(str(self.value(key)) for key in window.args.get("partition_by") or ())
        order, frame = window.args.get("order"), window.args.get("spec")
        sorts = (
            ", ".join(self.sort_key(expression) for expression in order.expressions)
            if order
            else ""
        )
        clauses = (keys and f"partition by {keys}", sorts and f"order by {sorts}")
        return f"over ({' '.join(clauses)} {frame.sql('duckdb') if frame else ''})"

    def sort_key(self, key: exp.Ordered) -> str:
        nulls = "first" if key.args.get("nulls_first") else "last"
        return f"{self.value(key.this)} {'desc' if key.args.get('desc') else 'asc'} nulls {nulls}"


def _strictly(text: Value, kind: str) -> str:
    """TRY_CAST reads text by ANSI's rules in either mode."""
    read = cast(text, kind, ansi=False)
    is_whole = kind.endswith(("INT", "INTEGER"))
    return f"case when not contains({text}, '.') then {read} end" if is_whole else read.sql


def _literal(node: exp.Literal) -> Value:
    text = node.name
    if node.is_string:
        return Value(literal(text), TEXT, text)
    if text.isdigit() and int(text) < 2**63:
        return Value(text, "INTEGER" if int(text) < 2**31 else "BIGINT", int(text))
    whole, _, fraction = text.partition(".")
    precision = max(len(whole.lstrip("0")) + len(fraction), 1)
    kind = "DOUBLE" if "e" in text.lower() else f"DECIMAL({precision},{len(fraction)})"
    return Value(f"'{text}'::{kind}", kind)


def _type(node: exp.DataType) -> str:
    name = node.sql("spark").replace(" ", "")
    if sized := re.fullmatch(r"DECIMAL\((\d+)(?:,(\d+))?\)", name):
        return f"DECIMAL({sized[1]},{sized[2] or 0})"
    if name.startswith("VARCHAR"):  # A cast does not cut text to the length.
        return TEXT
    if name not in _TYPES:
        raise refusal(f"a cast to {name}")
    return _TYPES[name]
