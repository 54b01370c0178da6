"""What kind of value a setting takes. YAML makes a number, a flag or a list of what looks so."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple


class Kind(NamedTuple):
    description: str
    fits: Callable[[Any], bool]
    json_types: tuple[str, ...]


def _is_name(value: Any) -> bool:
    return isinstance(value, str) or type(value) is int


TEXT = Kind("text: put it in quotes", lambda value: isinstance(value, str), ("string",))
NAME = Kind("one name: put it in quotes", _is_name, ("string", "integer"))
FLAG = Kind("true or false", lambda value: isinstance(value, bool), ("boolean",))
MAPPING = Kind("keys and values", lambda value: isinstance(value, Mapping), ("object",))
RENAMING = Kind(
    "keys with text for their values",
    lambda v: isinstance(v, Mapping) and all(isinstance(each, str | None) for each in v.values()),
    ("object",),
)
LIST = Kind("a list", lambda value: isinstance(value, list | tuple), ("array",))
COLUMNS = Kind(
    "a column's name, or a list of them",
    lambda v: all(map(_is_name, v)) if isinstance(v, list | tuple) else isinstance(v, str),
    ("string", "array"),
)
TEXTS = Kind(
    "text or a list of texts: put a number in quotes",
    lambda value: all(isinstance(each, str) for each in as_list(value)),
    ("string", "array"),
)
SECONDS = Kind(
    "a number of seconds",
    lambda value: bool(re.fullmatch(r"\d+(\.\d+)?", str(value))),
    ("number", "string"),
)


def as_list(value: Any) -> list[Any]:
    """Where a setting takes a list, one value by itself will do."""
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def mistyped(settings: Mapping[str, Any], kinds: Mapping[str, Kind]) -> Iterator[tuple[str, str]]:
    """Each key whose value is of another kind, with a message that starts with that key."""
    for key, kind in kinds.items():
        if settings.get(key) is not None and not kind.fits(settings[key]):
            yield key, f"`{key}` is {kind.description}"
