"""Ctrl-C for a long query. While DuckDB waits for its own threads, it hears no signal."""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


def interruptibly(connection: Any, call: Callable[[], T]) -> T:
    """Signals go to the main thread, so that one only waits, and another makes the call."""
    if threading.current_thread() is not threading.main_thread():
        return call()
    results: list[T] = []
    errors: list[BaseException] = []
    done = threading.Event()

    def run() -> None:
        try:
            results.append(call())
        except BaseException as error:
            errors.append(error)
        done.set()

    thread = threading.Thread(target=run, daemon=True)
    try:
        thread.start()
        while not done.wait(0.2):  # On Windows, only a wait with an end hears Ctrl-C.
            pass
    except KeyboardInterrupt:
        while thread.is_alive():
            connection.interrupt()
            thread.join(0.05)
        raise
    if errors:
        raise errors.pop()
    return results[0]


def each_interruptibly(connection: Any, batches: Iterator[T]) -> Iterator[T]:
    while (batch := interruptibly(connection, partial(next, batches, None))) is not None:
        yield batch
