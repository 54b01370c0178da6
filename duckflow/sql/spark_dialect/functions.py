"""The functions whose result on Spark is known. Any other is refused."""

import re

from duckflow.core.columns import TIMESTAMPTZ
from duckflow.core.quoting import literal
from duckflow.sql.spark_dialect import arithmetic, texts, times
from duckflow.sql.spark_dialect.values import (
    FLOATS,
    INTEGERS,
    NULL,
    TEXT,
    Value,
    cast,
    comparable,
    digits,
    is_decimal,
    refusal,
    unified,
)

_TYPES = {"s": TEXT, "i": "INTEGER", "f": "DOUBLE", "d": "DATE", "t": TIMESTAMPTZ, "b": "BOOLEAN"}
_START = "(case when {1} > 0 then {1} - 1 when {1} < 0 then length({0}) + {1} else {1} end)"
_REST = f"substr({{0}}, greatest({_START}, 0) + 1"
_PAD = "pad({0}, greatest({1}, {1} - {1}), "
# By name and the types that the arguments are cast to: the result's type, and its SQL.
_PLAIN = {
    "length s": ("i", "length({0})"),
    "trim s": ("s", "trim({0}, ' ')"),
    "ltrim s": ("s", "ltrim({0}, ' ')"),
    "rtrim s": ("s", "rtrim({0}, ' ')"),
    "substring si": ("s", _REST + " + {1} - {1})"),
    "substring sii": (
        "s",
        _REST + f", greatest({{2}} + least({_START}, 0), 0) + 0 * {{1}} * {{2}})",
    ),
    "left si": ("s", "left({0}, greatest({1}, {1} - {1}))"),
    "right si": ("s", "right({0}, greatest({1}, {1} - {1}))"),
    "lpad sis": ("s", "l" + _PAD + "{2})"),
    "rpad sis": ("s", "r" + _PAD + "{2})"),
    "replace ss": ("s", "replace({0}, {1}, '')"),
    "replace sss": ("s", "replace({0}, {1}, {2})"),
    "instr ss": ("i", "instr({0}, {1})"),
    "contains ss": ("b", "contains({0}, {1})"),
    "startswith ss": ("b", "starts_with({0}, {1})"),
    "endswith ss": ("b", "ends_with({0}, {1})"),
    "md5 s": ("s", "md5({0})"),
    "sqrt f": ("f", "case when {0} < 0 then 'nan'::double else sqrt({0}) end"),
    "power ff": ("f", "pow({0}, {1})"),
    "exp f": ("f", "exp({0})"),
    "ln f": ("f", "case when {0} > 0 then ln({0}) end"),
    "log10 f": ("f", "case when {0} > 0 then log10({0}) end"),
    **{f"{part} d": ("i", part + "({0})") for part in ("year", "quarter", "month", "day")},
    **{f"{part} t": ("i", part + "({0})") for part in ("hour", "minute", "second")},
    "dayofweek d": ("i", "dayofweek({0}) + 1"),
    "dayofyear d": ("i", "dayofyear({0})"),
    "weekofyear d": ("i", "weekofyear({0})"),
    "last_day d": ("d", "last_day({0})"),
    "datediff dd": ("i", "{0} - {1}"),
    "date_add di": ("d", "{0} + {1}"),
    "date_sub di": ("d", "{0} - {1}"),
    "add_months di": ("d", "{0} + to_months({1})"),
    "to_date d": ("d", "{0}"),
    "to_timestamp t": ("t", "{0}"),
    "current_date ": ("d", "current_date"),
    "current_timestamp ": ("t", "now()"),
}
_BY_COUNT = {(key.split(" ")[0], len(key.split(" ")[1])): key for key in _PLAIN}
_SYNONYMS = {
    "lcase": "lower", "ucase": "upper", "substr": "substring", "char_length": "length",
    "pow": "power", "dayofmonth": "day", "date": "to_date", "now": "current_timestamp",
    "nvl": "coalesce", "ifnull": "coalesce", "ceiling": "ceil", "mean": "avg",
    "stddev": "stddev_samp", "variance": "var_samp",
}  # fmt: skip
_STATISTICS = ("stddev_samp", "stddev_pop", "var_samp", "var_pop")
_RANKS = {"row_number": "INTEGER", "rank": "INTEGER", "dense_rank": "INTEGER", "ntile": "INTEGER"}
_RANKS |= {"percent_rank": "DOUBLE", "cume_dist": "DOUBLE"}
_PICKS = ("min", "max", "lag", "lead", "first_value", "last_value")
AGGREGATES = {"count", "count_if", "sum", "avg", "mean", "stddev", "variance", *_STATISTICS}
AGGREGATES |= {*_RANKS, *_PICKS}
_USUAL_PATTERN = Value("'yyyy-MM-dd HH:mm:ss'", TEXT, "yyyy-MM-dd HH:mm:ss")
_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
_UNIT_NAMES = {"yyyy": "year", "yy": "year", "mm": "month", "mon": "month", "dd": "day"}


