"""The functions, filters and modules of dbt's Jinja that depend on nothing else."""

import json
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, NoReturn

from duckflow.core.errors import ProjectError


class Return(Exception):
    """Ends a macro with a value."""


def _return(value: object) -> NoReturn:
    raise Return(value)


def refuse(msg: object, *_: object) -> NoReturn:
    raise ProjectError(str(msg).strip())


def _or_default(convert: Callable[..., Any], *errors: type[Exception]) -> Callable[..., Any]:
    def attempt(value: object, default: object = None, **options: object) -> Any:
        try:
            return convert(value, **options)
        except errors:
            return default

    return attempt


def _from_yaml(value: str, default: object = None) -> Any:
    import yaml

    return _or_default(yaml.safe_load, yaml.YAMLError, AttributeError)(value, default)


def _to_yaml(value: object, default: object = None, sort_keys: bool = False) -> Any:
    import yaml

    plain = json.loads(json.dumps(value, default=str))
    return yaml.safe_dump(plain, sort_keys=sort_keys)


def _md5(value: str) -> str:
    from hashlib import md5

    return md5(value.encode(), usedforsecurity=False).hexdigest()


def _zip(*lists: Iterable[object], default: object = None) -> Any:
    return _or_default(lambda given: list(zip(*given, strict=False)), TypeError)(lists, default)


class _Module:
    """Only the names that dbt documents, so that a template cannot reach `os` through one."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        module = import_module(self._name)
        if name.startswith("_") or name not in getattr(module, "__all__", dir(module)):
            raise AttributeError(name)
        return getattr(module, name)


NAMES: dict[str, Any] = {
    "return": _return,
    "fromjson": _or_default(json.loads, ValueError),
    "tojson": _or_default(json.dumps, ValueError, TypeError),
    "fromyaml": _from_yaml,
    "toyaml": _to_yaml,
    "set": _or_default(set, TypeError),
    "set_strict": set,
    "zip": _zip,
    "zip_strict": lambda *lists: list(zip(*lists, strict=False)),
    "local_md5": _md5,
    "modules": {name: _Module(name) for name in ("datetime", "re", "itertools", "pytz")},
    "dbt_version": "1.11.0",  # The release whose behaviour duckflow is tested against.
}
FILTERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("as_number", "as_bool", "as_text", "as_native"), lambda value: value),
    "is_list": lambda value: isinstance(value, list),
}
