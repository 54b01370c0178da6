"""A pattern for JSON records that are laid out like a sample, and whose values are all plain.

What matches it is valid JSON, has no key twice, and is read exactly by DuckDB's typed reader.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise
from typing import Any

from duckflow.casting.plain import spellings
from duckflow.core.columns import Column
from duckflow.reading.header import fold

_LONGEST_PATTERN = 1 << 20
_HEX = "[0-9a-fA-F]"
_ESCAPE = (
    rf'["\\/bfnrt]|u(?:[0-9a-cefA-CEF]{_HEX}{{3}}|[dD][0-7]{_HEX}{{2}}'
    rf"|[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}})"  # Surrogates come in pairs.
)
_STRING = rf'"(?:[^"\\\x00-\x1f]|\\(?:{_ESCAPE}))*"'
_EXPONENT = r"(?:[eE][-+]?\d\d?)?"
_NUMBER = rf"-?(?:0|[1-9]\d{{0,40}})(?:\.\d+)?{_EXPONENT}"
# Within a value of type JSON, DuckDB would round a longer one.
_FRACTIONS = "|".join(rf"[1-9]\d{{{n}}}\.\d{{1,{13 - n}}}" for n in range(13))
_SHORT_NUMBER = (
    rf"-?(?:(?:0(?:\.\d{{1,13}})?|{_FRACTIONS}){_EXPONENT}|[1-9]\d{{0,17}}|[1-9]{_EXPONENT})"
)


class NotPlain(Exception):
    """No pattern would show that the typed reader gives what the full rules give."""


@dataclass(frozen=True)
class Patterns:
    space: str  # What may stand between two tokens.
    inferred: bool  # No value may match that would have given its column another type.

    def record(self, sample: Sequence[dict[str, Any]], columns: Mapping[str, Column]) -> str:
        """`columns` is by key. The values of other keys need only be valid."""
        return self._objects(sample, columns, keys_may_go=True)

    def _value(self, seen: Sequence[Any], column: Column | None) -> str:
        objects = [each for each in seen if isinstance(each, dict)]
        items = [item for each in seen if isinstance(each, list) for item in each]
        if column is None:
            kinds = [self._any(seen, _NUMBER)]
        elif self.inferred and all(each is None for each in seen):
            kinds = []
        elif column.type == "JSON":  # Empty objects are JSON only until one has a field.
            may_change = self.inferred and all(each in (None, {}) for each in seen)
            kinds = [rf"\{{{self.space}\}}" if may_change else self._any(seen, _SHORT_NUMBER)]
        elif column.type == "STRUCT":
            # Fields are inferred in the order of their places, which a missing key would move.
            fields = {field.name: field for field in column.fields}
            kinds = [self._objects(objects, fields, not self.inferred) if objects else ""]
        elif column.type == "LIST":
            kinds = [self._list(self._value(items, column.fields[0]))]
        else:
            kinds = [self._scalar(column)]
        kinds.append("" if column and column.required else "null")
        if not any(kinds):
            raise NotPlain
        return f"(?:{'|'.join(filter(None, kinds))})"

    def _any(self, seen: Sequence[Any], number: str) -> str:
        """Values, with any keys, that are nested no deeper than those seen. Not a bare null."""
        kinds = [_STRING, number, "true|false"]
        members = [value for each in seen if isinstance(each, dict) for value in each.values()]
        if any(isinstance(each, dict) for each in seen):
            member = f"{_STRING}{self.space}:{self.space}(?:{self._any(members, number)}|null)"
            kinds.append(self._list(member, r"\{", r"\}"))
        if lists := [each for each in seen if isinstance(each, list)]:
            kinds.append(self._list(f"(?:{self._any([*chain(*lists)], number)}|null)"))
        return "|".join(kinds)

    def _list(self, item: str, opening: str = r"\[", closing: str = r"\]") -> str:
        if len(item) > _LONGEST_PATTERN:
            raise NotPlain
        space = self.space
        return f"{opening}{space}(?:{item}{space}(?:,{space}{item}{space})*)?{closing}"

    def _objects(
        self, objects: Sequence[dict[str, Any]], columns: Mapping[str, Column], keys_may_go: bool
    ) -> str:
        shapes, space = list(dict.fromkeys(map(tuple, objects))), self.space
        keys = dict.fromkeys(key for shape in shapes for key in shape)
        names = {*keys, *columns}
        if len(set(map(fold, names))) < len(names):
            raise NotPlain  # DuckDB's reader minds letter case.
        members = {}
        for key in keys:
            value = self._value([each[key] for each in objects if key in each], columns.get(key))
            members[key] = f"{space}{_key(key)}{space}:{space}{value}{space}"
        required = {key for key, column in columns.items() if column.required}
        shapes = [shape for shape in shapes if required.issubset(shape)]
        merged = _merged(shapes) if keys_may_go and shapes else None
        layouts = [merged] if merged else [(shape, set(shape)) for shape in shapes]
        size = sum(len(members[key]) for order, _ in layouts for key in order)
        if not layouts or size > _LONGEST_PATTERN:
            raise NotPlain
        bodies = (_joined(members, order, always) or space for order, always in layouts)
        return rf"\{{(?:{'|'.join(bodies)})\}}"

    def _scalar(self, column: Column) -> str:
        if column.type == "VARCHAR":
            return _STRING
        if column.type == "BOOLEAN":
            return "true|false"
        found = spellings(column, ".", None, self.inferred)
        if not found:
            raise NotPlain
        plain = found[0].pattern
        if not column.is_number:
            return f'"(?:{plain})"'
        return _inferred_number(column, plain) if self.inferred else f'{plain}|"(?:{plain})"'


def _inferred_number(column: Column, plain: str) -> str:
    """Inference sees a short number as DuckDB prints it: 1.50 as 1.5, and 0.0000001 as 1e-7."""
    if not column.digits:
        return plain.replace("[eE][-+]", "[eE]-")
    whole, scale = column.digits
    if scale > 6 and whole:
        small = (rf"0{{{zeros}}}[1-9]\d{{0,{scale - zeros - 1}}}" for zeros in range(6))
        large = rf"[1-9]\d{{0,{whole - 1}}}(?:\.\d{{1,{scale}}})?"
        return rf"-?(?:{large}|0(?:\.(?:0{{1,6}}|{'|'.join(small)}))?)"
    if 0 < scale < 6:
        return rf"{plain}|-?(?:0|[1-9]\d{{0,7}})\.\d{{{scale}}}0{{1,{6 - scale}}}"
    return plain


def _key(key: str) -> str:
    if re.search("[\0\ud800-\udfff]", key):
        raise NotPlain
    written = {json.dumps(key), json.dumps(key, ensure_ascii=False)}
    return f"(?:{'|'.join(sorted(map(re.escape, written)))})"


def _merged(shapes: Sequence[tuple[str, ...]]) -> tuple[tuple[str, ...], set[str]] | None:
    """An order of the keys that all shapes keep to, and the keys that all of them have."""
    sorter: TopologicalSorter[str] = TopologicalSorter({k: () for each in shapes for k in each})
    for earlier, later in (pair for shape in shapes for pair in pairwise(shape)):
        sorter.add(later, earlier)
    always = set(shapes[0]).intersection(*shapes)
    try:
        return (tuple(sorter.static_order()), always) if always else None
    except CycleError:
        return None


def _joined(members: Mapping[str, str], order: Sequence[str], always: set[str]) -> str:
    """Each comma goes with the member that is further from the first one that is always there."""
    parts, has_begun = [], False
    for key in order:
        if key in always:
            parts.append("," * has_begun + members[key])
            has_begun = True
        else:
            parts.append(f"(?:,{members[key]})?" if has_begun else f"(?:{members[key]},)?")
    return "".join(parts)
