"""Nodes as their files describe them, before they are linked to each other."""

from dataclasses import dataclass, field
from typing import Any

from duckflow.core.errors import Place, Problem
from duckflow.core.graph import Kind
from duckflow.core.settings.nodes import NodeSettings
from duckflow.core.templates import Question, Template
from duckflow.project.files.project_file import merged
from duckflow.project.files.yaml_files import Section
from duckflow.project.jinja.scope import Rendering


@dataclass
class Draft:
    name: str
    kind: Kind
    place: Place
    fqn: tuple[str, ...]
    text: str | None = None  # Its template, where it has SQL.
    layers: list[Section] = field(default_factory=list)  # Its settings, the broadest first.
    properties: Section = field(default_factory=Section)  # Its entry in a YAML file.
    rendering: Rendering | None = None
    config: dict[str, Any] = field(default_factory=dict)  # The layers, merged.
    settings: NodeSettings = field(default_factory=NodeSettings)
    problems: list[Problem] = field(default_factory=list)  # Of its settings.
    shared_layers: int = 0  # How many of the layers are a folder's, or a group of sources'.
    # What the project says of a package's node, which wins over all that the package says.
    overrides: list[Section] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)  # Names that only its template has.
    own_settings: tuple[str, ...] = ()  # Those that only a Python model has.

    @property
    def package(self) -> str:
        return self.fqn[0]

    @property
    def is_relation(self) -> bool:
        return self.kind not in ("test", "analysis")

    @property
    def template(self) -> Template:
        own = self.question if self.is_relation else None
        return Template(self.text or "", self.place, self.package, own, self.values)

    def merge_layers(self) -> None:
        self.config = merged([*self.layers, *self.overrides])

    @property
    def question(self) -> Question:
        """How a template asks for it."""
        return ("source", *self.fqn[-2:]) if self.kind == "source" else ("ref", self.name)

    def sets_itself(self, key: str) -> bool:
        return any(key in layer for layer in self.layers[self.shared_layers :])

    def place_of(self, key: str) -> Place:
        """Where a setting was given."""
        layers, spellings = reversed([*self.layers, *self.overrides]), (key, key.replace("_", "-"))
        return next(
            (layer.place(k) for layer in layers for k in spellings if k in layer), self.place
        )
