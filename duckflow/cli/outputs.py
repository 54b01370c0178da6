"""The file that `--output` names."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from duckflow.core.errors import ProjectError


@contextmanager
def replacing(output: Path) -> Iterator[Path]:
    """Where to write: a command that fails must not cost the file that was there."""
    if output.exists() and not output.is_file():  # A device cannot be replaced.
        yield output
        return
    if output.is_file():
        with output.open("rb") as file:
            if file.read(12)[8:] == b"DUCK":
                raise ProjectError(f"{output.name} is a database, which --output would replace")
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    draft = output.with_name(f".{output.name}.{os.getpid()}")
    try:
        yield draft
        draft.replace(output)
    finally:
        draft.unlink(missing_ok=True)
