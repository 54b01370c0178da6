"""What goes with a relation besides its SQL: descriptions, constraints and hooks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from duckflow.core.errors import Place, ProjectError
from duckflow.core.fingerprint import digest
from duckflow.core.graph import Relation
from duckflow.core.settings.values import LIST
from duckflow.core.templates import Template
from duckflow.project.drafts.draft import Draft
from duckflow.project.files.yaml_files import Section
from duckflow.project.jinja.templates import Templates
from duckflow.project.nodes.hooks import hooks_of
from duckflow.project.nodes.linking import Linker, require_known_refs

_COLUMN_PROPERTIES = ("data_type", "constraints", "meta", "tags")
_CONSTRAINTS = ("not_null", "unique", "primary_key", "foreign_key", "check", "custom")


def description_of(entry: Section, templates: Templates, package: str) -> str:
    text = str(entry.get("description") or "")
    if "doc(" not in text and not templates.context.inputs.rules.renders_descriptions:
        return text
    return str(templates.render_values(text, entry.place("description"), package))


def column_properties(column: Section, templates: Templates, package: str) -> dict[str, Any]:
    given = {**column, **column.section("config")}
    own = column.like({key: given[key] for key in _COLUMN_PROPERTIES if key in given})
    rendered: Section = templates.render_values(own, column.place(), package)
    rendered.checked("constraints", LIST)
    return dict(rendered)


def with_hooks_and_constraints(
    node: Relation, draft: Draft, templates: Templates, linker: Linker
) -> Relation:
    """The node with its hooks and its foreign keys, which have inputs of their own."""
    definition, inputs, hooks = dict(node.definition), list(node.inputs), []
    is_built = node.kind != "source" and not node.is_ephemeral
    for hook, rendering in hooks_of(draft, templates) if is_built else ():
        require_known_refs(rendering, hook.template, linker.names)
        inputs += rendering.named
        context = (
            (templates.macros_digest, templates.context.variables) if hook.sql is None else None
        )
        definition["a hook"] = digest(definition.get("a hook"), rendering.sql, context)
        hooks.append(hook)
    if node.config.get("persist_docs"):
        definition["a description"] = digest(node.description, node.columns)
    if node.enforces_contract:

        def resolved(owner: Mapping[str, Any]) -> dict[str, Any]:
            given = owner.get("constraints") or ()
            return {
                **owner,
                "constraints": [_constraint(c, draft, templates, inputs) for c in given],
            }

        columns = {name: resolved(column) for name, column in node.column_properties.items()}
        config = resolved(node.config)
        settings = node.settings.replace(constraints=tuple(config["constraints"]))
        node = replace(node, column_properties=columns, config=config, settings=settings)
        definition["its contract"] = digest(columns, config["constraints"])
    if not hooks and definition == node.definition:
        return node
    keys = tuple(key for key in dict.fromkeys(inputs) if key != node.key)
    return replace(node, definition=definition, inputs=keys, hooks=tuple(hooks))


def _constraint(
    given: Any, draft: Draft, templates: Templates, inputs: list[str]
) -> dict[str, Any]:
    """With the table of a foreign key as SQL; its node is added to `inputs`."""
    place: Place = given.place() if isinstance(given, Section) else draft.properties.place()
    if not isinstance(given, Mapping) or given.get("type") not in _CONSTRAINTS:
        raise ProjectError(f"a constraint's `type` is one of {', '.join(_CONSTRAINTS)}", place)
    if given["type"] == "custom" and not given.get("expression"):
        raise ProjectError("a custom constraint needs an `expression`", place)
    if given["type"] != "foreign_key":
        return dict(given)
    table, _, listed = str(given.get("expression") or "").rpartition("(")
    table, columns = given.get("to") or table, given.get("to_columns") or [listed.rstrip(") ")]
    if not table or not all(columns):
        raise ProjectError("a foreign key needs `to` and `to_columns`", place)
    if table.lstrip().startswith(("ref(", "source(")):
        template = Template(f"{{{{ {table} }}}}", place, draft.package)
        rendering = templates.render(template)
        require_known_refs(rendering, template, {})
        inputs += rendering.named
        table = rendering.sql
    return {**given, "to": table, "to_columns": columns}
