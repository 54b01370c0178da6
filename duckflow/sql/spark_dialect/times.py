"""Java's patterns for dates and times, in DuckDB's terms."""

import re

from duckflow.core.columns import TIMESTAMPTZ
from duckflow.core.quoting import literal
from duckflow.sql.spark_dialect.values import Value, failure, or_failure, refusal

# DuckDB's code for each, and the text that Spark reads for it.
_LETTERS = {
    "yyyy": ("%Y", r"\d{4}"), "MM": ("%m", r"\d\d"), "M": ("%-m", r"\d\d?"),
    "dd": ("%d", r"\d\d"), "d": ("%-d", r"\d\d?"), "HH": ("%H", r"\d\d"), "H": ("%-H", r"\d\d?"),
    "mm": ("%M", r"\d\d"), "ss": ("%S", r"\d\d"), "MMM": ("%b", "[A-Za-z]{3}"),
    "MMMM": ("%B", "[A-Za-z]+"), "yy": ("%y", ""), "EEE": ("%a", ""), "E": ("%a", ""),
    "EEEE": ("%A", ""), "SSS": ("%g", ""), "hh": ("%I", ""), "a": ("%p", ""),
}  # fmt: skip


def _pieces(pattern: Value) -> list[tuple[str, str]]:
    if not isinstance(pattern.constant, str):
        raise refusal("a date pattern that is not a literal")
    pieces = []
    for found in re.finditer(r"([A-Za-z])\1*|'([^']+)'(?!')|.", pattern.constant):
        if found[0] in _LETTERS:
            pieces.append(_LETTERS[found[0]])
        elif found[1] or found[0] in "'[]{}#":
            raise refusal(f'"{found[0]}" in a date pattern')
        else:
            text = found[2] or found[0]
            pieces.append((text.replace("%", "%%"), re.escape(text)))
    return pieces


def printed(time: Value, pattern: Value) -> str:
    return f"strftime({time}, {literal(''.join(code for code, _ in _pieces(pattern)))})"


def parsed(text: Value, pattern: Value, ansi: bool) -> Value:
    codes, shapes = zip(*_pieces(pattern), strict=True)
    if not all(shapes) or "%Y" not in codes:
        raise refusal(f"reading times with the pattern {pattern}")
    shape = "".join(shapes)
    loose = "^\\s*" + re.sub(r"(\\d(\{4\}|\?)?)+", r"\\d+", shape)
    # Spark 2 read such text leniently, and later versions stop rather than make it NULL.
    doubt = failure(f"not a time with the pattern {pattern}", text)
    sql = (
        f"(case when regexp_full_match({text}, {literal(shape)}) "
        f"then try_strptime({text}, {literal(''.join(codes))})::timestamptz "
        f"when regexp_matches({text}, {literal(loose)}) then {doubt} end)"
    )
    return Value(or_failure(sql, text, f"not a time with the pattern {pattern}", ansi), TIMESTAMPTZ)
