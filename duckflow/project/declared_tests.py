"""The tests that YAML declares on a relation and on its columns."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from duckflow.core.errors import Place, ProjectError, suggest
from duckflow.core.graph import Query, Relation, TestNode
from duckflow.core.quoting import identifier, name_parts
from duckflow.project.configs import config_problems, is_enabled
from duckflow.project.drafts import Draft
from duckflow.project.linking import Linked, Linker, Origin, unknown_table
from duckflow.project.nodes import Kinds, test_node
from duckflow.project.properties import COLUMN_KEYS, TEST_KEYS
from duckflow.project.settings import Settings, merged
from duckflow.project.templates import Templates
from duckflow.project.yaml_files import Section

_CONFIG_KEYS = ("severity", "where", "tags", "enabled", "meta")
_OTHER_KEYS = ("name", "description", "config", "arguments", "column_name", "test_name")
_RELATION_CALL = re.compile(r"\s*(ref|source)\s*\(.*\)\s*", re.DOTALL)
_signature = cache(inspect.signature)


class DeclaredTests:
    def __init__(
        self, templates: Templates, settings: Settings, linker: Linker, kinds: Kinds
    ) -> None:
        self._templates, self._settings, self._linker, self._kinds = (
            templates,
            settings,
            linker,
            kinds,
        )
        self._names: dict[str, int] = {}

    def on(self, relation: Relation, entry: Section) -> Iterator[TestNode]:
        inputs = self._linker.inputs
        for holder in (entry, *entry.named_sections("columns")):
            column = Section() if holder is entry else holder
            if column:
                inputs.problems += column.unknown_keys(COLUMN_KEYS, "a column")
            for key in TEST_KEYS:
                for item in holder.items_under(key):
                    place = item.place() if isinstance(item, Section) else holder.place(key)
                    with inputs.reporting(place):
                        if test := self._test(relation, column, item, place):
                            yield test

    def _test(
        self, relation: Relation, column: Section, item: Any, place: Place
    ) -> TestNode | None:
        kind, given = _kind_and_settings(item, place)
        if kind not in self._kinds.checks:
            raise ProjectError(f'unknown test "{kind}"{suggest(kind, self._kinds.checks)}')
        given = self._templates.render_values(given, place)
        arguments = {k: v for k, v in given.items() if k not in (*_CONFIG_KEYS, *_OTHER_KEYS)}
        arguments |= given.section("arguments")
        column_name = (
            arguments.pop("column_name", None) or given.get("column_name") or column.get("name")
        )
        self._check_arguments(kind, arguments, given, column_name)
        name = str(given.get("name") or self._name(kind, relation, str(column_name), arguments))

        draft = Draft(name, "test", place, (*relation.fqn[:-1], name), properties=given)
        draft.layers = [
            layer for key in TEST_KEYS for layer in self._settings.config_for(key, draft.fqn)
        ]
        inherited = {"tags": column.get("tags", [])}
        own = given.like({key: given[key] for key in _CONFIG_KEYS if key in given})
        draft.layers += [own, given.section("config")]
        draft.config = merged([inherited, *draft.layers])
        self._linker.inputs.problems += config_problems(draft, ())
        if not is_enabled(draft.config):
            return None

        inputs = [relation.key]
        if "to" in arguments:
            parent = self._relation(str(arguments["to"]), place)
            arguments["to"] = parent.ref.sql
            inputs.append(parent.key)
        is_name = not re.search(r'["(.|]', str(column_name)) or column.get("quote")
        value = identifier(str(column_name)) if is_name else f"({column_name})"
        where = draft.config.get("where")
        check = self._kinds.checks[kind](relation.ref, value, where, **arguments)
        linked = Linked(Query(check.bad_rows), list(dict.fromkeys(inputs)))
        if where or not is_name or arguments.get("quote") is False:  # These are SQL of the user's.
            linked = self._linker.link(check.bad_rows, Origin(place))
            if linked.query.sql != check.bad_rows.rstrip():
                check = replace(check, bad_rows=linked.query.sql, subject=None)
        return test_node(draft, linked, check, self._linker, relation.key)

    def _check_arguments(
        self, kind: str, arguments: dict[str, Any], given: Section, column: object
    ) -> None:
        parameters = _signature(self._kinds.checks[kind]).parameters.values()
        own = {each.name: each for each in parameters if each.kind is each.KEYWORD_ONLY}
        known = (*own, *_CONFIG_KEYS, *_OTHER_KEYS)
        if unknown := given.like(arguments).unknown_keys(known, f"the test {kind}"):
            raise ProjectError(unknown)
        for key in arguments.keys() - own.keys():
            raise ProjectError(f"`{key}` belongs under `config`, not under `arguments`")
        for key, parameter in own.items():
            if parameter.default is parameter.empty and key not in arguments:
                raise ProjectError(f"the test {kind} needs `{key}`")
        if not column:
            raise ProjectError(
                f"the test {kind} needs a column: put it under one, or give `column_name`"
            )

    def _relation(self, written: str, place: Place) -> Relation:
        if _RELATION_CALL.fullmatch(written):
            asked = self._templates.render(f"{{{{ {written} }}}}", place, None, True).answers
            written = next(".".join(name) for kind, *name in asked if kind in ("ref", "source"))
        node, _ = self._linker.resolve(tuple(name_parts(written)))
        if node is None:
            raise ProjectError([unknown_table(written, self._linker.names.values(), place)])
        return node

    def _name(self, kind: str, relation: Relation, column: str, arguments: dict[str, Any]) -> str:
        """As dbt names it, so that selectors keep working."""
        values = [column]
        for _, value in sorted(arguments.items()):
            values += map(str, value) if isinstance(value, list) else [str(value)]
        cleaned = "__".join(re.sub(r"[^0-9a-zA-Z_]+", "_", value) for value in values)
        prefix = "source_" if relation.kind == "source" else ""
        name = f"{prefix}{kind}_{relation.name.replace('.', '_')}_{cleaned}"
        count = self._names[name.lower()] = self._names.get(name.lower(), 0) + 1
        return name if count == 1 else f"{name}_{count}"


def _kind_and_settings(item: Any, place: Place) -> tuple[str, Section]:
    if isinstance(item, str):
        return item, Section.at(place, {})
    if isinstance(item, Section) and "test_name" in item:
        return str(item["test_name"]), item
    if not isinstance(item, Section) or len(item) != 1:
        hint = "Indent a test's settings under its name."
        raise ProjectError("a test is a name, or one name with its settings", hint=hint)
    kind = next(iter(item))
    return str(kind), item.section(kind)
