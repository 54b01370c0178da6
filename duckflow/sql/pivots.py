"""Facts from sqlglot, for what DuckDB parses but cannot serialise, such as a dynamic PIVOT."""

import re
from collections.abc import Callable
from itertools import pairwise

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from duckflow.core.errors import EngineError
from duckflow.core.fingerprint import digest
from duckflow.core.quoting import COMMENT, name_parts
from duckflow.sql.facts import Facts, Mention
from duckflow.sql.tree import list_functions

_QUERY = re.compile(
    rf"(?:\s|\(|{COMMENT})*(select|from|with|(un)?pivot\w*|values|summarize)\b", re.I | re.S
)
_PART = r"""(?:"(?:[^"]|"")+"|\w+)"""
_TOKENS = re.compile(rf"{COMMENT}|'(?:[^']|'')*'|{_PART}(?:\.{_PART})*|\S", re.S)
_CLOCK = re.compile(r"(?i)current_(date|time|timestamp)|localtime(stamp)?|(table)?sample")
_READS_ELSEWHERE = re.compile(r"(?i)read_\w+|\w+_scan|glob|query(_table)?|duckdb_\w+")


def read_unserialisable(sql: str, read_inner: Callable[[str], Facts]) -> Facts:
    tokens = [token for token in _TOKENS.finditer(sql) if not re.match(COMMENT, token[0], re.S)]
    words = [token[0].lower() for token in tokens]
    if not _QUERY.match(sql) or ";" in words[:-1]:
        raise EngineError("expected one SELECT, found another statement", sql, 0)
    facts = Facts(viewable=not any(word.startswith("pivot") for word in words))
    if "order" in words:
        facts.order = digest(words)
    facts.reads_order = not {"limit", "over", "first", "last", "list", "string_agg"}.isdisjoint(
        words
    )
    stable = list_functions().stable
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if _CLOCK.fullmatch(word) or (following == "(" and _READS_ELSEWHERE.fullmatch(word)):
            facts.volatile = f"it uses {word}"
    for name, bracket, token, closing in zip(words, words[1:], tokens[2:], words[3:], strict=False):
        if (name, bracket, token[0][0], closing) == ("query", "(", "'", ")"):
            text = token[0][1:-1].replace("''", "'")
            facts.add_query(text, read_inner(text), token.span())
    try:
        tree = sqlglot.parse_one(sql, dialect="duckdb")
    except (SqlglotError, RecursionError):
        _by_keywords(tokens, facts)
        return facts
    if not isinstance(tree, exp.Query | exp.Pivot | exp.Summarize | exp.Values):
        raise EngineError("expected one SELECT, found another statement", sql, 0)
    for call in tree.find_all(exp.Func):
        start, end = call.meta.get("start"), call.meta.get("end")
        name = sql[start : end + 1].lower() if start is not None and end is not None else ""
        if isinstance(
            call, exp.Anonymous | exp.Rand | exp.Uuid | exp.CurrentDate | exp.CurrentTimestamp
        ):
            facts.functions.add(name or "random")
    facts.functions -= stable
    for table in tree.find_all(exp.Table):
        if isinstance(table.this, exp.Identifier) and not _is_cte(table):
            first, last = table.parts[0].meta, table.parts[-1].meta
            parts = tuple(part.name for part in table.parts)
            facts.add_name(sql, Mention(parts, first["start"], last["end"] + 1, bool(table.alias)))
    return facts


def _is_cte(table: exp.Table) -> bool:
    inside, scope = None, table.parent
    while scope is not None and not table.db:
        with_ = next((arg for arg in scope.args.values() if isinstance(arg, exp.With)), None)
        for cte in with_.expressions if with_ else ():
            if cte is inside and with_ and not with_.recursive:
                break
            if cte.alias.lower() == table.name.lower():
                return True
        if isinstance(scope, exp.CTE):
            inside = scope
        scope = scope.parent
    return False


def _by_keywords(tokens: list[re.Match[str]], facts: Facts) -> None:
    """The last resort: names after FROM and its kin give the order, and nothing is skipped."""
    words = [token[0].lower() for token in tokens]
    ctes = {word for word, following in pairwise(words) if following == "as"}
    facts.volatile = "only DuckDB can read its SQL"
    facts.certain = False
    for before, token in zip(words, tokens[1:], strict=False):
        is_name = re.match(_PART, token[0]) and token[0].lower() not in ctes
        if before in ("from", "join", "pivot", "unpivot", "pivot_wider") and is_name:
            parts = tuple(name_parts(token[0]))
            facts.tables.append(Mention(parts, token.start(), token.start()))
