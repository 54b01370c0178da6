"""The names of dbt's Jinja context that depend on the scope: queries, logs, the node, the run."""

import os
from collections.abc import Callable, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Protocol

from duckflow.core.errors import ProjectError
from duckflow.project.jinja import cross_database, helpers, manifest
from duckflow.project.jinja.adapter import Adapter
from duckflow.project.jinja.macros import BUILT_IN, Macro, Macros
from duckflow.project.jinja.query_results import Table
from duckflow.project.jinja.relations import ColumnValue, RelationValue
from duckflow.project.jinja.scope import Scope

_OF_THE_RUN = (
    "run_started_at", "invocation_id", "flags", "invocation_args_dict", "selected_resources",
    "thread_id", "results", "schemas", "database_schemas",
)  # fmt: skip
_ERRORS = (
    "raise_compiler_error", "raise_database_error", "raise_not_implemented",
    "raise_dependency_error", "raise_fail_fast_error",
)  # fmt: skip
_FROM_ADAPTER = (
    "get_columns_in_relation", "drop_relation", "rename_relation", "truncate_relation",
    "create_schema", "drop_schema", "list_schemas", "list_relations_without_caching",
)  # fmt: skip


class Environment(Protocol):
    """The Jinja environment in which these names are looked up."""

    macros: Macros

    def find(self, name: str) -> Any: ...

    def function(self, macro: Macro) -> Callable[..., Any]: ...

    def render(self, text: str, scope: Scope) -> Any: ...

    def undefined(self, name: str) -> Any: ...


class _Names:
    """`context`: every name, for macros that look one up by its text."""

    def __init__(self, find: Callable[[str], Any]) -> None:
        self._find = find

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return self._find(name)

    def __contains__(self, name: str) -> bool:
        return self._find(name) is not None

    def get(self, name: str, default: Any = None) -> Any:
        return default if (found := self._find(name)) is None else found


