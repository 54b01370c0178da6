"""Render a template during a build, and note all that it read, so that it is run again in time."""

import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from duckflow.core import secrets
from duckflow.core.columns import Column
from duckflow.core.errors import DuckflowError, ProjectError
from duckflow.core.graph import (
    ExportNode,
    ModelNode,
    Node,
    Query,
    Ref,
    Relation,
    SourceNode,
    TestNode,
    UnitTest,
    names_of,
)
from duckflow.core.project import LoadedProject
from duckflow.core.protocols import Scripts
from duckflow.core.quoting import literal, names_after_from, without_semicolon
from duckflow.core.templates import Answer, Run, Template
from duckflow.project.dbt import external_files
from duckflow.project.jinja import manifest
from duckflow.project.jinja.scope import Rendering
from duckflow.project.jinja.templates import Templates
from duckflow.project.nodes import dialects
from duckflow.project.nodes.linking import Linked, Linker, Origin, require_known_refs
from duckflow.sql.statements import split


class RuntimeRenderer:
    def __init__(self, project: LoadedProject, templates: Templates) -> None:
        self.project, self._templates = project, templates
        self.rendered: dict[str, Query] = {}  # By key.
        self.invocation_id = str(uuid.uuid4())
        graph = project.graph
        paths = {k: n for k, n in graph.nodes.items() if isinstance(n, SourceNode) and not n.fqn[0]}
        relations = (node for node in graph.nodes.values() if isinstance(node, Relation))
        names = names_of(relations, tables_only=templates.context.inputs.rules.names_are_tables)
        self.linker = Linker(
            templates.context.inputs, project.target, names, {}, paths, adds_paths=False
        )

    @cached_property
    def graph(self) -> Mapping[str, Any]:
        return manifest.graph_of(self.project)

    def text(self, template: Template, node: Node | None, session: Scripts, run: Run) -> str:
        return self.render(template, BuildRuntime(self, session, run, node))[0]

    def query(self, node: ModelNode | TestNode, session: Scripts, run: Run) -> Query:
        template, runtime = node.query.template, BuildRuntime(self, session, run, node)
        assert template
        sql, rendering = self.render(template, runtime)
        if node.kind == "analysis":  # It need not be one query.
            return Query(sql)
        for kind, *name in rendering.answers:
            key = ".".join(name)
            if kind == "env" and f"the environment variable {key}" not in node.query.origins:
                rendering.varies = f"its template reads the environment variable {key}"
            if kind in ("ref", "source") and key not in (*node.inputs, node.key):
                asked = f"{kind}({', '.join(map(literal, name))})"
                raise ProjectError(
                    f"{asked} is only reached when the template runs, too late to order the build",
                    hint=f"Add this line to the file: -- depends_on: {{{{ {asked} }}}}",
                )
        own = node if isinstance(node, Relation) else None
        sql = dialects.in_duckdb(sql, node.settings, runtime.columns)
        sql = external_files.as_read_back(without_semicolon(sql), node.settings)
        query = runtime.note(self.linker.link(sql, Origin(template.place, template.text), own))
        if rendering.has_secret:
            secrets.remember_uses(query.sql, template.text)
        self.rendered[node.key] = replace(
            query,
            files=tuple(dict.fromkeys(runtime.files)),
            volatile=rendering.varies or runtime.volatile,
            viewable=query.viewable and not secrets.holds_secret(query.sql),
            origins=node.query.origins,
        )
        return self.rendered[node.key]

    def render(self, template: Template, runtime: "BuildRuntime") -> tuple[str, Rendering]:
        rendering = Rendering()
        sql = self._templates.run(template, rendering, runtime.run.incremental, runtime)
        require_known_refs(rendering, template, self.linker.names)
        return sql, rendering


@dataclass
class BuildRuntime:
    """The database and the build, for one rendering."""

    renderer: RuntimeRenderer
    session: Scripts
    run: Run
    node: Node | None
    unit_test: UnitTest | None = None
    files: list[str] = field(default_factory=list)
    volatile: str = ""

    @property
    def project(self) -> LoadedProject:
        return self.renderer.project

    @property
    def graph(self) -> Mapping[str, Any]:
        return self.renderer.graph

    @property
    def invocation_id(self) -> str:
        return self.renderer.invocation_id

    def overrides(self, kind: str) -> Mapping[str, Any]:
        return (self.unit_test.overrides.get(kind) if self.unit_test else None) or {}

    def ask(self, sql: str) -> Answer:
        return self.session.script(self._linked(sql))

    def columns(self, select: str) -> list[Column]:
        return self.session.columns(self._linked(select))

    def kind_of(self, ref: Ref) -> str | None:
        node, _ = self.renderer.linker.resolve(ref.parts)
        self._note_reading(node.key if node else ref.label)
        return self.session.kind_of(ref)

    def note(self, linked: Linked) -> Query:
        self.files += linked.query.files
        self.run.tables.extend(linked.query.foreign_tables)
        self.volatile = self.volatile or linked.query.volatile
        for key in linked.inputs:
            self._note_reading(key)
        return linked.query

    def _linked(self, sql: str) -> str:
        if [statement.only_reads for statement in split(sql)] == [True] and self.node:
            try:
                return self.note(self.renderer.linker.link(sql, Origin(self.node.place))).sql
            except DuckflowError:
                pass  # Running it will say what is wrong.
        self.volatile = self.volatile or "its template runs statements"
        self.run.tables.extend(names_after_from(sql))
        return sql

    def _note_reading(self, key: str) -> None:
        node, nodes = self.node, self.project.graph.nodes
        if node is None or key in node.inputs:
            return
        is_history = key == node.key and isinstance(node, ModelNode) and node.keeps_history
        is_behind_source = any(
            nodes[parent].kind == "source" and key in nodes[parent].inputs for parent in node.inputs
        )
        if not is_history and not is_behind_source:
            self.volatile = self.volatile or f"its template reads {key}, which it does not `ref`"
            if isinstance(other := nodes.get(key), Relation):
                self.run.tables.append(other.ref.parts)

    def register_external_models(self) -> None:
        """A database in memory starts empty, so an unselected model is read from its file."""
        graph, selected = self.project.graph, self.run.selected
        needed = graph.upstream(selected) - selected
        for export in graph.nodes.values():
            if isinstance(export, ExportNode) and export.is_external and export.inputs[0] in needed:
                model = graph.nodes[export.inputs[0]]
                assert isinstance(model, Relation)
                root = self.project.root / self.project.target.external_root
                path = os.path.join(root, os.path.expanduser(str(export.path)))
                path += "/**/*.*" if os.path.isdir(path) else ""
                if not self.session.kind_of(model.ref):
                    self.session.script(
                        f"create schema if not exists {model.ref._replace(name='').sql}; "
                        f"create view {model.ref.sql} as from {literal(path)}"
                    )
