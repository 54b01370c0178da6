"""Make the graph's nodes from drafts whose names and settings are known."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from duckflow.core import secrets
from duckflow.core.errors import Place, Problem, ProjectError
from duckflow.core.graph import Check, ExportNode, ModelNode, Query, Relation, SourceNode, TestNode
from duckflow.core.positions import place_of_word
from duckflow.core.project import Target
from duckflow.core.trace import digest
from duckflow.project.configs import DESCRIPTIVE
from duckflow.project.drafts import Draft
from duckflow.project.linking import Linked, Linker, Origin, unknown_table
from duckflow.project.python_steps import check_step
from duckflow.project.yaml_files import Section


@dataclass(frozen=True)
class Kinds:
    """What the other packages can do, for the loader to hold a project's settings against."""

    source_keys: Collection[str]
    check_source: Callable[[Mapping[str, Any]], None]
    export_keys: Collection[str]
    export_destinations: Collection[str]
    check_export: Callable[[Mapping[str, Any], Target], None]
    checks: Mapping[str, Callable[..., Check]]


def _settings(draft: Draft, *more: object) -> str:
    return digest(sorted((k, v) for k, v in draft.config.items() if k not in DESCRIPTIVE), *more)


def _placed(error: ProjectError, place_of: Callable[[str], Place]) -> ProjectError:
    """Messages about a setting start with its key in backticks."""
    key = str(error).partition("`")[2].partition("`")[0].partition(":")[0]
    return ProjectError(error.located(place_of(key)))


def source_node(draft: Draft, bare: Relation, linker: Linker, kinds: Kinds) -> SourceNode:
    if draft.kind == "seed":
        draft.config["path"] = draft.place.file
    path = draft.config.get("path", "")
    if not all(isinstance(each, str) for each in (path if isinstance(path, list) else [path])):
        raise ProjectError("`path` is a file, a folder, a pattern or a URL", draft.place_of("path"))
    try:
        kinds.check_source(draft.config)
    except ProjectError as error:
        raise _placed(error, draft.place_of) from None
    if "python" in draft.config:
        check_step(draft.config["python"], linker.inputs, draft.place_of("python"))
    definition = {
        **linker.definition,
        "settings": _settings(draft, bare.ref),
        "schema": digest(bare.schema and bare.schema.to_columns()),
    }
    return SourceNode(**{**vars(bare), "definition": definition, "config": draft.config})


def _linked(
    draft: Draft, linker: Linker, own: Relation | None, macros: str
) -> tuple[Linked, str | None]:
    """The draft's SQL with all of its inputs, and its SQL when it is incremental."""
    rendering, origin = draft.rendering, Origin(draft.place, draft.text)
    assert rendering is not None
    assert draft.text is not None
    keys, problems = [], []
    origins = {"SQL": digest(draft.text), **({"a macro": macros} if rendering.uses_macros else {})}
    for (kind, *name), answer in rendering.answers.items():
        if kind in ("var", "env") and not rendering.has_secret:
            origins[f"{'the environment ' * (kind == 'env')}variable {name[0]}"] = digest(answer)
        elif kind in ("ref", "source") and answer:
            keys.append(".".join(name))
        elif kind in ("ref", "source"):
            is_sql = draft.place.file.endswith(".sql")
            place = place_of_word(draft.place.file, draft.text, name[-1]) if is_sql else draft.place
            problems.append(unknown_table(".".join(name), linker.names.values(), place))
    if problems:
        raise ProjectError(problems)
    query, read = linker.link(rendering.sql, origin, own)
    if own and own.key in read and not _keeps_history(draft):
        raise ProjectError(f"{own.name} reads itself; only an incremental model may")
    again = rendering.incremental_sql and linker.link(rendering.incremental_sql, origin, own)
    if again and _keeps_history(draft):
        untracked, files = query.untracked or again.query.untracked, query.files + again.query.files
        query, read = replace(query, untracked=untracked, files=files), read + again.inputs
    inputs = [key for key in dict.fromkeys(read + keys) if not own or key != own.key]
    # A view would keep a secret in the database.
    viewable = query.viewable and not rendering.has_secret and not secrets.holds_secret(query.sql)
    query = replace(query, origins=origins, viewable=viewable)
    return Linked(query, inputs), again.query.sql if again and _keeps_history(draft) else None


def _keeps_history(draft: Draft) -> bool:
    return draft.config.get("materialized") == "incremental"


