"""How a class of settings is read from a user's keys and values."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    Self,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
)

import msgspec

from duckflow.core.errors import Place, Problem, ProjectError
from duckflow.core.settings.values import BOOLEAN, MAPPING, TEXT, Value, one_of

INLINE = "inline"  # Annotates a field of settings whose keys are written beside their owner's.
Kind = TypeVar("Kind", bound="Settings")


class SettingError(ProjectError):
    """A wrong setting. Whoever has read the file knows where `key` is in it."""

    def __init__(self, key: str, message: str, hint: str = "") -> None:
        super().__init__(message, hint=hint)
        self.key = key

    def at(self, place_of: Callable[[str], Place]) -> Problem:
        return replace(self.problems[0], place=place_of(self.key))


class Settings(msgspec.Struct, frozen=True):
    """Each field is a key, and its annotation says what the key takes (see `values.py`)."""

    what: ClassVar[str] = ""  # As messages call the kind: "a git source".
    required: ClassVar[tuple[str, ...]] = ()
    excluded: ClassVar[tuple[str, ...]] = ()  # Inherited fields that are no keys of this kind.
    advice: ClassVar[Mapping[str, str]] = {}  # For keys of other kinds that users will try.

    def conflicts(self) -> Iterator[SettingError]:
        """What is wrong with the values taken together."""
        return iter(())

    @classmethod
    def known_keys(cls) -> Mapping[str, Value]:
        return _keys(cls)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Raises the first error. Keys that the class does not have are the caller's to report."""
        settings, errors = cls.validate(given)
        if errors:
            raise errors[0]
        return settings

    @classmethod
    def validate(cls, given: Mapping[str, object]) -> tuple[Self, list[SettingError]]:
        """The settings, with the default in the place of each wrong value, and all the errors."""
        keys, values, errors = cls.known_keys(), {}, []
        for key in dict.fromkeys((*filter(keys.__contains__, given), *cls.required)):
            value = given.get(key)
            if value is None and "null" in keys[key].choices:  # YAML reads that word as no value.
                value = "null"
            try:
                if value is not None or key in cls.required:
                    values[key] = checked(key, value, keys[key])
            except SettingError as error:
                errors.append(error)
        for name, part in _inline_fields(cls).items():
            inner = (values.keys() & part.known_keys()) - set(cls.__struct_fields__)
            values[name] = part(**{key: values.pop(key) for key in inner})
        settings = cls(**values)
        return settings, errors or list(settings.conflicts())

    @classmethod
    def not_its_key(
        cls, key: str, kinds: Iterable[type["Settings"]], what: str = ""
    ) -> SettingError:
        """For a key that only others of the `kinds` have."""
        owners = [kind for kind in kinds if key in kind.known_keys()]
        if cls.required and all(kind.required != cls.required for kind in owners):
            needed = {f"`{origin}`" for kind in owners for origin in kind.required}
            remedy = f"`{key}` needs {' or '.join(sorted(needed, reverse=True))}"
        else:
            remedy = f"it is for {' or '.join(kind.what for kind in owners)}"
        hint = cls.advice.get(key, f"Remove it: {remedy}.")
        return SettingError(key, f"`{key}` is not for {what or cls.what}", hint)

    def replace(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)

    def of_kind(self, kind: type[Kind]) -> Kind:
        """For code that is only ever given one kind of node."""
        assert isinstance(self, kind)
        return self


def checked(key: str, given: object, value: Value) -> Any:
    """One setting's value, in its type."""
    try:
        return value.convert(msgspec.convert(given, value.written))
    except msgspec.ValidationError:
        shown = f' cannot be "{given}": it' if type(given) in (int, float) else ""
        raise SettingError(key, f"`{key}`{shown} is {value.expected}") from None
    except ValueError as advice:
        is_nested = isinstance(given, list | dict)  # It may be long, and hold secrets.
        start = f"in `{key}`," if is_nested else f'`{key}` cannot be "{given}":'
        raise SettingError(key, f"{start} {advice}") from None
    except SettingError as inner:  # Of a key within this one.
        raise SettingError(key, f"in `{key}`, {inner.problems[0].message}") from None


def _annotations(cls: type[Settings]) -> dict[str, Any]:
    hints = get_type_hints(cls, include_extras=True)
    return {name: hints[name] for name in cls.__struct_fields__}


@cache
def _inline_fields(cls: type[Settings]) -> dict[str, type[Settings]]:
    arguments = {name: get_args(hint) for name, hint in _annotations(cls).items()}
    return {name: parts[0] for name, parts in arguments.items() if INLINE in parts[1:]}


@cache
def _keys(cls: type[Settings]) -> dict[str, Value]:
    inline = _inline_fields(cls)
    keys = {key: value for part in inline.values() for key, value in part.known_keys().items()}
    keys |= {key: _value(hint) for key, hint in _annotations(cls).items() if key not in inline}
    return {key: value for key, value in keys.items() if key not in cls.excluded}


def _value(hint: Any) -> Value:
    if type(None) in get_args(hint):
        hint = get_args(hint)[0]
    if get_origin(hint) is Annotated:
        value: Value = get_args(hint)[-1]
        return value
    if get_origin(hint) is Literal:
        return one_of(get_args(hint))
    if issubclass(hint, Settings):
        return MAPPING._replace(convert=hint.parse)
    return {str: TEXT, bool: BOOLEAN}[hint]
