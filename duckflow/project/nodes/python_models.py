"""The node of a Python model: the tables and files that its code is seen to read."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os.path import relpath

from duckflow.core.errors import EngineError, ProjectError
from duckflow.core.fingerprint import digest
from duckflow.core.graph import ModelNode, Query
from duckflow.project.drafts.draft import Draft
from duckflow.project.nodes.linking import Linker, Origin
from duckflow.project.python.imports import local_modules
from duckflow.project.python.locating import module_folders
from duckflow.sql.references import read_sql

_QUERY = re.compile(r"(?is)^\s*from\b.*|\b(?:with|select)\b.*")
_PATH = re.compile(r"(?:^|')([^'\n\0]*[./][^'\n\0]*)(?:$|')")
_NAMED_TABLE = re.compile(r"/\*(\w+)=(.*?)=\1\*/", re.DOTALL)


def python_node(node: ModelNode, draft: Draft, linker: Linker) -> ModelNode:
    """`node` is what its template has made."""
    assert draft.rendering
    if draft.rendering.config.get("materialized") in ("view", "ephemeral"):
        message = "a Python model is a table or incremental: a view cannot run it"
        raise ProjectError(message, draft.place_of("materialized"))
    inputs, root = linker.inputs, linker.inputs.root
    folders = module_folders(root, linker.target)
    modules = local_modules(root / draft.place.file, folders, inputs.exists)
    trees = [module.tree for module in modules.values()]
    strings = [text for tree in trees for text in _strings_in(tree)]
    tables, selects = list(_tables_in_sql(strings, trees, node, linker)), {}
    files: list[str] = []
    volatile = "" if node.settings.pure else "it runs Python, and is not `pure`"
    for key, table in sorted(_NAMED_TABLE.findall(draft.rendering.sql)):
        query, read = linker.link(f"select * from {table}", Origin(draft.place), node)
        selects[key], volatile = query.sql, volatile or query.volatile
        files += query.files  # A source may stand for files, as in dbt-duckdb.
        tables += (parent for parent in read if parent != node.key)
    text = inputs.read(draft.place.file)
    definition = {
        **{name: value for name, value in node.definition.items() if name != "SQL"},
        "what it reads": digest(selects),
        "meta": digest(node.settings.meta if "meta" in text else None),
        **{relpath(path, root): digest(module.text) for path, module in modules.items()},
    }
    may_sort = any(re.search(b"(?i)sort|order\\b", module.text) for module in modules.values())
    query = Query(
        text, tuple(files), volatile, "sorted" * may_sort, reads_order=True, viewable=False
    )
    return replace(
        node,
        inputs=tuple(dict.fromkeys([*node.inputs, *tables])),
        definition=definition,
        query=query,
        materialized="table" if node.is_view else node.materialized,
        python=selects,
        texts=tuple(path for string in strings for path in _PATH.findall(string)),
    )


def _strings_in(tree: ast.Module) -> Iterator[str]:
    """With `from` before the argument of session.table("..."), and without docstrings."""
    nodes = list(ast.walk(tree))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    calls = (node for node in nodes if isinstance(node, ast.Call) and node.args)
    names = {call.args[0] for call in calls if getattr(call.func, "attr", "") in ("table", "view")}
    for node in nodes:
        if (
            isinstance(node, ast.Constant)
            and isinstance(node.value, str)
            and node not in docstrings
        ):
            yield f"from {node.value}" if node in names else node.value


def _tables_in_sql(
    strings: list[str], trees: list[ast.Module], node: ModelNode, linker: Linker
) -> Iterator[str]:
    """The nodes that its SQL is seen to name. A build finds any others when the model runs."""
    variables, registered = _names_in(trees)
    for sql in (found[0] for found in map(_QUERY.search, strings) if found):
        with suppress(EngineError):  # Words that only look like SQL.
            facts = linker.inputs.memo.get(("sql", digest(sql)), partial(read_sql, sql))
            for mention in facts.tables:
                name, (other, _) = ".".join(mention.parts), linker.resolve(mention.parts)
                if not other or name in registered or other.key in (node.key, *node.inputs):
                    continue
                if name in variables:
                    raise ProjectError(
                        f'its SQL would read the table "{name}", not the variable of that name',
                        hint="Rename the variable.",
                    )
                yield other.key


def _names_in(trees: list[ast.Module]) -> tuple[set[str], set[object]]:
    """The variables, and the names that are given to data for SQL to use."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    variables = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    calls = (node for node in nodes if isinstance(node, ast.Call) and node.args)
    naming = (
        c for c in calls if getattr(c.func, "attr", "") in ("register", "create_view", "query")
    )
    return variables, {getattr(call.args[0], "value", None) for call in naming}
