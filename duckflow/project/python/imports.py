"""The project's files that a piece of its Python is made of, found without running it."""

import ast
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from duckflow.project.python.locating import candidates, locate, source_of


class Module(NamedTuple):
    text: bytes
    tree: ast.Module  # Empty where the text is not Python: running it will say so.


def local_modules(
    file: Path, folders: tuple[Path, ...], watch: Callable[[str], object] = lambda path: None
) -> dict[Path, Module]:
    """`file` and all that it imports. `watch` gets each path that the answer depends on."""
    found: dict[Path, Module] = {}
    pending = [file]
    while pending:
        path = Path(os.path.normpath(pending.pop()))
        watch(str(path))
        if path in found or not path.is_file():
            continue
        text = path.read_bytes()
        try:
            tree = ast.parse(text)
        except (SyntaxError, ValueError):
            tree = ast.Module([], [])
        found[path] = Module(text, tree)
        inside = (parent for parent in path.parents if folders[0] in parent.parents)
        pending += [folder / "__init__.py" for folder in inside]
        for level, parts in _imported(tree):
            place: Path | None
            if level:
                place = Path(path.parent, *[".."] * (level - 1), parts[0])
            else:
                for candidate in candidates(parts[0], path, folders):
                    watch(str(candidate))
                    watch(f"{candidate}.py")
                place = locate(parts[0], path, folders)
            for depth in range(1, len(parts) + 1) if place else ():
                assert place
                module = place.joinpath(*parts[1:depth])
                pending.append(source_of(module) or Path(f"{module}.py"))
    return dict(sorted(found.items()))


def _imported(tree: ast.Module) -> Iterator[tuple[int, list[str]]]:
    """How many leading dots each import has, and its parts, of which the last may be no module."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, name.name.split(".")) for name in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = node.module.split(".") if node.module else []
            yield from ((node.level, [*base, name.name]) for name in node.names)
