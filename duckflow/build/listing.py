"""ls and compile: the chosen nodes and their SQL."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

from duckflow.build.loading import Call, inspecting, load, renderer
from duckflow.core.errors import DataError, DuckflowError
from duckflow.core.graph import ModelNode, Node, Query, TestNode
from duckflow.core.project import LoadedProject
from duckflow.core.secrets import redact
from duckflow.core.templates import Run
from duckflow.project import selectors


def list_nodes(call: Call, select: Sequence[str], exclude: Sequence[str]) -> list[Node]:
    graph = load(call).graph
    chosen = selectors.with_beside(graph, select, exclude)
    return [node for key, node in {**graph.nodes, **graph.beside}.items() if key in chosen]


def compile_nodes(call: Call, select: Sequence[str], exclude: Sequence[str]) -> dict[Path, Node]:
    """Write the SQL of the chosen models, tests and analyses under target/compiled."""
    project, run = load(call), Run(call.listener.said, "compile")
    nodes = [node for node in list_nodes(call, select, exclude) if not getattr(node, "unit", None)]
    with ExitStack() as stack:
        runtime = cache(partial(renderer, project, call))
        session = cache(lambda: stack.enter_context(inspecting(project, call)))

        def render(node: ModelNode | TestNode) -> Query:
            try:
                return runtime().query(node, session(), run)
            except DuckflowError as error:
                raise DataError(error.located(node.place)) from None

        return write_compiled(project, nodes, render)


def write_compiled(
    project: LoadedProject,
    nodes: Iterable[Node],
    runtime: Callable[[ModelNode | TestNode], Query | None],
) -> dict[Path, Node]:
    """`runtime` gives the SQL of a node whose template asks the database."""
    written: dict[Path, Node] = {}
    top, made = project.target_dir / "compiled" / (project.name or ""), set()
    for node in nodes:
        if isinstance(node, ModelNode | TestNode) and (
            query := runtime(node) if node.query.template else node.query
        ):
            # Folders outside the project, and names from YAML, stay inside `target`.
            parts = [part for part in node.place.file.split("/") if part not in ("", "..")]
            if parts[-1] not in (f"{node.name}.sql", f"{node.name}.py"):
                parts.append(node.name.replace("/", "_").replace("\\", "_")[:200] + ".sql")
            path = top.joinpath(*parts)
            if path.parent not in made:
                path.parent.mkdir(parents=True, exist_ok=True)
                made.add(path.parent)
            path.write_text(redact(query.sql).strip() + "\n", encoding="utf-8")
            written[path] = node
    return written
