"""Long work, done one job at a time while clients poll."""

import queue
import secrets
import threading
from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel

from duckflow.core.secrets import redacted

_REMEMBERED = 1000


class Job(BaseModel):
    id: str
    state: Literal["queued", "running", "done", "failed"] = "queued"
    result: dict[str, Any] | None = None
    error: str | None = None


class Jobs:
    def __init__(self) -> None:
        self.by_id: dict[str, Job] = {}
        self._waiting: queue.SimpleQueue[tuple[Job, Callable[[], dict[str, Any]]]] = (
            queue.SimpleQueue()
        )
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, work: Callable[[], dict[str, Any]]) -> Job:
        job = Job(id=secrets.token_hex(8))
        for old in list(self.by_id)[:-_REMEMBERED]:
            self.by_id.pop(old, None)
        self.by_id[job.id] = job
        self._waiting.put((job, work))
        return job

    def _work(self) -> None:
        while True:
            job, work = self._waiting.get()
            job.state = "running"
            try:
                job.result = redacted(work())
            except Exception as error:  # The next job must still run.
                job.error = redacted(str(error))
            job.state = "done" if job.result and job.result.get("ok", True) else "failed"
