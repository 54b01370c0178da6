"""Run jobs on a few threads, each once those that it waits for are done."""

import heapq
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping


class Crowded(Exception):
    """A job lacked the memory that others held. It runs again, and from now on jobs take turns."""


def run_jobs(
    jobs: Mapping[str, Collection[str]],
    work: Callable[[str], None],
    threads: int,
    interrupt: Callable[[], None],
) -> None:
    """`jobs` has what each waits for. An exception in `work`, or Ctrl-C, stops the rest."""
    order = {key: index for index, key in enumerate(jobs)}
    waiting = {key: len(waits_for) for key, waits_for in jobs.items()}
    followers = defaultdict(list)
    for key, waits_for in jobs.items():
        for earlier in waits_for:
            followers[earlier].append(key)
    ready = [(order[key], key) for key, count in waiting.items() if not count]
    changed = threading.Condition()
    over = threading.Event()
    errors: list[BaseException] = []

    running: set[str] = set()
    crowded = threading.Event()

    def take() -> str | None:
        with changed:
            changed.wait_for(
                lambda: (ready and not (crowded.is_set() and running)) or errors or not waiting
            )
            if errors or not ready:
                return None
            running.add(key := heapq.heappop(ready)[1])
            return key

    def serve() -> None:
        while key := take():
            try:
                work(key)
            except Crowded:
                with changed:
                    crowded.set()
                    running.remove(key)
                    heapq.heappush(ready, (order[key], key))
                continue
            except BaseException as error:
                errors.append(error)
            with changed:
                running.remove(key)
                del waiting[key]
                for follower in followers[key]:
                    waiting[follower] -= 1
                    if not waiting[follower]:
                        heapq.heappush(ready, (order[follower], follower))
                changed.notify_all()
        over.set()

    # DuckDB recurses once for each view in a chain.
    usual_stack = threading.stack_size(256 << 20)
    workers = [threading.Thread(target=serve, daemon=True) for _ in range(min(threads, len(jobs)))]
    for worker in workers:
        worker.start()
    threading.stack_size(usual_stack)
    try:
        while workers and not over.wait(0.5):  # On Windows, only a wait with an end hears Ctrl-C.
            pass
    except KeyboardInterrupt as error:
        with changed:
            errors.insert(0, error)
            changed.notify_all()
    for worker in workers:
        while worker.is_alive():
            if errors:
                interrupt()
            worker.join(0.05)
    if errors:
        raise errors[0]
