"""Python models, read without running them.

A model's calls of `dbt.ref`, `dbt.source` and `dbt.config` are written out as a template, each on
its own line's number. So they are resolved, and their mistakes placed, as those of SQL models are.
"""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os.path import relpath
from typing import Any

from duckflow.core.errors import EngineError, Place, ProjectError
from duckflow.core.fingerprint import digest
from duckflow.core.graph import ModelNode, Query
from duckflow.project.drafts import Draft
from duckflow.project.linking import Linker, Origin
from duckflow.project.python.dbt_object import call_key
from duckflow.project.python.imports import local_modules
from duckflow.project.python.locating import module_folders
from duckflow.sql.references import read_sql

# dbt's settings for warehouses that run the code themselves.
_FOR_WAREHOUSES = ("packages", "imports", "python_version", "submission_method")
_QUERY = re.compile(r"(?is)^\s*from\b.*|\b(?:with|select)\b.*")
_PATH = re.compile(r"(?:^|')([^'\n\0]*[./][^'\n\0]*)(?:$|')")
_NAMED_TABLE = re.compile(r"/\*(\w+)=(.*?)=\1\*/", re.DOTALL)


def python_draft(draft: Draft, text: str) -> Iterator[Draft]:
    """Nothing for a file with no model in it, which is a module for the others to import."""
    file = draft.place.file
    try:
        tree = ast.parse(text)
    except SyntaxError as error:
        if "def model" not in text:
            return
        raise ProjectError(error.msg, Place(file, error.lineno, error.offset)) from None
    functions = [n for n in tree.body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
    model = next((function for function in functions if function.name == "model"), None)
    for each in [model] if model else functions:
        names = [argument.arg for argument in (*each.args.posonlyargs, *each.args.args)]
        if len(names) != 2 if model else names == ["dbt", "session"]:
            raise ProjectError("a model is `def model(dbt, session)`", Place(file, each.lineno))
    if model is None:
        return
    own = {"dbt", (*model.args.posonlyargs, *model.args.args)[0].arg}
    lines, keys = [""] * (text.count("\n") + 1), list(_FOR_WAREHOUSES)
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        owner, _, name = ast.unparse(call.func).partition(".")
        if owner in own and name in ("ref", "source", "config"):
            lines[call.lineno - 1] += _as_template(name, call, file)
        elif owner in own and name == "config.get" and call.args:
            keys.append(getattr(call.args[0], "value", ""))
    draft.text, draft.own_settings = "\n".join([*lines, "select 1"]), tuple(keys)
    yield draft


def _as_template(name: str, call: ast.Call, file: str) -> str:
    try:
        values = [ast.literal_eval(argument) for argument in call.args]
        named: dict[Any, Any] = {
            keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords
        }
    except ValueError:
        message = f"dbt.{name}() takes only literal values, because it is read without being run"
        raise ProjectError(message, Place(file, call.lineno, call.col_offset + 1)) from None
    words = [*map(repr, values), *(f"{k}={v!r}" if k else repr(v) for k, v in named.items())]
    written, key = f"{{{{ {name}({', '.join(words)}) }}}}", call_key(name, values, named)
    return written if name == "config" else f"/*{key}={written}={key}*/"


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
        tables += (each for each in read if each != node.key)
    text = inputs.read(draft.place.file)
    definition = {
        **{name: value for name, value in node.definition.items() if name != "SQL"},
        "what it reads": digest(selects),
        "meta": digest(node.config.get("meta") if "meta" in text else None),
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
