"""Jinja, with a project's macros. Templates and macros look names up in the current scope."""

import re
import threading
import traceback
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import jinja2
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import missing

from duckflow.core.errors import Place, ProjectError, suggest
from duckflow.project.scope import Scope

_MACRO = re.compile(r"\{%[-+]?\s*macro\s+(\w+)")
_UNDEFINED = re.compile(r"'(\w+)' is undefined")


class _Return(Exception):
    pass


def _return(value: Any) -> NoReturn:
    raise _Return(value)


def _unchanged(value: Any) -> Any:
    return value


class Jinja:
    def __init__(self, macros: Mapping[str, str]) -> None:
        self._texts = macros
        self._files = {name: file for file, text in macros.items() for name in _MACRO.findall(text)}
        self._modules: dict[str, Any] = {}
        self._current = threading.local()
        self._environment = SandboxedEnvironment(
            undefined=jinja2.StrictUndefined,
            extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
            keep_trailing_newline=True,
        )
        self._environment.globals["return"] = _return
        for name in ("as_number", "as_bool", "as_text", "as_native"):
            self._environment.filters[name] = _unchanged
        find = self._find

        class ScopedContext(Context):
            def resolve_or_missing(self, key: str) -> Any:
                value = super().resolve_or_missing(key)
                return find(key) if value is missing else value

        self._environment.context_class = ScopedContext

    def render(self, text: str, place: Place, scope: Scope) -> str:
        """`place` is where the text begins."""
        self._current.scope = scope
        try:
            return self._template(text, place.file).render()
        except _Return as early:
            return str(early.args[0])
        except Exception as error:
            raise self._explained(error, place, scope) from None

    def _template(self, text: str, file: str) -> jinja2.Template:
        environment = self._environment
        code = environment.compile(text, file, file)
        return environment.template_class.from_code(environment, code, environment.globals)

    def _find(self, name: str) -> Any:
        if name in self._files:
            self._current.scope.rendering.uses_macros = True
            return self._macro(name)
        value = self._current.scope.find(name)
        return missing if value is None else value

    def _macro(self, name: str) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            file = self._files[name]
            if file not in self._modules:
                # Renamed, so that a macro which calls its neighbour comes through here too.
                text = _MACRO.sub(r"\g<0>__own", self._texts[file])
                template = self._template(text, file)
                self._modules[file] = context = template.new_context()
                list(template.root_render_func(context))
            try:
                return self._modules[file].vars[f"{name}__own"](*arguments, **keywords)
            except _Return as early:
                return early.args[0]

        return call

    def _explained(self, error: Exception, place: Place, scope: Scope) -> ProjectError:
        frames = traceback.extract_tb(error.__traceback__)
        ours = [f for f in frames if f.filename == place.file or f.filename in self._texts]
        file, line = (ours[-1].filename, ours[-1].lineno or 1) if ours else (place.file, 1)
        if isinstance(error, jinja2.TemplateSyntaxError):
            file, line = error.filename or file, error.lineno
        where = Place(file, line + (place.line or 1) - 1 if file == place.file else line)
        if isinstance(error, ProjectError):
            return ProjectError(error.located(where))
        message = getattr(error, "message", None) or f"{type(error).__name__}: {error}"
        message = message.replace("__own", "")
        if name := _UNDEFINED.match(message):
            message += suggest(name[1], [*self._files, *scope.functions, "this", "target"])
        return ProjectError(f"in Jinja: {message}", where)
