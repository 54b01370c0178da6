"""Import the project's modules from their text as it is now.

Each build has its own copies, in a package of its own. So a process that builds twice never runs
old code, two folders can each have a `helpers.py`, and `sys.path` stays as it is.
"""

import builtins
import itertools
import os
import re
import sys
import threading
from functools import cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from duckflow.core.project import LoadedProject
from duckflow.project.python.locating import is_package, locate, module_folders, source_of

PACKAGE = re.compile(r"duckflow_project_\d+\.?")
_numbers = itertools.count(1)
_latest: list["Modules"] = []
_replacing = threading.Lock()


def modules_of(project: LoadedProject) -> "Modules":
    """Every build loads the project anew, so its steps share modules and no later build does."""
    with _replacing:
        if not _latest or _latest[0].project is not project:
            while _latest:
                _latest.pop().forget()
            _latest.append(Modules(project))
        return _latest[0]


class Modules:
    """A finder and a loader, in importlib's terms, of the modules in its own package."""

    def __init__(self, project: LoadedProject) -> None:
        self.project = project
        self._package = f"duckflow_project_{next(_numbers)}"
        self._places = {self._package: project.root}
        self._locate = cache(partial(locate, folders=module_folders(project.root, project.target)))
        sys.meta_path.insert(0, self)

    def forget(self) -> None:
        sys.meta_path.remove(self)
        for name in [name for name in list(sys.modules) if self._owns(name)]:
            del sys.modules[name]

    def load(self, file: str) -> ModuleType:
        return import_module(self._name_of((self.project.root / file).with_suffix("")))

    def _owns(self, name: str) -> bool:
        return name.partition(".")[0] == self._package

    def _name_of(self, place: Path) -> str:
        name, path = self._package, self.project.root
        for part in Path(os.path.relpath(place, path)).parts:
            name, path = f"{name}.{part.replace('.', '-')}", Path(os.path.normpath(path / part))
            self._places[name] = path
        return name

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not self._owns(name):
            return None
        place = self._places.get(name) or Path(path[0], name.rpartition(".")[2])
        file = None if name == self._package or name.endswith(".--") else source_of(place)
        if not file and not place.is_dir():
            return None
        spec = ModuleSpec(name, self, origin=file and str(file))  # type: ignore[arg-type]
        spec.has_location = file is not None
        spec.submodule_search_locations = [str(place)] if place.is_dir() else None
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """The usual kind of module will do."""

    def exec_module(self, module: ModuleType) -> None:
        if name := vars(module).get("__file__"):
            file = Path(name)
            if not is_package(file):  # It may share its name with a folder.
                module.__package__ = module.__name__.rpartition(".")[0]
            own_import = partial(self._import, file)
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": own_import}
            # Not from bytecode, which misses an edit of the same size in the same second.
            exec(compile(file.read_bytes(), name, "exec", dont_inherit=True), vars(module))

    def _import(
        self, importer: Path, name: str, globals: Any = None, locals: Any = None,
        fromlist: Any = (), level: int = 0,
    ) -> ModuleType:  # fmt: skip
        top = name.partition(".")[0]
        if level or not (place := self._locate(top, importer)):
            return builtins.__import__(name, globals, locals, fromlist, level)
        own = self._name_of(place)
        module = builtins.__import__(own + name.removeprefix(top), globals, locals, fromlist)
        return module if fromlist else sys.modules[own]
