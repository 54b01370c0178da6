"""Call the user's functions, and report their errors with the user's own frames."""

import inspect
import linecache
import os
import traceback
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from duckflow.core.errors import DataError, DuckflowError, Place, suggest
from duckflow.core.interrupts import interruptible
from duckflow.core.project import LoadedProject
from duckflow.core.secrets import remember_within
from duckflow.project.python.locating import Step
from duckflow.project.python.modules import PACKAGE, modules_of

_FRAMES_SHOWN = 20


@dataclass(frozen=True)
class Context:
    """What a function gets if it has a parameter named `context`."""

    root: Path
    target: str
    vars: Mapping[str, Any]
    params: Mapping[str, Any]
    scratch: Path  # An empty folder, removed after the step.

    @classmethod
    def fields(
        cls, project: LoadedProject, params: Mapping[str, object] | None, scratch: Path
    ) -> dict[str, Any]:
        scratch.mkdir(exist_ok=True)
        variables, own = _copied(project.variables), _copied(params or {})
        return vars(Context(project.root, project.target.name, variables, own, scratch))


def _copied(value: object) -> Any:
    """In plain dicts and lists, which a step may change without changing the project."""
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value


@contextmanager
def running(project: LoadedProject, step: Step) -> Iterator[Callable[..., Any]]:
    """Gives a way to call the step. Whatever is raised meanwhile becomes a DataError."""
    try:
        with interruptible():
            module = modules_of(project).load(step.file)
            function = getattr(module, step.function, None)
            if not callable(function):
                advice = suggest(step.function, vars(module))
                raise DataError(f'has no function "{step.function}"{advice}', Place(step.file))
            yield partial(_call, function, _takes_context(function))
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # Even sys.exit() ends only this step.
        raise _explained(error, project.root, step) from None
    finally:
        os.chdir(project.root)  # A build works there, and the step may have left it.


def _takes_context(function: Callable[..., Any]) -> bool:
    return "context" in inspect.signature(function).parameters


def _call(
    function: Callable[..., Any], takes_context: bool, *values: object, context: object = None
) -> Any:
    result = function(*values, context=context) if takes_context else function(*values)
    if inspect.iscoroutine(result):
        import asyncio

        return asyncio.run(result)
    return _items_of(result) if inspect.isasyncgen(result) else result


def _items_of(generator: AsyncIterator[Any]) -> Iterator[Any]:
    import asyncio

    end = object()

    async def step() -> Any:
        return await anext(generator, end)

    with asyncio.Runner() as runner:
        while (item := runner.run(step())) is not end:
            yield item


def refuse_generator(result: object) -> None:
    """For a function that is called for what it does: with a `yield`, it has done nothing."""
    if inspect.isgenerator(result):
        raise DataError("the function yields, so calling it runs none of its code")


def _explained(error: BaseException, root: Path, step: Step) -> DataError:
    # The code may have read a token from there by itself. PWD only has the name of a password.
    remember_within({k: v for k, v in os.environ.items() if len(v) >= 8 and k != "PWD"})
    frames = _own_frames(error, root)
    place = frames[-1][0] if frames else Place(step.file)
    if isinstance(error, DuckflowError) and not frames:
        return DataError(error.located(place))
    if isinstance(error, SyntaxError) and error.filename and os.path.isfile(error.filename):
        place = Place(_shown(error.filename, root), error.lineno, error.offset)
    lines = _frame_lines(frames)
    if cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        lines += [f"caused by {_summary(cause)}", *_frame_lines(_own_frames(cause, root))]
    return DataError(_summary(error), place, "\n  ".join(lines))


def _summary(error: BaseException) -> str:
    if isinstance(error, DuckflowError):
        return str(error)
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    return PACKAGE.sub("", f"{type(error).__name__}: {text}" if text else type(error).__name__)


def _own_frames(error: BaseException, root: Path) -> list[tuple[Place, str, str]]:
    """The place, the function and the text of each, the outermost first."""
    found = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        if PACKAGE.match(str(frame.f_globals.get("__name__"))) and os.path.isfile(file):
            linecache.checkcache(file)
            text = linecache.getline(file, line).strip()
            found.append((Place(_shown(file, root), line), frame.f_code.co_name, text))
    return found[-_FRAMES_SHOWN:]


def _frame_lines(frames: list[tuple[Place, str, str]]) -> list[str]:
    return [f"{place} in {function}: {text}" for place, function, text in frames]


def _shown(file: str, root: Path) -> str:
    return os.path.relpath(file, root).replace(os.sep, "/")