def model_node(draft: Draft, bare: Relation, linker: Linker, macros: str) -> ModelNode:
    (query, inputs), incremental_sql = _linked(draft, linker, bare, macros)
    materialized = (
        "snapshot" if draft.kind == "snapshot" else draft.config.get("materialized") or "view"
    )
    if materialized in ("view", "ephemeral") and not query.viewable:
        materialized = "table"
    definition = {
        **linker.definition,
        "SQL": digest(query.sql, incremental_sql),
        "settings": _settings(draft, bare.ref, materialized),
        "schema": digest(bare.schema and bare.schema.to_columns()),
    }
    return ModelNode(
        **{**vars(bare), "definition": definition, "inputs": tuple(inputs)},
        query=query,
        materialized=materialized,
        incremental_sql=incremental_sql,
    )


def sql_test_node(draft: Draft, linker: Linker, macros: str) -> TestNode:
    linked, _ = _linked(draft, linker, None, macros)
    return test_node(draft, linked, Check(linked.query.sql), linker)


def test_node(
    draft: Draft, linked: Linked, check: Check, linker: Linker, owner: str | None = None
) -> TestNode:
    return TestNode(
        name=draft.name,
        kind="test",
        place=draft.place,
        inputs=tuple(linked.inputs),
        definition={
            **linker.definition,
            "SQL": digest(linked.query.sql),
            "settings": _settings(draft),
        },
        config=draft.config,
        fqn=draft.fqn,
        tags=tuple(map(str, draft.config.get("tags", ()))),
        description=str(draft.properties.get("description") or ""),
        check=check,
        query=linked.query,
        owner=owner,
    )


def export_nodes(
    draft: Draft, model: Relation, linker: Linker, kinds: Kinds
) -> Iterator[ExportNode]:
    functions = set()
    for entry in draft.config.get("exports", ()):
        place = entry.place() if isinstance(entry, Section) else draft.place_of("exports")
        with linker.inputs.reporting(place):
            if not isinstance(entry, dict):
                raise ProjectError("an export holds keys and values, such as {path: out/orders}")
            settings = entry if isinstance(entry, Section) else Section.at(place, entry)
            if unknown := settings.unknown_keys(kinds.export_keys, "an export"):
                raise ProjectError(unknown)
            try:
                kinds.check_export(settings, linker.target)
            except ProjectError as error:
                raise _placed(error, settings.place) from None
            node = _export_node(settings, model, linker, kinds)
            if "python" in settings:
                check_step(settings["python"], linker.inputs, settings.place("python"))
                if node.name in functions and "where" in settings:  # Another route to it.
                    node = replace(node, name=f"{node.name} where {settings['where']}")
                functions.add(node.name)
            yield node


def _export_node(settings: Section, model: Relation, linker: Linker, kinds: Kinds) -> ExportNode:
    query, inputs = Query(""), [model.key]
    if where := settings.get("where"):
        sql = f"select * from {model.ref.sql} where ({where}\n)"
        query, inputs = linker.link(sql, Origin(settings.place("where")))
    select = query.sql or f"select * from {model.ref.sql}"
    destination = next(str(settings[key]) for key in kinds.export_destinations if key in settings)
    target = linker.target
    return ExportNode(
        name=str(settings.get("name") or secrets.redact(f"{model.name} -> {destination}")),
        kind="export",
        place=settings.place(),
        inputs=tuple(dict.fromkeys([model.key, *inputs])),
        definition={
            **linker.definition,
            "settings": digest(settings, target.name, target.external_root),
        },
        config=dict(settings),
        fqn=model.fqn,
        tags=model.tags,
        query=replace(query, sql=select),
    )


def clashes(nodes: Collection[Relation | TestNode | ExportNode]) -> Iterator[Problem]:
    """Nodes that share a name, a table or a destination."""
    seen: dict[object, Place] = {}
    for node in nodes:
        claims: dict[object, str] = {node.key.lower(): f'the name "{node.name}"'}
        if isinstance(node, Relation):
            claims[node.ref.sql.lower(), "table"] = f"the table {node.ref.label}"
        if isinstance(node, ExportNode) and "path" in node.config:
            claims[node.config["path"].rstrip("/"), "path"] = f"the path {node.config['path']}"
        for claim, what in claims.items():
            if claim in seen:
                yield Problem(f"{what} is also used at {seen[claim]}", node.place)
                break
            seen[claim] = node.place
