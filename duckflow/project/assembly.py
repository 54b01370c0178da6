"""Read every file of a project, and make its graph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from duckflow import __version__
from duckflow.core import secrets
from duckflow.core.errors import Place
from duckflow.core.graph import ExportNode, Graph, Node, Relation, TestNode, names_of
from duckflow.core.positions import place_of_word
from duckflow.core.project import LoadedProject, Target
from duckflow.core.trace import digest
from duckflow.project import nodes
from duckflow.project.configs import config_problems, is_enabled, table_of
from duckflow.project.declared_tests import DeclaredTests
from duckflow.project.drafts import Draft, file_drafts
from duckflow.project.inputs import TARGET_DIR, Inputs
from duckflow.project.linking import Linker
from duckflow.project.nodes import Kinds
from duckflow.project.ordering import ordered
from duckflow.project.profiles import read_target
from duckflow.project.properties import describe, source_drafts, yaml_documents
from duckflow.project.schemas import read_schemas
from duckflow.project.scope import World
from duckflow.project.settings import Settings, merged
from duckflow.project.templates import Templates
from duckflow.project.yaml_files import Section

# DuckDB settings that change how long a query takes, and nothing else.
_TUNING = {"threads", "memory_limit", "max_memory", "temp_directory", "max_temp_directory_size"}


class Assembly:
    """Raises a ProjectError only where nothing more can be read; other problems are collected."""

    def __init__(
        self, inputs: Inputs, target: str | None, variables: Mapping[str, Any], kinds: Kinds
    ) -> None:
        self._inputs, self._kinds = inputs, kinds
        self._settings = settings = Settings.read(inputs)
        macros = {
            file: inputs.read(file)
            for folder in settings.folders("macro-paths")
            for file in inputs.under(folder, ".sql")
        }
        world = World(inputs, dict(variables))
        self.templates = Templates(world, macros)
        self._profile, self._target = read_target(self.templates, settings, target)
        world.target = _target_value(self._target, self._profile)
        declared = settings.document.like(settings.variables())
        world.variables |= self.templates.render_values(declared, declared.place()) | dict(
            variables
        )

    def project(self) -> LoadedProject:
        inputs, target = self._inputs, self._target
        secrets.remember_within(self.templates.world.variables)  # Python steps get them all.
        drafts = self._drafts()
        self._configure(drafts)
        schemas = read_schemas(
            inputs, self._settings, [each for each in drafts if each.kind != "test"]
        )
        drafts = [draft for draft in drafts if is_enabled(draft.config)]
        bare = {id(d): self._bare(d, schemas.get(d.name)) for d in drafts if d.kind != "test"}
        results = sorted(item for item in target.settings.items() if item[0].lower() not in _TUNING)
        definition = {"the target or duckflow's version": digest(results, __version__)}
        linker = Linker(inputs, target, names_of(bare.values()), definition)
        made = self._nodes(drafts, bare, linker)
        inputs.problems += nodes.clashes(made)
        by_key: dict[str, Node] = {n.key: n for n in [*linker.quoted_paths.values(), *made]}
        graph = Graph(ordered(by_key, inputs.problems))
        return LoadedProject(
            inputs.root,
            self._settings.name or self._profile,
            target,
            graph,
            inputs.root / TARGET_DIR,
            tuple(dict.fromkeys(inputs.problems)),
            tuple(dict.fromkeys(linker.unknown)),
            variables=self.templates.world.variables,
        )

    def _drafts(self) -> list[Draft]:
        inputs, settings, templates = self._inputs, self._settings, self.templates
        drafts = list(file_drafts(inputs, settings))
        for draft in drafts:
            keys = ("data_tests", "tests") if draft.kind == "test" else (f"{draft.kind}s",)
            with inputs.reporting(draft.place):
                layers = (layer for key in keys for layer in settings.config_for(key, draft.fqn))
                draft.layers = [
                    templates.render_values(layer, layer.place()) for layer in layers if layer
                ]
        by_name: dict[tuple[str, str], Draft] = {
            (draft.kind, draft.name): draft for draft in drafts
        }
        sources: list[Draft] = []
        for document in yaml_documents(inputs, settings):
            with inputs.reporting(document.place()):
                sources += source_drafts(document, templates, settings, self._kinds.source_keys)
            with inputs.reporting(document.place()):
                drafts += describe(document, by_name, templates, settings)
        return sources + drafts

    def _configure(self, drafts: list[Draft]) -> None:
        """A template's config can rename its table, so those that name it are rendered again."""
        refs = self.templates.world.refs
        for draft in drafts:
            draft.config = merged(draft.layers)
            if draft.kind != "test":
                refs[draft.question] = table_of(draft, self._target)
        for draft in drafts:
            self._render(draft, names_known=False)
            if draft.rendering and draft.text and (inline := draft.rendering.config):
                lines = {key: place_of_word("", draft.text, key).line or 1 for key in inline}
                draft.layers.append(Section.at(draft.place, inline, lines))
                draft.config = merged(draft.layers)
        refs.clear()
        for draft in filter(lambda draft: is_enabled(draft.config), drafts):
            self._inputs.problems += config_problems(draft, self._kinds.source_keys)
            if draft.kind != "test":
                refs[draft.question] = table_of(draft, self._target)
        for draft in drafts:
            if draft.rendering and not self.templates.is_current(draft.rendering, names_known=True):
                self._render(draft, names_known=True)

    def _render(self, draft: Draft, names_known: bool) -> None:
        draft.rendering = None
        if draft.text is not None and is_enabled(draft.config):
            own = None if draft.kind == "test" else draft.question
            with self._inputs.reporting(draft.place):
                draft.rendering = self.templates.render(draft.text, draft.place, own, names_known)

    def _bare(self, draft: Draft, schema: Any) -> Relation:
        """The node without its SQL, which is all that others need to name it."""
        columns = {}
        with self._inputs.reporting(draft.place):
            entries = draft.properties.named_sections("columns")
            columns = {str(each["name"]): str(each.get("description") or "") for each in entries}
        return Relation(
            name=draft.name,
            kind=draft.kind,
            place=draft.place if draft.place.line else Place(draft.place.file, 1),
            config=draft.config,
            fqn=draft.fqn,
            tags=tuple(map(str, draft.config.get("tags", ()))),
            description=str(draft.properties.get("description") or ""),
            ref=self.templates.world.refs[draft.question],
            schema=schema,
            columns=columns,
        )

    def _nodes(
        self, drafts: list[Draft], bare: Mapping[int, Relation], linker: Linker
    ) -> list[Relation | TestNode | ExportNode]:
        kinds, macros = self._kinds, self.templates.macros_digest
        declared = DeclaredTests(self.templates, self._settings, linker, kinds)
        made: list[Relation | TestNode | ExportNode] = []
        for draft in drafts:
            relation = bare.get(id(draft))
            with self._inputs.reporting(replace(draft.place, line=draft.place.line or 1)):
                if relation is None:
                    made += [nodes.sql_test_node(draft, linker, macros)] if draft.rendering else []
                    continue
                made.append(relation)  # It stays so if its SQL has a problem.
                if draft.text is None:
                    made[-1] = nodes.source_node(draft, relation, linker, kinds)
                elif draft.rendering:
                    made[-1] = nodes.model_node(draft, relation, linker, macros)
            if relation:
                with self._inputs.reporting(draft.place):
                    made += declared.on(relation, draft.properties)
                made += nodes.export_nodes(draft, relation, linker, kinds)
        return made


def _target_value(target: Target, profile: str | None) -> dict[str, Any]:
    """What templates see as `target`."""
    shown = ("name", "type", "schema", "database", "path", "threads", "external_root")
    return {"profile_name": profile, "target_name": target.name} | {
        k: getattr(target, k) for k in shown
    }