def call(name: str, args: list[Value], ansi: bool) -> Value:
    name = _SYNONYMS.get(name, name)

    def text(value: Value) -> Value:
        return cast(value, TEXT, ansi)

    if key := _BY_COUNT.get((name, len(args))):
        result, sql = _PLAIN[key]
        wanted = [_TYPES[letter] for letter in key.split(" ")[1]]
        typed = [cast(arg, kind, ansi) for arg, kind in zip(args, wanted, strict=True)]
        return Value(f"cast({sql.format(*typed)} as {_TYPES[result]})", _TYPES[result])
    match name, args:
        case ("coalesce" | "greatest" | "least", [_, *_]):
            args = unified(args, ansi)
            return Value(f"{name}({', '.join(map(str, args))})", args[0].type)
        case ("nullif", [left, right]):
            same = " = ".join(map(str, comparable(left, right, ansi)))
            return Value(f"(case when {same} then NULL else {left} end)", left.type)
        case ("if", [condition, yes, no]):
            return choice([condition], [yes, no], ansi)
        case ("nvl2", [value, yes, no]):
            return choice([call("isnotnull", [value], ansi)], [yes, no], ansi)
        case ("sha2", [value, Value(constant=256)]) if value.type == TEXT:
            return Value(f"sha256({value})", TEXT)
        case ("from_unixtime", [value, *patterns]) if len(patterns) < 2:
            time = Value(f"to_timestamp({cast(value, 'BIGINT', ansi)})", TIMESTAMPTZ)
            return call("date_format", [time, *(patterns or [_USUAL_PATTERN])], ansi)
        case ("isnull" | "isnotnull", [value]):
            return Value(f"({value} is {'not ' * (name != 'isnull')}null)", "BOOLEAN")
        case ("lower", [value]):
            return Value(texts.lower(text(value)), TEXT)
        case ("upper", [value]):
            return Value(texts.upper(text(value)), TEXT)
        case ("concat", [_, *_]):
            return Value(f"({' || '.join(str(text(arg)) for arg in args)})", TEXT)
        case ("concat_ws", [_, _, *_]):
            return Value(f"concat_ws({', '.join(str(text(arg)) for arg in args)})", TEXT)
        case ("abs", [value]):
            value = arithmetic.number(value, ansi)
            return Value(f"abs({value})", value.type)
        case ("floor" | "ceil", [value]):
            return arithmetic.whole_part(name, value, ansi)
        case ("round", [value]):
            return arithmetic.rounded(value, 0, ansi)
        case ("round", [value, Value(constant=int(places))]):
            return arithmetic.rounded(value, places, ansi)
        case ("date_format", [value, pattern]):
            return Value(times.printed(cast(value, TIMESTAMPTZ, ansi), pattern), TEXT)
        case ("to_date" | "to_timestamp", [value, pattern]):
            time = times.parsed(value, pattern, ansi) if value.type == TEXT else value
            return call(name, [time], ansi)
        case ("unix_timestamp", [value, *patterns]) if len(patterns) < 2:
            time = call("to_timestamp", [value, *(patterns or [_USUAL_PATTERN])], ansi)
            return Value(f"floor(epoch({time}))::bigint", "BIGINT")
        case ("date_trunc", [Value(constant=str(unit)), value]) if _unit(unit) in _UNITS:
            time = cast(value, TIMESTAMPTZ, ansi)
            return Value(f"date_trunc('{_unit(unit)}', {time})", TIMESTAMPTZ)
        case ("trunc", [value, Value(constant=str(unit))]) if _unit(unit) in _UNITS[:4]:
            return Value(f"date_trunc('{_unit(unit)}', {cast(value, 'DATE', ansi)})::date", "DATE")
        case ("rlike", [value, pattern]):
            return Value(f"regexp_matches({texts.matched(text(value), pattern)})", "BOOLEAN")
        case ("regexp_extract", [value, pattern, Value(constant=int(group))]):
            sql = f"regexp_extract({texts.matched(text(value), pattern)}, {group})"
            return Value(sql, TEXT)
        case ("regexp_replace", [value, pattern, Value(constant=str(new))]) if "\\" not in new:
            new = literal(re.sub(r"\$(\d)", r"\\\1", new))
            found = texts.matched(text(value), pattern, consuming=True)
            return Value(f"regexp_replace({found}, {new}, 'g')", TEXT)
        case ("split", [value, pattern]):
            sql = f"regexp_split_to_array({texts.matched(text(value), pattern, consuming=True)})"
            return Value(sql, "VARCHAR[]")
        case ("array", [_, *_]):
            args = unified(args, ansi)
            return Value(f"[{', '.join(map(str, args))}]", f"{args[0].type}[]")
        case ("size", [value]) if value.type.endswith("[]"):
            return Value(f"coalesce(len({value}), {'NULL' if ansi else -1})::integer", "INTEGER")
    raise refusal(f"{name}({', '.join(arg.type for arg in args)})")


