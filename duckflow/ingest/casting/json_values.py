"""Values inside JSON, with their numbers kept exact.

DuckDB parses every JSON fraction into a double. So before it parses a document, numbers too long
for a double are wrapped in strings with a marker, and they are unwrapped on the way out.
"""

import json
from collections.abc import Sequence

from duckflow.core.columns import Column
from duckflow.core.quoting import literal
from duckflow.ingest.casting.sql import JSON_STRING, let, replaced

Slots = dict[tuple[str, str], str]  # The SQL for a member, by that for its object and its name.

_MARKER = "\ue000#"  # From Unicode's private use area.
_LONG_NUMBER = r"-?\d[\d.]{15,}(?:[eE][-+]?\d+)?"
_STRING_OR_LONG_NUMBER = rf"({JSON_STRING})|({_LONG_NUMBER})"


def protect(document: str) -> str:
    """The JSON text `document`, safe to parse. Control characters cannot occur in valid JSON."""
    tagged = replaced(document, _STRING_OR_LONG_NUMBER, "\\1\x01\\2\x02")
    opening = literal(f'"{_MARKER}')
    wrapped = (
        f"replace(replace(replace({tagged}, '\x01\x02', ''), '\x01', {opening}), '\x02', '\"')"
    )
    has_long_number = rf"regexp_matches({document}, '\d[\d.]{{15}}')"
    # Far quicker. It gives no valid JSON where it has matched within a string.
    blindly = replaced(document, _LONG_NUMBER, f'"{_MARKER}\\0"')
    protected = f"coalesce(try_cast({blindly} as json), {wrapped}::json)"
    return f"(case when {has_long_number} then {protected} else {document}::json end)"


def restore(value: str) -> str:
    """A protected value as the JSON that it was."""
    bare = replaced(value, f'"{_MARKER}([-+.eE0-9]+)"', r"\1")
    return f"(case when contains({value}, {literal(_MARKER)}) then {bare}::json else {value} end)"


def typed(value: str, column: Column) -> str:
    """A protected value by DuckDB's own conversion, which checks nothing."""
    return f"json_transform({restore(value)}, {literal(json.dumps(column.sql_type))})"


def unless_among(value: str, words: Sequence[str]) -> str:
    """NULL for a value that is one of the words, with quotes or without."""
    listed = literal(spelt(words))
    return f"case when not list_contains({listed}, {restore(value)}::varchar) then {value} end"


def spelt(words: Sequence[str]) -> list[str]:
    return [*words, *(json.dumps(word, ensure_ascii=False) for word in words)]


def kind(value: str) -> str:
    """OBJECT, ARRAY, VARCHAR, NUMBER, BOOLEAN or NULL, by the first character."""
    return (
        f"case when prefix({value}, {literal(chr(34) + _MARKER)}) then 'NUMBER' "
        f"else case coalesce(left({value}, 1), 'n') "
        f"when '{{' then 'OBJECT' when '[' then 'ARRAY' "
        f"when '\"' then 'VARCHAR' when 't' then 'BOOLEAN' when 'f' then 'BOOLEAN' "
        f"when 'n' then 'NULL' else 'NUMBER' end end"
    )


def text(value: str) -> str:
    """A string's contents, or any other value's JSON text."""
    return (
        f"case when contains({value}, {literal(_MARKER)}) and {kind(value)} <> 'VARCHAR' "
        f"then {restore(value)}::varchar when prefix({value}, '\"') then ({value} ->> '$') "
        f"else nullif({value}::varchar, 'null') end"
    )


def repeats(keys: str) -> str:
    """Whether a list of keys has one twice. Names of columns and fields know no letter case."""
    return f"list_unique(list_transform({keys}, lambda _key: lower(trim(_key)))) < len({keys})"


def unpacked(objects: str, record: Column, name: str) -> tuple[str, Slots]:
    """Each of a list of objects as one flat list, `name`: itself, then all the record's members.

    It goes level by level, since a lambda within a lambda doubles the time that DuckDB plans for.
    """
    slots: Slots = {}
    flat, level = f"list_transform({objects}, lambda {name}: [{name}])", [(f"{name}[1]", record)]
    while level:
        lists, below = [name], []
        for value, parent in level:
            lists.append(_members(value, [field.name for field in parent.fields]))
            for field in parent.fields:
                slot = slots[value, field.name] = f"{name}[{len(slots) + 2}]"
                below += [(slot, field)] if field.type == "STRUCT" else []
        flat, level = f"list_transform({flat}, lambda {name}: flatten([{', '.join(lists)}]))", below
    return flat, slots


def _members(value: str, names: list[str]) -> str:
    """These members of an object, whatever their letter case."""
    keys = f"list_transform(json_keys({value}), lambda _key: lower(trim(_key)))"
    opened = f"{{'keys': {keys}, 'values': json_extract({value}, '$.*')}}"
    found = (
        f"_object['values'][list_position(_object['keys'], lower(trim({literal(name)})))]"
        for name in names
    )
    return let("_object", opened, f"[{', '.join(found)}]")
