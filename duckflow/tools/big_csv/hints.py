"""The reader and DuckDB advise on settings; here, those are flags."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from duckflow.core.errors import OUT_OF_MEMORY, DuckflowError
from duckflow.core.settings.reading import ReadOptions

_KEYS = "|".join(ReadOptions.__struct_fields__)
_SETTING = re.compile(rf"(?:the source's )?`({_KEYS})(?::( [^`]+))?`(?: on the source)?")


@contextmanager
def speaking_of_flags() -> Iterator[None]:
    try:
        yield
    except DuckflowError as error:
        error.problems = tuple(
            replace(problem, message=_reworded(problem.message), hint=_reworded(problem.hint))
            for problem in error.problems
        )
        raise


def _reworded(text: str) -> str:
    if text.startswith(OUT_OF_MEMORY):
        return f"{text.splitlines()[0]}; give it a higher --memory-limit"
    text = re.sub(r", or set `on_bad_rows[^`]*` on the source", "", text)
    text = text.replace("Give the source a schema", "Give a --schema-path")
    return _SETTING.sub(lambda found: f"--{found[1].replace('_', '-')}{found[2] or ''}", text)
