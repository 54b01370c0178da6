"""diff, profile, and the previews of a build: looking at data."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import chdir, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from duckflow.api import building
from duckflow.api.checking import steps_of
from duckflow.api.projects import Call, inspecting, load, load_for_reading
from duckflow.api.querying import Console
from duckflow.build import builder
from duckflow.core.errors import DataError, ProjectError
from duckflow.core.graph import OWN_SCHEMA, Graph, ModelNode, Ref, Relation, TestNode
from duckflow.core.outcome import Listener, Report
from duckflow.core.project import IN_MEMORY, LoadedProject
from duckflow.core.protocols import Session
from duckflow.core.quoting import literal
from duckflow.core.templates import Hook
from duckflow.engines.duckdb_engine import DuckDBEngine
from duckflow.engines.onlooker import PUBLISHED
from duckflow.insight import profiling
from duckflow.insight.comparing import Difference, compare
from duckflow.insight.lineage import locate
from duckflow.parsing.statements import split


def diff_files(call: Call, old: str, new: str, key: Sequence[str]) -> Difference:
    with closing(Console(call)) as console, console.resolving() as resolver:
        one, other = ((path, resolver.resolve(f"from {literal(path)}")) for path in (old, new))
        return compare(console.visitor, one, other, key)


def diff(call: Call, name: str, key: Sequence[str] = (), against: str | None = None) -> Difference:
    """The published table and its pending version, or its tables in `against` and here."""
    project = load(call)
    node = _relation(project.graph, name)
    other = load(replace(call, target=against)) if against else project
    old = _built_table(other, call, _relation(other.graph, name))
    key = key or _tested_key(project.graph, node)
    if against:
        _built_table(project, call, node)
        names = f"{node.name} in {against}", f"{node.name} in {project.target.name}"
        return _compare(_beside(project, other), call, old, node.ref, names, key)
    with _built_aside(project, call, node) as aside:
        return _compare(aside, call, old, node.ref, (f"{node.name} as published", "pending"), key)


def _compare(
    project: LoadedProject,
    call: Call,
    old: Ref,
    new: Ref,
    names: tuple[str, str],
    key: Sequence[str],
) -> Difference:
    is_beside = project.target.attachment(PUBLISHED) and not project.target.attachment(
        old.database or ""
    )
    old = old._replace(database=PUBLISHED) if is_beside else old
    with inspecting(project, call) as visitor:
        return compare(visitor, (names[0], f"from {old.sql}"), (names[1], f"from {new.sql}"), key)


def _relation(graph: Graph, name: str) -> Relation:
    node, column = locate(graph, name)
    if column:
        raise ProjectError(f'"{name}" is a column', hint=f"Name the model: {node.name}")
    return node


def _built_table(project: LoadedProject, call: Call, node: Relation) -> Ref:
    with inspecting(project, call) as visitor:
        if not visitor.kind_of(node.ref):
            raise DataError(f'{node.name} has not been built in the target "{project.target.name}"')
    return node.ref


def _tested_key(graph: Graph, node: Relation) -> list[str]:
    """A column that a test holds to be unique, or the key of an incremental model."""
    for test in map(graph.nodes.__getitem__, graph.dependents[node.key]):
        is_own = isinstance(test, TestNode) and test.owner == node.key and not test.check.where
        if is_own and isinstance(test, TestNode) and (test.check.unique or "").startswith('"'):
            return [(test.check.unique or "")[1:-1].replace('""', '"')]
    key = node.config.get("unique_key") if node.kind == "model" else None
    return [key] if isinstance(key, str) else list(key or ())


def _beside(
    project: LoadedProject, published: LoadedProject, path: str | None = None
) -> LoadedProject:
    """The project, at `path` if one is given, with another's database attached for reading."""
    target = project.target
    attached = [{**entry, "read_only": True} for entry in target.attach]
    if published.target.path != (path or target.path):
        attached.append(
            {"alias": PUBLISHED, "type": "duckdb", "path": published.target.path, "read_only": True}
        )
    return replace(
        project, target=replace(target, path=path or target.path, attach=tuple(attached))
    )


