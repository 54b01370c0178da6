"""Who wrote an export."""

import os
from dataclasses import dataclass
from pathlib import Path

from duckflow.core.errors import DataError, Place
from duckflow.core.project import LoadedProject


@dataclass(frozen=True)
class Owner:
    project: str | None
    root: str  # As seen from the export, so that the two can be moved together.
    target: str

    @classmethod
    def of(cls, project: LoadedProject, folder: Path) -> "Owner":
        return cls(project.name, os.path.relpath(project.root, folder), project.target.name)

    @classmethod
    def abroad(cls, project: LoadedProject) -> "Owner":
        """On another machine, where no path leads to the project."""
        return cls(project.name, project.name or project.root.name, project.target.name)

    def claim(self, writer: "Owner", label: str, remedy: str) -> None:
        """Raise unless this is the `writer` of the export."""
        same_project = writer.root == self.root or (self.project and writer.project == self.project)
        if not same_project or writer.target != self.target:
            whose = "" if same_project else f' of the project "{writer.project or writer.root}"'
            message = f'was written by the target "{writer.target}"{whose}, not by "{self.target}"'
            raise DataError(message, Place(label), remedy)
