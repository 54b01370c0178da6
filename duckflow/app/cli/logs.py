"""--log-level and --log-format: log records on stderr, instead of the usual lines."""

import json
import logging
from datetime import UTC, datetime

import click

from duckflow.api.logs import Logs, is_wanted
from duckflow.core.secrets import redact
from duckflow.core.text_tables import printable

_USUAL = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = printable(redact(super().format(record))).replace("\n", "\n    ")
        return f"{_time(record)} {record.levelname.lower():<7} {text}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": super().format(record),
            **{key: value for key, value in vars(record).items() if key not in _USUAL},
        }
        return json.dumps({key: _safe(value) for key, value in fields.items()})


def _safe(value: object) -> object:
    return value if value is None or isinstance(value, int | float) else redact(str(value))


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")


def start_logging(log_level: str = "info", log_format: str = "text") -> Logs:
    """Until the command ends."""
    handler, context = logging.StreamHandler(), click.get_current_context().find_root()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    handler.addFilter(is_wanted)
    usual_level = logging.root.level
    logging.root.addHandler(handler)
    logging.root.setLevel(log_level.upper())
    context.call_on_close(lambda: logging.root.removeHandler(handler))
    context.call_on_close(lambda: logging.root.setLevel(usual_level))
    return Logs()
