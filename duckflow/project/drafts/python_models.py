"""Python models, read without running them.

A model's calls of `dbt.ref`, `dbt.source` and `dbt.config` are written out as a template, each on
its own line's number. So they are resolved, and their mistakes placed, as those of SQL models are.
"""

import ast
from collections.abc import Iterator
from typing import Any

from duckflow.core.errors import Place, ProjectError
from duckflow.project.drafts.draft import Draft
from duckflow.project.python.dbt_object import call_key

# dbt's settings for warehouses that run the code themselves.
_FOR_WAREHOUSES = ("packages", "imports", "python_version", "submission_method")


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
    for function in [model] if model else functions:
        names = [argument.arg for argument in (*function.args.posonlyargs, *function.args.args)]
        if len(names) != 2 if model else names == ["dbt", "session"]:
            raise ProjectError("a model is `def model(dbt, session)`", Place(file, function.lineno))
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
