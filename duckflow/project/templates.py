"""Render templates, remembering each result for as long as what it asked has the same answers."""

import ast
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from duckflow.core.errors import Place, ProjectError
from duckflow.core.trace import digest
from duckflow.project.scope import Question, Rendering, Scope, World
from duckflow.project.yaml_files import Section

if TYPE_CHECKING:
    from duckflow.project.jinja import Jinja

_CALL = re.compile(r"\{\{\s*((?:ref|source|config|var|env_var)\([^\\]*?\))\s*\}\}")
_JINJA = re.compile(r"\{[{%#]")
_WORDS = {"true": True, "false": False, "none": None}


class Templates:
    def __init__(self, world: World, macros: Mapping[str, str]) -> None:
        """`macros` has the text of each file of macros."""
        self.world, self._macros = world, macros
        self.macros_digest = digest(macros)
        self._jinja: Jinja | None = None

    def render(self, text: str, place: Place, own: Question | None, names_known: bool) -> Rendering:
        """Until `names_known`, a result with other names for relations will do for its config."""
        memo, key = self.world.inputs.memo, ("render", text, own, self.macros_digest)
        known: Rendering | None = memo.find(key)
        if known and self.is_current(known, names_known):
            return known
        rendering = Rendering()
        rendering.sql = self._render(text, place, Scope(self.world, rendering, own))
        if rendering.asked_if_incremental:
            rendering.incremental_sql = self._render(
                text, place, Scope(self.world, rendering, own, True)
            )
        if not rendering.has_secret:
            memo.keep(key, rendering)
        return rendering

    def is_current(self, rendering: Rendering, names_known: bool) -> bool:
        return all(
            self.world.answer(question) == answer
            for question, answer in rendering.answers.items()
            if names_known or question[0] not in ("ref", "source")
        )

    def render_values(self, value: Any, place: Place) -> Any:
        """Settings from YAML, with the Jinja in their strings rendered."""
        if isinstance(value, Section):
            return value.like({k: self.render_values(v, value.place(k)) for k, v in value.items()})
        if isinstance(value, list):
            return [self.render_values(item, place) for item in value]
        if not isinstance(value, str) or not _JINJA.search(value):
            return value
        text = self.render(value, place, None, True).sql
        if re.search(r"\|\s*(as_number|as_bool|as_native|int|float)\s*\}\}\s*$", value):
            try:
                return (
                    _WORDS.get(text.lower()) if text.lower() in _WORDS else ast.literal_eval(text)
                )
            except (ValueError, SyntaxError):
                pass
        return text

    def _render(self, text: str, place: Place, scope: Scope) -> str:
        if (simple := _render_simple(text, place, scope)) is not None:
            return simple
        if self._jinja is None:
            from duckflow.project.jinja import Jinja

            self._jinja = Jinja(self._macros)
        return self._jinja.render(text, place, scope)


def _render_simple(text: str, place: Place, scope: Scope) -> str | None:
    """Most models only call ref and config with constants, and compiling Jinja is slow."""
    pieces = _CALL.split(text)
    if any(map(_JINJA.search, pieces[::2])) or any(each.endswith("{") for each in pieces[:-1:2]):
        return None
    calls = [_constant_call(code) for code in pieces[1::2]]
    if None in calls:
        return None
    for index, (name, arguments, keywords) in enumerate(filter(None, calls)):
        try:
            pieces[2 * index + 1] = str(scope.functions[name](*arguments, **keywords))
        except (TypeError, ValueError):
            return None  # Jinja will word it.
        except ProjectError as error:
            lines = text.count("\n", 0, text.index(pieces[2 * index + 1]))
            raise ProjectError(
                error.located(Place(place.file, (place.line or 1) + lines))
            ) from None
    return "".join(pieces)


def _constant_call(code: str) -> tuple[str, list[Any], dict[str, Any]] | None:
    def value(node: ast.expr) -> Any:
        return _WORDS[node.id] if isinstance(node, ast.Name) else ast.literal_eval(node)

    try:
        call = ast.parse(code, mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
            keywords = {str(keyword.arg): value(keyword.value) for keyword in call.keywords}
            return call.func.id, [value(argument) for argument in call.args], keywords
    except (SyntaxError, ValueError, KeyError, TypeError):
        pass
    return None
