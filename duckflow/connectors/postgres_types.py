"""Postgres's types and DuckDB's.

The driver sends binary COPY and checks nothing, so a value goes straight into a column only where
its bytes are known to be that type's own. All others pass through a staging table, as text.
"""

from dataclasses import replace

from duckflow.connectors import fields
from duckflow.connectors.fields import ANY_NUMBER, HAS_NUL, NOT_FINITE, Field
from duckflow.connectors.libpq import NATIVE_TYPES, OWN_TYPES, without_sizes
from duckflow.core.columns import Column

# The driver cannot carry the infinities, so they travel as days that nobody means.
_FIRST, _LAST = "4713-01-01", "294000-01-01"
_FETCH_MOMENT = (
    f"case {{}} when 'infinity' then '{_LAST}' when '-infinity' then '{_FIRST} BC' else {{}} end"
)
# The driver would wrap a later timestamp round to one before Christ. A failed cast shows its text.
_FETCH_TIMESTAMP = (
    f"case when {{}} >= '{_LAST}' and isfinite({{}}) then {{}} + "
    f"('too late to be read: ' || {{}})::interval else {_FETCH_MOMENT} end"
)
# The values that these types would round or cut, without a word.
_UNFIT_TEXT = {
    "money": r"regexp_matches({}, '\.\d\d+[1-9]')",
    "name": "strlen({}) > 63",
    '"char"': "strlen({}) > 1",
}
_DECODE_MOMENT = (
    f"case when {{}} = '{_LAST}' then 'infinity' when {{}} = '{_FIRST} (BC)' then '-infinity' "
    "else {} end"
)
_FETCH_INTERVAL = (
    "(extract(year from {}) * 12 + extract(month from {}))::bigint || ' months ' || "
    "extract(day from {})::bigint || ' days ' || (extract(hour from {})::bigint * 3600000000 + "
    "extract(minute from {})::bigint * 60000000 + extract(microseconds from {})::bigint) || ' us'"
)


def native_type(column: Column) -> str:
    column = fields.plain(column)
    if column.type == "LIST" and not fields.is_nested(column.fields[0]):
        return native_type(column.fields[0]) + "[]"
    if fields.is_nested(column):
        return "json"
    if column.type.startswith("DECIMAL"):
        return column.type.replace("DECIMAL", "numeric")
    if column.type not in NATIVE_TYPES:
        raise fields.no_such_type(column, "Postgres")
    return NATIVE_TYPES[column.type]


def field_of(name: str, native: str) -> Field:
    """`native` is as format_type() spells it."""
    if native.endswith("[]"):
        return _array(name, native)
    bare, (size, scale) = without_sizes(native), fields.sizes(native)
    # Without a length, which an explicit cast would cut the value to. Assignment checks it.
    unstage = f"{{}}::{'bpchar' if bare == 'character' else 'varbit' if bare == 'bit' else bare}"
    as_text = Field(
        Column(name, "VARCHAR"), native, HAS_NUL, "{}::varchar", fetch="{}::text",
        staged_as="text", unstage=unstage,
    )  # fmt: skip
    if bare == "numeric":
        column = fields.decimal_column(name, size, scale)
        if column.type != ANY_NUMBER:
            return Field(column, native, fetch="{}::text")
        rounds = f"{{}} <> round({{}}, {scale or 0})" if size else ""
        return replace(as_text, column=column, unfit=rounds)
    if bare not in OWN_TYPES:
        return replace(as_text, unfit=fields.either(HAS_NUL, _UNFIT_TEXT.get(bare, "")))
    column = Column(name, OWN_TYPES[bare])
    too_fine = fields.finer_than(6 if size is None else size, column.type)
    if column.has_date:
        unfit = fields.either(NOT_FINITE, too_fine)
        fetch = _FETCH_MOMENT if bare == "date" else _FETCH_TIMESTAMP
        return Field(column, native, unfit, decode=_DECODE_MOMENT, fetch=fetch)
    if bare == "uuid":
        return Field(
            column, native, encode="unhex(replace({}::varchar, '-', ''))", fetch="{}::text"
        )
    if bare == "jsonb":  # Its binary form is a version number, then the text.
        return Field(column, native, encode="chr(1) || {}::varchar", fetch="{}::text")
    if bare == "interval":
        return replace(as_text, column=column, unfit="", fetch=_FETCH_INTERVAL)
    if column.type == "VARCHAR":
        too_long = f"length({{}}) > {size}" if size else ""
        return Field(column, native, fields.either(HAS_NUL, too_long), fetch="{}::text")
    return Field(column, native, too_fine, fetch="{}::text" if bare == "json" else "{}")


def _array(name: str, native: str) -> Field:
    item = field_of(name, native[:-2])
    kind = item.column.type
    unfit = fields.fill(item.unfit, "_each")
    has_moments = item.column.has_date or kind in ("TIME", "INTERVAL")
    is_binary = item.fetch == "{}" and not has_moments
    # The driver would flatten them. No function raises an error, but a failed cast shows its text.
    refusal = "('an array has ' || array_ndims({}) || ' dimensions: select to_json() of it')::int"
    flat = f"case when array_ndims({{}}) > 1 then {{}}[{refusal}:1] else {{}} end"
    text = "'\\x' || hex(_each)" if kind == "BLOB" else "_each::varchar"
    return Field(
        Column(name, "LIST", fields=(Column(name, "VARCHAR" if kind == ANY_NUMBER else kind),)),
        native,
        f"list_contains(list_transform({{}}, lambda _each: {unfit}), true)" if unfit else "",
        f"list_transform({{}}, lambda _each: {text})",
        fetch=flat if is_binary else f"({flat})::text[]",
        staged_as="text[]",
        unstage="{}::" + without_sizes(native).replace("character[", "bpchar["),
    )
