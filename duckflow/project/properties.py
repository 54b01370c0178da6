"""The YAML files beside the models: sources, and what is said of models, seeds and snapshots."""

from collections.abc import Collection, Iterator, Mapping

from duckflow.core import secrets
from duckflow.core.errors import Place, Problem, suggest
from duckflow.project.drafts import Draft
from duckflow.project.inputs import Inputs
from duckflow.project.settings import Settings
from duckflow.project.templates import Templates
from duckflow.project.yaml_files import Section, read_yaml

TEST_KEYS = ("data_tests", "tests")
_TOP_KEYS = ("version", "sources", "models", "seeds", "snapshots", "anchors", *TEST_KEYS)
_SHARED_KEYS = ("name", "description", "config", "meta", "tags")
_RELATION_KEYS = (*_SHARED_KEYS, *TEST_KEYS, "columns", "exports", "docs")
_SOURCE_KEYS = (*_SHARED_KEYS, "tables", "schema", "database", "loader")
COLUMN_KEYS = (*_SHARED_KEYS, *TEST_KEYS, "data_type", "quote")
_HARMLESS_HEADERS = ("accept", "accept-encoding", "accept-language", "content-type", "user-agent")


def yaml_documents(inputs: Inputs, settings: Settings) -> Iterator[Section]:
    keys = ("model-paths", "seed-paths", "snapshot-paths", "test-paths")
    for folder in dict.fromkeys(folder for key in keys for folder in settings.folders(key)):
        for file in inputs.under(folder, ".yml", ".yaml"):
            with inputs.reporting(Place(file)):
                document = read_yaml(inputs, file)
                inputs.problems += document.unknown_keys(_TOP_KEYS, "a file of properties")
                yield document


def source_drafts(
    document: Section, templates: Templates, settings: Settings, source_keys: Collection[str]
) -> Iterator[Draft]:
    inputs = templates.world.inputs
    for source in document.named_sections("sources"):
        inputs.problems += source.unknown_keys((*_SOURCE_KEYS, *source_keys), "a source")
        for table in source.named_sections("tables"):
            known = (*_RELATION_KEYS, "identifier", *source_keys)
            inputs.problems += table.unknown_keys(known, "a source's table")
            fqn = (settings.name or "", str(source["name"]), str(table["name"]))
            draft = Draft(".".join(fqn[1:]), "source", table.place(), fqn, properties=table)
            draft.layers = settings.config_for("sources", fqn)
            with inputs.reporting(draft.place):
                for entry in (source, table):
                    own = (*source_keys, "schema", "database", "identifier")
                    draft.layers += _layers(entry, own, templates)
            for layer in draft.layers:
                _remember_secrets(layer)
            yield draft


def _remember_secrets(layer: Section) -> None:
    secrets.remember_within(layer)
    for name, value in layer.section("headers").items():
        if name.lower() not in _HARMLESS_HEADERS:
            secrets.remember(str(value))
            secrets.remember(str(value).rpartition(" ")[2])  # What follows "Bearer".


def describe(
    document: Section,
    drafts: Mapping[tuple[str, str], Draft],
    templates: Templates,
    settings: Settings,
) -> Iterator[Draft]:
    """Give drafts (by kind and name) their entries. Yields the snapshots that only YAML defines."""
    inputs = templates.world.inputs
    kinds = {
        "models": "model",
        "seeds": "seed",
        "snapshots": "snapshot",
        **dict.fromkeys(TEST_KEYS, "test"),
    }
    for key, kind in kinds.items():
        for entry in document.named_sections(key):
            name = str(entry["name"])
            draft = drafts.get((kind, name))
            if draft is None and kind == "snapshot" and "relation" in entry:
                text = f"select * from {{{{ {entry['relation']} }}}}"
                draft = Draft(name, "snapshot", entry.place(), (settings.name or "", name), text)
                draft.layers = settings.config_for("snapshots", draft.fqn)
                yield draft
            inputs.problems += entry.unknown_keys((*_RELATION_KEYS, "relation"), f"a {kind}")
            if draft is None:
                advice = suggest(name, (other for each, other in drafts if each == kind))
                inputs.problems.append(
                    Problem(f'there is no {kind} "{name}"{advice}', entry.place())
                )
            elif draft.properties:
                message = f"{name} is also described at {draft.properties.place()}"
                inputs.problems.append(Problem(message, entry.place()))
            else:
                draft.properties = entry
                with inputs.reporting(entry.place()):
                    draft.layers += _layers(entry, (), templates)


def _layers(entry: Section, own_keys: Collection[str], templates: Templates) -> list[Section]:
    own = entry.like(
        {k: v for k, v in entry.items() if k in ("tags", "meta", "exports", *own_keys)}
    )
    layers = (layer for layer in (own, entry.section("config")) if layer)
    return [templates.render_values(layer, entry.place()) for layer in layers]
