"""Nodes as their files describe them, before they are linked to each other."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from duckflow.core.errors import Place
from duckflow.core.graph import Kind
from duckflow.core.templates import Question, Template
from duckflow.project.inputs import Inputs
from duckflow.project.scope import Rendering
from duckflow.project.settings import Settings, merged
from duckflow.project.yaml_files import Section

_SNAPSHOT = re.compile(
    r"\{%-?\s*snapshot\s+(\w+)\s*-?%\}(.*?)\{%-?\s*endsnapshot\s*-?%\}", re.DOTALL
)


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
    config: dict[str, Any] = field(default_factory=dict)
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

    def settle(self) -> None:
        self.config = merged([*self.layers, *self.overrides])

    @property
    def question(self) -> Question:
        """How a template asks for it."""
        return ("source", *self.fqn[-2:]) if self.kind == "source" else ("ref", self.name)

    def place_of(self, key: str) -> Place:
        """Where a setting was given."""
        layers, spellings = reversed([*self.layers, *self.overrides]), (key, key.replace("_", "-"))
        return next((each.place(k) for each in layers for k in spellings if k in each), self.place)


def file_drafts(inputs: Inputs, settings: Settings) -> Iterator[Draft]:
    """One for each file of a model, a seed, a snapshot, a test or an analysis."""
    kinds: list[tuple[Kind, tuple[str, ...]]] = [
        ("seed", (".csv",) if inputs.is_dbt else (".csv", ".tsv")),
        ("model", (".sql", ".py")),
        ("snapshot", (".sql",)),
        ("test", (".sql",)),
        ("analysis", (".sql",)),
    ]
    for kind, suffixes in kinds:
        for folder in settings.folders(f"{kind}-paths"):
            for file in inputs.under(folder, *suffixes):
                path = tuple(os.path.splitext(file[len(folder) + 1 :])[0].split("/"))
                draft = Draft(path[-1], kind, Place(file), (settings.name or "", *path))
                if kind == "seed":
                    yield draft
                elif kind != "test" or path[0] not in ("generic", "fixtures"):
                    with inputs.reporting(draft.place):
                        yield from _with_text(draft, inputs.read(file))


def _with_text(draft: Draft, text: str) -> Iterator[Draft]:
    if draft.place.file.endswith(".py"):
        from duckflow.project.python_models import python_draft

        yield from python_draft(draft, text)
        return
    blocks = list(_SNAPSHOT.finditer(text)) if draft.kind == "snapshot" else []
    for block in blocks:
        # Blank lines stand for what is above the block, so that lines keep their numbers.
        body = "\n" * text.count("\n", 0, block.start(2)) + block[2]
        yield Draft(block[1], draft.kind, draft.place, (*draft.fqn, block[1]), body)
    if not blocks:
        draft.text = text
        yield draft
