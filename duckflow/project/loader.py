"""Load a project, from the cache if nothing that it was made from has changed."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duckflow.core.errors import ProjectError
from duckflow.core.fingerprint import digest
from duckflow.core.project import Choices, LoadedProject
from duckflow.project.files.inputs import TARGET_DIR, Inputs, Seen
from duckflow.state import cache

if TYPE_CHECKING:
    from duckflow.project.assembly import Assembly
    from duckflow.project.jinja.templates import Templates
    from duckflow.project.renderer import RuntimeRenderer


def load(
    root: Path,
    target: str | None,
    variables: Mapping[str, Any],
    choices: Choices,
) -> LoadedProject:
    """Problems that leave the target known are in the result; the others are raised."""
    file = root / TARGET_DIR / "cache" / f"project-{digest(target)}"
    call = digest(str(root), variables, choices)
    known: tuple[str, Seen, LoadedProject] | None = cache.load(file)
    if known and known[0] == call and known[1].still_holds():
        return known[2]
    inputs = Inputs(root, cache.Memo(file.with_name("parsed")), choices)
    loaded = _assembly(inputs, target, variables).project()
    if loaded.target.prefix:
        alone = Inputs(root, inputs.memo, replace(choices, as_if_alone=True))
        loaded = _defined_as(loaded, _assembly(alone, target, variables).project())
    inputs.memo.save()
    if inputs.seen.can_be_kept:
        cache.save(file, (call, inputs.seen, loaded))
    return loaded


def _defined_as(project: LoadedProject, alone: LoadedProject) -> LoadedProject:
    """A second target in the file moves the sources. That must not count as an edit of a model."""
    nodes = {
        key: replace(node, definition=alone.graph.nodes.get(key, node).definition)
        for key, node in project.graph.nodes.items()
    }
    return replace(project, graph=replace(project.graph, nodes=nodes))


def renderer(project: LoadedProject, variables: Mapping[str, object]) -> "RuntimeRenderer":
    from duckflow.project.data_tests.unit_queries import ProjectRenderer

    return ProjectRenderer(project, _templates(project, variables))


def _templates(project: LoadedProject, variables: Mapping[str, object]) -> "Templates":
    from duckflow.core.graph import Relation

    inputs = Inputs(
        project.root, cache.Memo(project.target_dir / "cache" / "parsed"), project.choices
    )
    templates = _assembly(inputs, project.target.name, variables).templates
    templates.context.texts |= project.texts
    for node in project.graph.nodes.values():
        if isinstance(node, Relation):
            question = ("source", *node.fqn[-2:]) if node.kind == "source" else ("ref", node.name)
            templates.context.refs[question] = node.ref
    return templates


def _assembly(inputs: Inputs, target: str | None, variables: Mapping[str, object]) -> "Assembly":
    from duckflow.project.assembly import Assembly

    try:
        return Assembly(inputs, target, variables)
    except ProjectError as error:
        raise ProjectError([*inputs.problems, *error.problems]) from None