class BuiltIns:
    def __init__(self, scope: Scope, jinja: Environment) -> None:
        self._scope, self._jinja = scope, jinja
        self._adapter = Adapter(scope, self._dispatch)
        self._results: dict[str, Any] = {}

    def find(self, name: str) -> Any:
        """The value of a name, or None."""
        scope, plain = self._scope, name.removeprefix("default__").removeprefix("duckdb__")
        if name in helpers.NAMES:
            return helpers.NAMES[name]
        if name == "execute":
            return scope.runtime() is not None
        if name == "model":
            runtime = scope.runtime()
            return (
                manifest.entry(runtime.node, runtime.project)
                if runtime and runtime.node
                else self._model()
            )
        if name == "graph":
            runtime = scope.runtime("its template reads `graph`")
            return runtime.graph if runtime else self._jinja.undefined(name)
        if name in _OF_THE_RUN:
            runtime = scope.runtime(f"its template reads `{name}`")
            return manifest.of_the_run(runtime)[name]
        if name in ("schema", "database"):
            return getattr(scope.find("this"), name, None) or scope.ask("target").get(name)
        if name == plain and name in self._macros:
            own = self._jinja.macros.dispatched(name, BUILT_IN, BUILT_IN)
            return self._jinja.function(own) if own else self._macros[name]
        return self._macros.get(plain) or self._values.get(name)

    @cached_property
    def _macros(self) -> Mapping[str, Callable[..., Any]]:
        """Those that a project can replace with a `duckdb__` or `default__` macro."""
        adapter = self._adapter
        return {
            **cross_database.FUNCTIONS,
            **{name: getattr(adapter, name) for name in _FROM_ADAPTER},
            "run_query": self._run_query,
            "statement": self._statement,
            "load_relation": adapter.load_relation,
            "load_cached_relation": adapter.load_relation,
            "drop_relation_if_exists": lambda relation: (
                (relation and adapter.drop_relation(relation)) or ""
            ),
            "get_columns_in_query": lambda select_sql: [
                column.name for column in adapter.get_column_schema_from_query(select_sql)
            ],
            "make_temp_relation": lambda base_relation, suffix="__dbt_tmp": RelationValue(
                identifier=base_relation.identifier + suffix
            ),
            "create_table_as": lambda temporary, relation, compiled_code, language="sql": (
                f"create {'temp ' * bool(temporary)}table "
                f"{relation.include(database=not temporary, schema=not temporary)} "
                f"as ({compiled_code}\n);"
            ),
            "create_view_as": lambda relation, sql: f"create view {relation} as ({sql}\n);",
            "should_full_refresh": self._should_full_refresh,
            "should_store_failures": lambda: bool(self._config.get("store_failures")),
            "set_sql_header": lambda config, caller: config.set("sql_header", caller()),
            "before_begin": lambda sql: {"sql": sql, "transaction": False},
            "after_commit": lambda sql: {"sql": sql, "transaction": False},
            "in_transaction": lambda sql: {"sql": sql, "transaction": True},
            "generate_schema_name": self._schema_name,
            "generate_schema_name_for_env": self._schema_name_for_env,
            "generate_alias_name": lambda custom_alias_name=None, node=None: (
                custom_alias_name or node["name"]
            ),
            "generate_database_name": lambda custom_database_name=None, node=None: (
                custom_database_name or self._scope.ask("target")["database"]
            ),
            "register_upstream_external_models": self._register_external_models,
        }

    @cached_property
    def _values(self) -> Mapping[str, Any]:
        scope = self._scope
        return {
            "adapter": self._adapter,
            "api": SimpleNamespace(Relation=RelationValue, Column=ColumnValue),
            "builtins": SimpleNamespace(**scope.functions),
            "context": _Names(self._jinja.find),
            "exceptions": SimpleNamespace(
                warn=lambda msg, node=None: self._log(f"warning: {msg}", info=True),
                **dict.fromkeys(_ERRORS, helpers.refuse),
            ),
            "load_result": self._load_result,
            "log": self._log,
            "print": self._print,
            "project_name": self._jinja.macros.root,
            "render": lambda text: self._jinja.render(text, scope),
            "render_arguments": scope.evaluate,
        }

    @property
    def _config(self) -> Any:
        return self._scope.functions["config"]

    def _model(self) -> dict[str, Any]:
        """As much of `model` as is known before the project has been read."""
        template = self._scope.template
        file = template.place.file
        name = template.own[-1] if template.own else os.path.basename(file).partition(".")[0]
        return {
            "name": name, "alias": name, "package_name": template.package, "config": {},
            "original_file_path": file, "path": file.partition("/")[2], "columns": {},
            "fqn": [template.package, *file.split("/")[1:-1], name], "tags": [], "meta": {},
        }  # fmt: skip

    def _dispatch(self, macro_name: str, macro_namespace: str | None = None) -> Any:
        jinja = self._jinja
        macro = jinja.macros.dispatched(macro_name, macro_namespace, self._scope.template.package)
        if macro:
            return jinja.function(macro)
        if macro_name in self._macros:
            return self._macros[macro_name]
        names = f"duckdb__{macro_name} or default__{macro_name}"
        raise ProjectError(f"adapter.dispatch finds no macro {names}")

    def _log(self, msg: object, info: bool = False) -> str:
        if info and (runtime := self._scope.runtime()):
            runtime.run.say(str(msg))
        return ""

    def _print(self, msg: object) -> str:
        if runtime := self._scope.runtime():
            (runtime.run.write or runtime.run.say)(str(msg))
        return ""

    def _run_query(self, sql: str) -> Any:
        runtime = self._scope.runtime()
        return (
            Table(runtime.ask(str(sql)), runtime.run.say)
            if runtime
            else self._jinja.undefined("result")
        )

    def _statement(
        self, name: str = "", fetch_result: bool = False, auto_begin: bool = True, *, caller: Any
    ) -> str:
        sql = caller()  # While loading too, for the refs in it.
        table = self._run_query(sql)
        data = [row.values() for row in table]
        self._results[name] = {"table": table, "data": data, "response": "OK"}
        return ""

    def _load_result(self, name: str) -> Any:
        return self._results.get(name) if self._scope.runtime() else self._jinja.undefined(name)

    def _should_full_refresh(self) -> bool:
        runtime = self._scope.runtime("its template asks about --full-refresh")
        return bool(self._config.get("full_refresh", runtime and runtime.run.full_refresh))

    def _schema_name(self, custom_schema_name: str | None = None, node: object = None) -> str:
        schema = self._scope.ask("target")["schema"]
        return f"{schema}_{custom_schema_name.strip()}" if custom_schema_name else str(schema)

    def _schema_name_for_env(self, custom_schema_name: str | None, node: object = None) -> str:
        target = self._scope.ask("target")
        return str((target["name"] == "prod" and custom_schema_name) or target["schema"]).strip()

    def _register_external_models(self) -> str:
        if runtime := self._scope.runtime():
            runtime.register_external_models()
        return ""
