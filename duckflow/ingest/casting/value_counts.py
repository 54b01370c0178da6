"""Count like values together: inference needs to see only one of each kind."""

from collections.abc import Mapping

from duckflow.core.columns import TIMESTAMPTZ, Column
from duckflow.core.quoting import literal, subquery
from duckflow.ingest.casting.canonical import spellings
from duckflow.ingest.casting.sql import matches, replaced

_EXAMPLES = {"TIMESTAMP": "2001-01-01 01:01:01", TIMESTAMPTZ: "2001-01-01 01:01:01Z"}


def stacked(select: str, file: str, texts: Mapping[int, str]) -> str:
    """One row per value, as (file, col, text): the patterns then run once, however wide it is."""
    return (
        f"select {file} as file, unnest({literal(list(texts))}) as col, "
        f"unnest([{', '.join(texts.values())}]) as text from {subquery(select)}"
    )


def value_counts(values: str, condition: str = "text is not null", alike: str = "") -> str:
    """A `stacked` query with one of each group of like values, as (file, col, text, n)."""
    return (
        "select file, col, min(text) as text, count(*) as n "
        f"from ({values}) where {condition} group by file, col, {alike or typical('text')}"
    )


def typical(text: str) -> str:
    """A value of the same kind and size, for the kinds that have very many values."""
    size = f"replace({text}, '-', '')"
    mark = f"(instr({size}, '.') + instr({size}, ','))"
    fraction = (
        f"left({size}, 1) || repeat('1', {mark} - 2) || {size}[{mark}] "
        f"|| repeat('1', strlen({size}) - {mark})"
    )
    # Three places could be a thousand.
    decimal = r"-?(?:[1-9]\d*[.,](?:\d\d?|\d{4,})|0[.,][1-9]\d*)"
    grouped = r"-?[1-9]\d{0,2}(?:[.,]\d{3})+[.,]\d\d?"
    patterns = {kind: spellings(Column("", kind), ".", None)[0].pattern for kind in _EXAMPLES}
    moments = " ".join(
        f"when strlen({text}) > 10 and {matches(text, patterns[kind])} then '{example}'"
        for kind, example in _EXAMPLES.items()
    )
    on_the_hour = replaced(replaced(text, ":[0-5][0-9]", ":01"), r":01[.]\d{1,6}", ":01.111111")
    return (
        f"case when {matches(text, '-?[1-9][0-9]*')} then repeat('1', strlen({size})) "
        f"when {matches(text, decimal)} then {fraction} {moments} "
        f"when contains({text}, ':') then {on_the_hour} "
        f"when {matches(text, grouped)} then {replaced(text, '[0-9]', '1')} else {text} end"
    )
