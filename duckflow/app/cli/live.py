"""Live progress on a terminal. It appears only when work takes long enough to be watched."""

import threading
from collections.abc import Callable
from typing import Any

_PATIENCE_SECONDS = 0.4


class LiveView:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._timer: threading.Timer | None = None
        self._live: Any = None
        self._running: list[str] = []
        self._transfers: dict[str, tuple[int, int | None]] = {}
        self._done = self._total = 0

    def expect(self, nodes: int) -> None:
        self._done, self._total = 0, nodes

    def begin(self, name: str) -> None:
        with self._lock:
            self._running.append(name)
            self._show_soon()

    def end(self, name: str) -> None:
        with self._lock:
            self._done += 1
            if name in self._running:
                self._running.remove(name)

    def transfer(self, name: str, done: int, total: int | None) -> None:
        """A `total` of 0 ends the transfer."""
        with self._lock:
            self._transfers[name] = done, total
            if total == 0:
                del self._transfers[name]
            if self._transfers:
                self._show_soon()
            elif not self._running:
                self.close()

    def above(self, write: Callable[[], None]) -> None:
        """Print a permanent line above the live view."""
        with self._lock:
            was_shown = self._live is not None
            if was_shown:
                self.close()
            write()
            if was_shown:
                self._show_soon(0.05)

    def close(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            if self._live:
                self._live.stop()
            self._timer = self._live = None

    def _show_soon(self, seconds: float = _PATIENCE_SECONDS) -> None:
        if self._timer is None:
            self._timer = threading.Timer(seconds, self._show)
            self._timer.daemon = True
            self._timer.start()

    def _show(self) -> None:
        from rich.console import Console
        from rich.live import Live

        with self._lock:
            if self._timer is threading.current_thread():
                self._live = Live(
                    get_renderable=self._view, console=Console(stderr=True), transient=True,
                    refresh_per_second=10, redirect_stdout=False, redirect_stderr=False,
                )  # fmt: skip
                self._live.start()

    def _view(self) -> Any:
        from rich.filesize import decimal
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        table = Table.grid(padding=(0, 1))
        for name, (done, total) in list(self._transfers.items()):
            table.add_row(ProgressBar(total, done, width=24), Text(decimal(done)), Text(name))
        if self._total:
            bar = ProgressBar(self._total, self._done, width=24)
            table.add_row(bar, Text(f"{self._done}/{self._total}"), Text(", ".join(self._running)))
        return table
