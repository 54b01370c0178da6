"""Semantic versions, and the ranges that packages.yml gives them."""

import operator
import re
from collections.abc import Iterable
from typing import Any

from duckflow.core.errors import ProjectError

_VERSION = re.compile(r"\s*(>=|<=|>|<|=)?\s*v?(\d+)\.(\d+)\.(\d+)-?([\w.-]*)(?:\+.*)?\s*")
_TESTS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def _key(parsed: re.Match[str]) -> tuple[Any, ...]:
    """A pre-release comes before its release."""
    words = [
        (0, int(w), "") if w.isdigit() else (1, 0, w) for w in re.findall(r"\d+|[a-z]+", parsed[5])
    ]
    return int(parsed[2]), int(parsed[3]), int(parsed[4]), not parsed[5], words


def fitting(versions: Iterable[str], ranges: Iterable[str], prereleases: bool) -> list[str]:
    """The versions within all of the ranges, the newest first."""
    bounds = []
    for text in (part for bounds in ranges for part in bounds.split(",")):
        if not (bound := _VERSION.fullmatch(text)):
            raise ProjectError(f'"{text}" is not a version; write 1.2.0, or [">=1.2.0", "<2.0.0"]')
        bounds.append(bound)
    prereleases = prereleases or any(bound[5] for bound in bounds)
    found = [
        parsed
        for parsed in filter(None, map(_VERSION.fullmatch, versions))
        if prereleases or not parsed[5]
        if all(_TESTS.get(b[1], operator.eq)(_key(parsed), _key(b)) for b in bounds)
    ]
    return [parsed[0] for parsed in sorted(found, key=_key, reverse=True)]
