"""What every source is given besides its node."""

from dataclasses import dataclass, field
from typing import Self

from duckflow.core.outcome import Listener
from duckflow.core.project import LoadedProject
from duckflow.ingest.inputs import InputFile
from duckflow.state.file_digests import Digests


@dataclass(frozen=True, eq=False, repr=False)
class SourceContext:
    project: LoadedProject
    digests: Digests
    listener: Listener
    full_refresh: bool = False
    downloads: dict[str, list[InputFile]] = field(default_factory=dict)  # Those of this command.

    @classmethod
    def of(cls, project: LoadedProject, listener: Listener, full_refresh: bool = False) -> Self:
        """With the digests that earlier commands have left."""
        digests = Digests(project.target_dir / "cache" / "digests")
        return cls(project, digests, listener, full_refresh)
