"""The file that `--output` names."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from duckflow.core.disk import atomic
from duckflow.core.errors import ProjectError


def format_for(output: Path, by_suffix: Mapping[str, str], hint: str) -> str:
    """CSV is the default only if the extension names no other format."""
    suffix = output.suffix.lower()
    if suffix in by_suffix:
        return by_suffix[suffix]
    if suffix in ("", ".txt", ".out", ".tmp") or not suffix[1].isalpha():
        return "csv"
    raise ProjectError(f"--output cannot write a {output.suffix} file", hint=hint)


@contextmanager
def replacing(output: Path) -> Iterator[Path]:
    """Where to write, so that a failed command leaves the existing file intact."""
    if output.exists() and not output.is_file():  # A device cannot be replaced.
        yield output
        return
    if output.is_file():
        with output.open("rb") as file:
            if file.read(12)[8:] == b"DUCK":
                raise ProjectError(f"{output.name} is a database, which --output would replace")
    with atomic.replacing(output) as draft:
        yield draft
