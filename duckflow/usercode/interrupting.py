"""Ctrl-C for the user's code, which runs on threads that do not hear it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_threads: set[int] = set()
_lock = threading.Lock()


@contextmanager
def interruptible() -> Iterator[None]:
    _threads.add(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _threads.discard(threading.get_ident())


def interrupt_user_code() -> None:
    """Raise KeyboardInterrupt once in each step that is running, so that it can clean up."""
    import ctypes

    with _lock:
        while _threads:
            thread = ctypes.c_ulong(_threads.pop())
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(KeyboardInterrupt))
