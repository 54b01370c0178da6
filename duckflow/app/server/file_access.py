"""What a server's client may do with files: only inside the project, and never running its code.

Each function changes the process that it runs in, so each is called through `isolated`.
"""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from duckflow.api import filetools
from duckflow.build.loading import Call
from duckflow.core.columns import Column
from duckflow.core.errors import DataError, ProjectError
from duckflow.core.graph import SourceNode
from duckflow.core.project import LoadedProject
from duckflow.core.protocols import Source
from duckflow.core.quoting import COMMENT, identifier, literal, subquery
from duckflow.core.secrets import redact
from duckflow.ingest.inputs import find_files
from duckflow.sql.references import FILE_FUNCTIONS, PURE_TABLE_FUNCTIONS
from duckflow.tools.query.console import Console, text_rows

# Other table functions can write a log or a profile, or run SQL that is hidden in text.
_READING_FUNCTIONS = {
    *FILE_FUNCTIONS, *PURE_TABLE_FUNCTIONS, "histogram", "histogram_values", "duckdb_tables",
    "duckdb_views", "duckdb_columns", "duckdb_schemas", "duckdb_functions",
}  # fmt: skip
_CALLED = re.compile(rf'(\w+)"?(?:\s|{COMMENT})*\(', re.DOTALL)
_FORMULA = r"^([=+\-@\t\r])"


def _is_private(name: str) -> bool:
    """Entries at the project's root that may hold passwords, such as .env and .git."""
    return name.startswith(".") or name.lower() == "profiles.yml"


def require_inside(root: Path, path: str) -> str:
    """The path, if it and each file that it names are in the project, links followed."""

    def is_inside(name: str) -> bool:
        real = (root / os.path.expanduser(name)).resolve()
        return real.is_relative_to(root) and not any(
            map(_is_private, real.relative_to(root).parts[:1])
        )

    is_plain = "://" not in path and ".." not in re.split(r"[/\\]", path) and "\0" not in path
    if not (
        is_plain and is_inside(path) and all(is_inside(f.path) for f in find_files(root, path))
    ):
        raise ProjectError(f'"{path}" is not inside the project, or is private')
    return path


class _ConfinedConsole(Console):
    def _open_source(self, project: LoadedProject, node: SourceNode) -> Source | None:
        if node.key not in project.graph.nodes:
            for path in node.paths:
                require_inside(project.root, path)
        return super()._open_source(project, node)


@contextmanager
def _selecting(call: Call, sql: str) -> Iterator[tuple[Console, str]]:
    """One SELECT, without Jinja, which could read the environment."""
    with closing(_ConfinedConsole(call)) as console, console.resolving() as resolver:
        project, read_only = resolver.project, console.read_only
        statements = read_only.statements(sql)
        if len(statements) != 1 or not statements[0][1]:
            raise ProjectError("only one SELECT can be run here")
        tabular = "select function_name from duckdb_functions() where function_type like 'table%'"
        barred = {name for (name,) in read_only.rows(tabular)} - _READING_FUNCTIONS
        for name in barred.intersection(_CALLED.findall(sql.lower())):
            raise ProjectError(f"{name}() cannot be run here")
        project.target_dir.mkdir(exist_ok=True)
        tempfile.tempdir = str(project.target_dir)
        select = resolver.resolve(statements[0][0])
        shared = [
            path
            for path in project.root.iterdir()
            if not _is_private(path.name) and not path.is_symlink()
        ]
        files = [*filter(Path.is_file, shared), *_source_files(project)]
        read_only.execute(
            f"set allowed_directories = {literal([*filter(Path.is_dir, shared)])}; "
            f"set allowed_paths = {literal(files)}::varchar[]; "
            "set enable_external_access = false"
        )
        yield console, select


def _source_files(project: LoadedProject) -> list[str]:
    """The files that the project's own sources name, wherever they are."""
    found = []
    for node in project.graph.nodes.values():
        for pattern in node.paths if isinstance(node, SourceNode) and node.is_local else ():
            with suppress(DataError):
                found += [file.path for file in find_files(project.root, pattern)]
    return found


def query(call: Call, sql: str, limit: int) -> dict[str, Any]:
    with _selecting(call, sql) as (console, select):
        return text_rows(console.read_only, select, limit)


def query_to_csv(call: Call, sql: str, path: str) -> None:
    """For a spreadsheet, which must not treat text as a formula."""
    with _selecting(call, sql) as (console, select):
        items = map(_harmless, console.read_only.columns(select))
        pieces = console.formatted(f"select {', '.join(items)} from {subquery(select)}", "csv")
        with open(path, "w", encoding="utf-8", newline="") as file:
            file.writelines(map(redact, pieces))


def _harmless(column: Column) -> str:
    value = identifier(column.name)
    if not column.is_number:
        value = rf"regexp_replace({value}::varchar, '{_FORMULA}', '''\1')"
    return f"{value} as " + identifier(re.sub(_FORMULA, r"'\1", column.name))


def _input(root: Path, path: str, settings: Mapping[str, Any]) -> filetools.Input:
    os.chdir(root)  # Where manifests and segments go.
    return filetools.Input(require_inside(root, path), settings)


def partition(root: Path, path: str, settings: Mapping[str, Any], size: int) -> dict[str, Any]:
    file, manifest = filetools.partition(_input(root, path, settings), size)
    return {"manifest": str(file), **manifest.to_dict()}


def transform(
    root: Path, path: str, settings: Mapping[str, Any], format: str, size: int | None,
    select: Sequence[str], drop: Sequence[str],
) -> dict[str, Any]:  # fmt: skip
    from duckflow.api import transforming
    from duckflow.tools.big_csv.reshaping import Reshaping

    done = transforming.transform(
        _input(root, path, settings), format, size, reshaping=Reshaping(select, drop)
    )
    return {**asdict(done), "folder": str(done.folder)}


def search(
    root: Path, path: str, settings: Mapping[str, Any], limit: int, *criteria: Any
) -> dict[str, Any]:
    with filetools.search(_input(root, path, settings), *criteria) as rows:
        return _first(rows, limit)


def view(
    root: Path, path: str, settings: Mapping[str, Any], limit: int, span: str
) -> dict[str, Any]:
    with filetools.view(_input(root, path, settings), span) as rows:
        return _first(rows, limit)


def _first(rows: filetools.Rows, limit: int) -> dict[str, Any]:
    cells = list(islice(rows.cells(), limit + 1))
    return {"names": list(rows.names), "rows": cells[:limit], "truncated": len(cells) > limit}
