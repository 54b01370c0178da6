"""Load a project, from the cache if nothing that it was made from has changed."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duckflow.core.errors import ProjectError
from duckflow.core.project import LoadedProject
from duckflow.core.trace import digest
from duckflow.disk import cache
from duckflow.project.inputs import TARGET_DIR, Inputs, Seen

if TYPE_CHECKING:
    from duckflow.project.assembly import Assembly
    from duckflow.project.nodes import Kinds


def load(
    root: Path, target: str | None, variables: Mapping[str, Any], kinds: Callable[[], "Kinds"]
) -> LoadedProject:
    """Problems that leave the target known are in the result; the others are raised."""
    file = root / TARGET_DIR / "cache" / f"project-{digest(target)}"
    call = digest(str(root), variables)
    known: tuple[str, Seen, LoadedProject] | None = cache.load(file)
    if known and known[0] == call and known[1].still_holds():
        return known[2]
    inputs = Inputs(root, cache.Memo(file.with_name("parsed")))
    loaded = _assembly(inputs, target, variables, kinds()).project()
    inputs.memo.save()
    if inputs.seen.can_be_kept:
        cache.save(file, (call, inputs.seen, loaded))
    return loaded


def render(project: LoadedProject, text: str, variables: Mapping[str, Any], kinds: "Kinds") -> str:
    """An ad hoc template, in the project's scope."""
    from duckflow.core.errors import Place
    from duckflow.core.graph import Relation
    from duckflow.project.linking import unknown_table

    memo = cache.Memo(project.target_dir / "cache" / "parsed")
    templates = _assembly(
        Inputs(project.root, memo), project.target.name, variables, kinds
    ).templates
    relations = [node for node in project.graph.nodes.values() if isinstance(node, Relation)]
    for node in relations:
        question = ("source", *node.fqn[-2:]) if node.kind == "source" else ("ref", node.name)
        templates.world.refs[question] = node.ref
    rendering = templates.render(text, Place("query"), None, names_known=True)
    for (kind, *name), answer in rendering.answers.items():
        if kind in ("ref", "source") and not answer:
            raise ProjectError([unknown_table(".".join(name), relations, Place("query"))])
    return rendering.sql


def _assembly(
    inputs: Inputs, target: str | None, variables: Mapping[str, Any], kinds: "Kinds"
) -> "Assembly":
    from duckflow.project.assembly import Assembly

    try:
        return Assembly(inputs, target, variables, kinds)
    except ProjectError as error:
        raise ProjectError([*inputs.problems, *error.problems]) from None
