"""The names that a template can use, and a record of what it asked them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from duckflow.core import secrets
from duckflow.core.errors import ProjectError, suggest
from duckflow.core.graph import Ref
from duckflow.project.inputs import Inputs

Question = tuple[str, ...]  # Such as ("var", "start") or ("source", "raw", "orders").
_NO_DEFAULT: Any = object()


@dataclass(frozen=True)
class RelationValue:
    """What `ref`, `source` and `this` give."""

    ref: Ref
    default_database: str

    @property
    def database(self) -> str:
        return self.ref.database or self.default_database

    @property
    def schema(self) -> str:
        return self.ref.schema

    @property
    def identifier(self) -> str:
        return self.ref.name

    name = table = identifier

    def __str__(self) -> str:
        return self.ref.sql


@dataclass
class World:
    """What is the same for all of a project's templates."""

    inputs: Inputs
    variables: dict[str, Any]
    target: Mapping[str, Any] = field(default_factory=dict)
    refs: dict[Question, Ref] = field(default_factory=dict)

    def answer(self, question: Question) -> Any:
        if question[0] == "var":
            return (self.variables[question[1]],) if question[1] in self.variables else None
        if question[0] == "env":
            return self.inputs.variable(question[1])
        if question[0] == "target":
            return self.target
        return self.refs.get(question)


@dataclass
class Rendering:
    sql: str = ""
    incremental_sql: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    answers: dict[Question, Any] = field(default_factory=dict)
    asked_if_incremental: bool = False
    has_secret: bool = False
    uses_macros: bool = False


class Scope:
    def __init__(
        self, world: World, rendering: Rendering, own: Question | None, incremental: bool = False
    ) -> None:
        self._world, self.rendering, self._own, self._incremental = (
            world,
            rendering,
            own,
            incremental,
        )
        self.functions: dict[str, Callable[..., Any]] = {
            "ref": self._ref, "source": self._source, "config": self._config, "var": self._var,
            "env_var": self._env_var, "is_incremental": self._is_incremental,
        }  # fmt: skip

    def find(self, name: str) -> Any:
        """The value of a name, or None."""
        if name == "target":
            return self._ask("target")
        if name == "this" and self._own:
            return self._relation(*self._own)
        return self.functions.get(name)

    def _ask(self, *question: str) -> Any:
        answer = self.rendering.answers[question] = self._world.answer(question)
        return answer

    def _relation(self, *question: str) -> RelationValue:
        # An unknown name is reported when the graph is linked, with all the others.
        ref = self._ask(*question) or Ref("main", question[-1])
        return RelationValue(ref, self._world.target.get("database", ""))

    def _ref(self, package_or_name: str, name: str | None = None) -> RelationValue:
        return self._relation("ref", str(name or package_or_name))

    def _source(self, source_name: str, table_name: str) -> RelationValue:
        return self._relation("source", str(source_name), str(table_name))

    def _config(self, *mappings: Mapping[str, Any], **settings: Any) -> str:
        for each in (*mappings, settings):
            self.rendering.config.update(each)
        return ""

    def _var(self, name: str, default: Any = _NO_DEFAULT) -> Any:
        if found := self._ask("var", name):
            secrets.remember_within(found[0], name)
            self.rendering.has_secret |= secrets.holds_secret(str(found[0]))
            return found[0]
        if default is _NO_DEFAULT:
            raise ProjectError(
                f'the variable "{name}" is not set{suggest(name, self._world.variables)}',
                hint=f"Set it under `vars` in duckflow.yml, or pass --vars '{{{name}: ...}}'.",
            )
        return default

    def _env_var(self, name: str, default: Any = _NO_DEFAULT) -> Any:
        value = self._ask("env", name)
        if value is not None:
            self.rendering.has_secret |= secrets.holds_secret(value)
            return value
        if default is _NO_DEFAULT:
            hint = f"Set it, or give a default: env_var('{name}', '...')."
            raise ProjectError(f'the environment variable "{name}" is not set', hint=hint)
        return default

    def _is_incremental(self) -> bool:
        self.rendering.asked_if_incremental = True
        return self._incremental
