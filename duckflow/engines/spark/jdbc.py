"""How Spark's executors reach a connection of the profile's."""

import re
from urllib.parse import parse_qsl, unquote, urlsplit

from duckflow.core.errors import ProjectError
from duckflow.core.settings.targets import Attachment

# Text goes into a column of any type; MySQL then refuses what it would have to cut.
_FIXED = {
    "postgres": {
        "driver": "org.postgresql.Driver",
        "stringtype": "unspecified",
        "reWriteBatchedInserts": "true",
    },
    "mysql": {
        "sessionVariables": "time_zone='+00:00',sql_mode='STRICT_ALL_TABLES'",
        "rewriteBatchedStatements": "true",
        "useCursorFetch": "true",
    },
}
# The settings of libpq that its JDBC driver has under the same names.
_SHARED = ("sslmode", "sslrootcert", "sslcert", "sslkey", "options", "user", "password")


def jdbc_options(entry: Attachment) -> dict[str, str]:
    kind, parts = entry.type, urlsplit(entry.path)
    given = dict(parse_qsl(parts.query)) | dict(entry.options or {})
    unknown = [
        key
        for key in given
        if kind != "postgres" or key not in (*_SHARED, "connect_timeout", "application_name")
    ]
    if not parts.hostname or unknown:
        cause = (
            f"has `{unknown[0]}`, which JDBC does not" if unknown else "is not a URL with a host"
        )
        raise ProjectError(f"Spark cannot reach {entry.alias}: its connection {cause}")
    login = {"user": parts.username, "password": parts.password}
    scheme = "postgresql" if kind == "postgres" else kind
    return {
        "url": f"jdbc:{scheme}://{re.sub('.*@', '', parts.netloc)}{parts.path}",
        "batchsize": "10000",
        "fetchsize": "10000",
        **_FIXED[kind],
        **{key: unquote(value) for key, value in login.items() if value},
        **{key: str(value) for key, value in given.items() if key in _SHARED},
    }
