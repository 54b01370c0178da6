"""Which of the project's files an `import` means."""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from duckflow.core.errors import ProjectError
from duckflow.core.project import Target

_STEP = re.compile(r"(.+\.py):([^\W\d]\w*)")


class Step(NamedTuple):
    """A function, written as `steps/rates.py:fetch`."""

    file: str
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.function}"

    @classmethod
    def find(cls, text: object) -> "Step | None":
        found = _STEP.fullmatch(text.strip()) if isinstance(text, str) else None
        return found and cls(found[1], found[2])

    @classmethod
    def parse(cls, text: object) -> "Step":
        if step := cls.find(text):
            return step
        raise ProjectError(f'`python` cannot be "{text}": it is FILE.py:FUNCTION')


def module_folders(root: Path, target: Target) -> tuple[Path, ...]:
    """Where any of the project's files can import from. `module_paths` is dbt-duckdb's key."""
    return root, *(root / path for path in target.options.module_paths)


def candidates(name: str, importer: Path, folders: tuple[Path, ...]) -> list[Path]:
    """Where the top-level module `name` may be, without the `.py`, in the order that counts."""
    if name in sys.stdlib_module_names or name == "duckflow":
        return []
    places = dict.fromkeys(folder / name for folder in (importer.parent, *folders))
    return [place for place in places if source_of(place) != importer or is_package(importer)]


def locate(name: str, importer: Path, folders: tuple[Path, ...]) -> Path | None:
    """The project's own module or package of that name; None leaves the import to Python."""
    places = candidates(name, importer, folders)
    # Any folder can be a package, but one that holds only data must not hide a library.
    plain_folders = (place for place in places if any(place.glob("**/*.py")))
    return next(filter(source_of, places), None) or next(plain_folders, None)


def source_of(place: Path) -> Path | None:
    files = place / "__init__.py", place.with_name(place.name + ".py")
    return next(filter(os.path.isfile, files), None)


def is_package(file: Path) -> bool:
    return file.name == "__init__.py"
