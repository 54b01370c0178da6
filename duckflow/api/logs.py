"""A build's events, as standard `logging` records with extra fields."""

import logging
from collections.abc import Iterable

from duckflow.core.errors import Problem
from duckflow.core.graph import Graph, Relation
from duckflow.core.outcome import Listener, Outcome, Report
from duckflow.core.secrets import redact

LOGGER = logging.getLogger("duckflow")
_LEVELS = {
    "unchanged": logging.DEBUG, "warned": logging.WARNING, "skipped": logging.WARNING,
    "failed": logging.ERROR,
}  # fmt: skip


def log(level: int, message: str, **fields: object) -> None:
    shown = {
        key: redact(value) if isinstance(value, str) else value for key, value in fields.items()
    }
    LOGGER.log(level, "%s", redact(message), extra=shown)


def is_wanted(record: logging.LogRecord) -> bool:
    """Below warnings, libraries such as HTTP clients log whole requests, credentials and all."""
    is_library = "-packages" in record.pathname and record.name != LOGGER.name
    return record.levelno >= logging.WARNING or not is_library


class Logs(Listener):
    def __init__(self) -> None:
        self._tables: dict[tuple[str, str], str] = {}  # By a node's kind and name.

    def loaded(self, graph: Graph) -> None:
        for node in graph.nodes.values():
            # The table of a test or an export is the one that it reads.
            subject = node
            if not isinstance(node, Relation) and node.inputs:
                subject = graph.nodes[getattr(node, "owner", None) or node.inputs[0]]
            if isinstance(subject, Relation):
                self._tables[node.kind, node.name] = f"{subject.ref.schema}.{subject.ref.name}"

    def started(self, name: str) -> None:
        log(logging.DEBUG, f"started {name}", node=name)

    def finished(self, outcome: Outcome) -> None:
        level = _LEVELS.get(outcome.status, logging.INFO)
        head = f"{outcome.status} {outcome.kind} {outcome.name} ({outcome.reason})"
        log(
            max(level, logging.WARNING) if outcome.notes else level,
            "\n".join([head, *outcome.notes, *map(str, outcome.problems)]),
            node=outcome.name,
            kind=outcome.kind,
            status=outcome.status,
            reason=outcome.reason,
            table=self._tables.get((outcome.kind, outcome.name)),
            rows=outcome.rows,
            seconds=round(outcome.seconds, 4),
        )

    def said(self, message: str) -> None:
        log(logging.INFO, message)

    def ended(self, report: Report) -> None:
        for note in report.notes:
            log(logging.WARNING, note)
        counts = ", ".join(f"{count} {status}" for status, count in report.counts.most_common())
        log(
            logging.INFO if report.ok else logging.ERROR,
            f"{'done' if report.ok else 'failed'}: {counts or 'nothing to do'}",
            ok=report.ok,
            seconds=round(report.seconds, 4),
        )

    def refused(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            place = problem.place
            log(logging.ERROR, str(problem), file=place and place.file, line=place and place.line)