def choice(conditions: list[Value], results: list[Value], ansi: bool) -> Value:
    """The last of the results is for when no condition holds."""
    *results, otherwise = unified(results, ansi)
    branches = " ".join(f"when {c} then {r}" for c, r in zip(conditions, results, strict=True))
    return Value(f"(case {branches} else {otherwise} end)", otherwise.type)


def element(array: Value, index: Value, ansi: bool) -> Value:
    if not array.type.endswith("[]") or index.type not in INTEGERS:
        raise refusal(f"{array.type}[{index.type}]")
    outside = "error('an index is outside its array')" if ansi else "NULL"
    is_outside = f"{array} is not null and ({index} < 0 or {index} >= len({array}))"
    sql = f"(case when {is_outside} then {outside} else list_extract({array}, {index} + 1) end)"
    return Value(sql, array.type[:-2])


def aggregate(name: str, args: list[Value], distinct: bool, after: str, ansi: bool) -> Value:
    """`after` is its FILTER and OVER clauses."""
    name = _SYNONYMS.get(name, name)

    def applied(function: str, kind: str, *values: Value) -> Value:
        listed = "distinct " * distinct + ", ".join(map(str, values))
        return Value(f"cast({function}({listed}){after} as {kind})", kind)

    if name in _RANKS:
        return applied(name, _RANKS[name], *args)
    if name in _PICKS and args and len(args) <= (3 if name in ("lag", "lead") else 1):
        default = [cast(argument, args[0].type, ansi) for argument in args[2:]]
        return applied(name, args[0].type, *args[:2], *default)
    if len(args) != 1 or name not in AGGREGATES:
        raise refusal(f"{name}({', '.join(arg.type for arg in args)}){' OVER' * bool(after)}")
    if name in ("count", "count_if"):
        counted = Value(f"nullif({args[0]}, false)", NULL) if name == "count_if" else args[0]
        return applied("count", "BIGINT", counted)
    value = arithmetic.number(args[0], ansi)
    if name in _STATISTICS or value.type in FLOATS:
        return applied(name, "DOUBLE", cast(value, "DOUBLE", ansi))
    if not is_decimal(value.type):
        return applied(name, "BIGINT" if name == "sum" else "DOUBLE", value)
    precision, scale = digits(value.type)
    total = applied("sum", f"DECIMAL({min(precision + 10, 38)},{scale})", value)
    mean = f"DECIMAL({min(precision + 4, 38)},{min(scale + 4, 38)})"
    count = applied("count", "BIGINT", value)
    return total if name == "sum" else arithmetic.quotient(total, count, mean)


def _unit(name: str) -> str:
    return _UNIT_NAMES.get(name.lower(), name.lower())
