"""duckflow.yml, or dbt_project.yml in its place."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from duckflow.core.errors import Place
from duckflow.project.inputs import PROJECT_FILES, Inputs
from duckflow.project.yaml_files import Section, read_yaml

_FOLDERS = {
    "model-paths": "models", "seed-paths": "seeds", "test-paths": "tests", "macro-paths": "macros",
    "snapshot-paths": "snapshots", "schema-paths": "schemas",
}  # fmt: skip
_KEYS = (
    *_FOLDERS, "name", "version", "config-version", "profile", "vars", "models",
    "seeds", "snapshots", "sources", "tests", "data_tests", "clean-targets",
)  # fmt: skip
# Settings whose values are mappings, so that they are not taken for folders.
_MAPPING_SETTINGS = ("meta", "docs", "column_types", "snapshot_meta_column_names")


@dataclass(frozen=True)
class Settings:
    document: Section

    @classmethod
    def read(cls, inputs: Inputs) -> "Settings":
        name = next(filter(inputs.exists, PROJECT_FILES), None)
        document = read_yaml(inputs, name) if name else Section.at(Place(PROJECT_FILES[1]), {})
        if name != PROJECT_FILES[0]:
            inputs.problems += document.unknown_keys(_KEYS, "the project's settings")
        return cls(document)

    @property
    def is_dbt(self) -> bool:
        return self.document.file == PROJECT_FILES[0]

    @property
    def name(self) -> str | None:
        return self.document.get("name")

    def folders(self, key: str) -> list[str]:
        given = self.document.get(key, _FOLDERS[key])
        return [str(each).rstrip("/") for each in (given if isinstance(given, list) else [given])]

    def variables(self) -> dict[str, Any]:
        declared = self.document.section("vars")
        own = declared.get(self.name or "")
        return {**declared, **own} if isinstance(own, dict) else dict(declared)

    def config_for(self, key: str, fqn: tuple[str, ...]) -> list[Section]:
        """The settings under `models:` and the like that reach a node, the broadest first."""
        level: Any = self.document.section(key)
        # Without a project name there is no level for it.
        path = fqn if fqn[0] in level else fqn[1:]
        layers = []
        for step in (*path, None):
            if not isinstance(level, Section):
                break
            own = {
                name.removeprefix("+"): value
                for name, value in level.items()
                if name.startswith("+")
                or name in _MAPPING_SETTINGS
                or not isinstance(value, dict | None)
            }
            lines = {name.removeprefix("+"): line for name, line in level.lines.items()}
            layers.append(Section.at(level.place(), own, lines))
            level = level.get(step or "")
        return layers


def merged(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Later layers win, but tags and exports add up."""
    config: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if key in ("tags", "exports"):
                value = [
                    *config.get(key, ()),
                    *(value if isinstance(value, list | tuple) else [value]),
                ]
            elif key == "meta" and isinstance(value, dict):
                value = {**config.get(key, {}), **value}
            config[key] = value
    return config
