"""Small pieces of SQL that the rules are written with."""

from duckflow.core.quoting import literal

JSON_STRING = r'"(?:[^"\\]|\\.)*"'


def matches(value: str, pattern: str) -> str:
    return f"regexp_full_match({value}, {literal(pattern)})"


def replaced(value: str, pattern: str, replacement: str = "") -> str:
    return f"regexp_replace({value}, {literal(pattern)}, {literal(replacement)}, 'g')"


def extracted(value: str, pattern: str) -> str:
    return f"regexp_extract({value}, {literal(pattern)}, 1)"


def outside_strings(document: str) -> str:
    """JSON's text, less its strings."""
    return replaced(f"{document}::varchar", JSON_STRING)


def trimmed(value: str) -> str:
    return f"trim({value})"  # No-break spaces too.


def let(name: str, value: str, body: str) -> str:
    """Evaluate `value` once: inside a CASE, DuckDB does not share repeated expressions."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def any_of(conditions: list[str]) -> str:
    return f"({' or '.join(conditions)})" if conditions else "false"