@contextmanager
def _built_aside(project: LoadedProject, call: Call, node: Relation) -> Iterator[LoadedProject]:
    """Build what is pending, up to the node, in a database that shows the rest as published."""
    graph = project.graph
    needed = graph.upstream([node.key])
    request = replace(
        building.request_for(project, building.BuildOptions()), selected=frozenset(needed)
    )
    pending = frozenset(steps_of(project, call, request))
    nodes = {
        key: replace(each, hooks=tuple(_own_changes(each)))
        for key, each in graph.nodes.items()
        if key in needed and isinstance(each, Relation)
    }
    for key in pending:
        if isinstance(each := graph.nodes[key], Relation) and any(
            h.sql is None for h in each.hooks
        ):
            raise DataError(
                f"{key} has a hook that only a real build can render",
                hint="Build it in another target, and use --against.",
            )
    hooks = tuple(hook for hook in project.hooks if hook.defines_functions)
    assert project.target.path != IN_MEMORY  # Nothing is published there.
    project.target_dir.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=project.target_dir) as folder:
        aside = _beside(
            project, project, os.path.join(folder, os.path.basename(project.target.path))
        )
        aside = replace(
            aside, graph=replace(graph, nodes=nodes), hooks=hooks, target_dir=Path(folder)
        )
        engine = DuckDBEngine(aside, call.listener.said)
        wiring = building.wiring_for(project, replace(call, listener=Listener()), engine)
        try:
            _show_published(engine.session(), [nodes[key] for key in pending])
        except BaseException:
            engine.close(verified=False)
            raise
        with chdir(project.root):
            report = builder.build(aside, replace(request, selected=pending), wiring)
        if not report.ok:
            raise DataError(problem for each in report.nodes for problem in each.problems)
        yield aside


def _own_changes(node: Relation) -> Iterator[Hook]:
    """Its hooks, less the statements that could write anywhere but to its own table."""
    table = rf'(\S+\.)?"?{re.escape(node.ref.name)}"?(?!\w)'
    changes = re.compile(
        rf"(?i)\b(update|delete\s+from|(insert|merge)\s+into|alter\s+table)\s+{table}"
    )
    for hook in node.hooks:
        own = [each.text for each in split(hook.sql or "") if changes.search(each.text)]
        if own:
            yield replace(hook, sql=";\n".join(f"{text}\n" for text in own))


def _show_published(session: Session, pending: Sequence[Relation]) -> None:
    """A view of each published relation, and a copy of the history that is to be added to."""
    own = {node.ref[:2]: node for node in pending}
    listed = session.rows(
        "select table_schema, table_name from information_schema.tables "
        f"where table_catalog = {literal(PUBLISHED)} "
        f"and (table_schema <> {literal(OWN_SCHEMA)} or contains(table_name, ':'))"
    )
    for schema, name in listed:
        ref, node = Ref(schema, name), own.get((schema, name))
        session.create_schema(ref)
        select = f"from {ref._replace(database=PUBLISHED).sql}"
        if isinstance(node, ModelNode) and node.keeps_history:
            session.create_table(ref, select)
        else:
            session.create_view(ref, select)


def profile(call: Call, name: str) -> profiling.Profile:
    """Of a model, a source, or files."""
    graph = load_for_reading(call).graph
    node = graph.resolve(tuple(name.split(".")))
    if node is None and graph.nodes and not any(sign in name for sign in "./*\\"):
        node = _relation(graph, name) if not (call.required_root() / name).exists() else None
    with (
        closing(Console(call)) as console,
        console.selecting(f"from {node.ref.sql if node else literal(name)}") as select,
    ):
        return profiling.profile(console.visitor, select or "")


def previews(call: Call, report: Report, rows: int | None, explain: bool) -> Iterator[str]:
    """The first rows, and DuckDB's plan, of each relation that the build has left standing."""
    graph = load_for_reading(call).graph
    with closing(Console(call)) as console:
        for outcome in report.nodes:
            node = graph.nodes.get(outcome.name)
            if (
                not isinstance(node, Relation)
                or outcome.kind == "test"
                or outcome.status in ("failed", "warned", "skipped")
            ):
                continue
            is_sql = isinstance(node, ModelNode) and node.python is None and not node.query.template
            statements = [f"from {node.ref.sql} limit {rows}"] if rows else []
            statements += (
                [f"explain {node.query.sql}"]
                if explain and is_sql and isinstance(node, ModelNode)
                else []
            )
            for sql in statements:
                yield f"\n{node.name}\n"
                try:
                    yield from console.text(sql, "table")
                except DataError as error:  # A source that is only declared, say.
                    yield f"{error}\n"
