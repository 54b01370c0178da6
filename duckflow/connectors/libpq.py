"""What Postgres and Redshift share: connection strings, errors and the names of types."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from duckflow.connectors.faults import CONNECT_SECONDS, Fault, FinalFault
from duckflow.core.columns import TIMESTAMPTZ

NATIVE_TYPES = {
    "BOOLEAN": "boolean", "SMALLINT": "smallint", "INTEGER": "integer", "BIGINT": "bigint",
    "FLOAT": "real", "DOUBLE": "double precision", "VARCHAR": "text", "BLOB": "bytea",
    "DATE": "date", "TIME": "time without time zone", "TIMESTAMP": "timestamp without time zone",
    TIMESTAMPTZ: "timestamp with time zone", "UUID": "uuid", "JSON": "json",
    "INTERVAL": "interval",
}  # fmt: skip
OWN_TYPES = {native: own for own, native in NATIVE_TYPES.items()} | {
    "character varying": "VARCHAR", "character": "VARCHAR", "bpchar": "VARCHAR", "jsonb": "JSON",
}  # fmt: skip
_SETTINGS = {
    "TimeZone": "UTC", "DateStyle": "ISO", "IntervalStyle": "postgres", "client_encoding": "UTF8",
    "standard_conforming_strings": "on", "client_min_messages": "error", "extra_float_digits": "3",
}  # fmt: skip
SET_UP = "select " + ", ".join(f"set_config('{k}', '{v}', false)" for k, v in _SETTINGS.items())
# Connection faults, but not a broken protocol; a session that was idle for too long; deadlocks and
# the like; too many connections; a lock timeout; a restart.
_PASSING_STATES = (
    "0800", "25P03", "57P05", "40001", "40003", "40P01", "53300", "55P03",
    "57P01", "57P02", "57P03",
)  # fmt: skip
_PASSING_WORDS = re.compile(
    r"(?i)connection refused|server closed the connection|timeout expired|timed out|reset by peer"
    r"|no connection to the server|could not (send|receive) data|broken pipe|too many clients"
    r"|database system is (starting|shutting|in recovery)|terminating connection|EOF detected"
    r"|temporary failure|connection not open|connection slots|has been closed unexpectedly"
    r"|SSL SYSCALL error|lost synchronization with server"
)
_MALFORMED = re.compile(r'invalid (URI|connection option|percent|integer value)|missing "="|in URI')
# It ends a password at the first @ or /, and would show the rest as the name of a host.
_STRAY_AT = re.compile(r"\w+://[^@/]*[@/][^?]*@")
_NO_CONNECTION_STRING = Fault(
    "its `path` is not a connection string",
    hint="Write postgresql://USER:PASSWORD@HOST/DATABASE, with / as %2F and @ as %40 in each part.",
)


def connection_string(path: str, options: Mapping[str, object]) -> str:
    """A URL or libpq's `key=value` pairs, with the entry's `options` added."""
    if _STRAY_AT.match(path):
        raise FinalFault(_NO_CONNECTION_STRING)
    defaults = {"connect_timeout": CONNECT_SECONDS, "application_name": "duckflow"}
    more = {key: value for key, value in defaults.items() if key not in path} | dict(options)
    if "://" in path:
        pairs = "&".join(f"{key}={quote(str(value), safe='')}" for key, value in more.items())
        return path + ("&" if "?" in path else "?") * bool(pairs) + pairs
    escaped = {key: re.sub(r"(['\\])", r"\\\1", str(value)) for key, value in more.items()}
    return " ".join([path, *(f"{key}='{value}'" for key, value in escaped.items())])


def fault(message: str, state: str | None) -> Fault:
    if _MALFORMED.search(message):  # Its own message would quote a piece of it.
        return _NO_CONNECTION_STRING
    is_passing = state.startswith(_PASSING_STATES) if state else _PASSING_WORDS.search(message)
    return Fault(message, bool(is_passing))


def without_sizes(native: str) -> str:
    return re.sub(r"\(.*?\)", "", native)
