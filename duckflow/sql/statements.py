"""Cut a script into its statements."""

import re
from itertools import pairwise
from typing import NamedTuple

from duckflow.core.quoting import name_parts

_READING = (
    "select",
    "from",
    "with",
    "values",
    "describe",
    "show",
    "summarize",
    "pivot",
    "unpivot",
    "table ",
    "(",
)
# These change no row of any table, and write no file.
_SETTING_UP = re.compile(
    r"(set(?! variable)|reset|load|install|use|attach|analyze|vacuum|checkpoint|comment"
    r"|create (or replace )?(unique |temp |temporary )?(index|schema|macro|function|secret|type)"
    r"|drop index)\b"
)

_OF_A_VIEW = re.compile(r'(?i)\bview\s+(?:if\s+(?:not\s+)?exists\s+)?((?:"[^"]*"|[\w.])+)')


class Statement(NamedTuple):
    text: str
    opening: str  # Its first words in lower case, without comments.

    @property
    def only_reads(self) -> bool:
        writes = self.opening.startswith("with") and re.search(
            r"(?i)\b(insert|update|delete|merge)\b", self.text
        )
        return self.opening.startswith(_READING) and not writes

    @property
    def frames_a_transaction(self) -> bool:
        return self.opening.split()[0] in ("begin", "start", "commit", "end")

    @property
    def rolls_back(self) -> bool:
        return self.opening.startswith(("rollback", "abort"))

    @property
    def may_change_settings(self) -> bool:
        return self.opening.startswith(("set", "reset", "use", "pragma", "call"))

    @property
    def may_make_temporary(self) -> bool:
        return self.opening.startswith("create") and "temp" in self.opening

    @property
    def view_name(self) -> str | None:
        """Of the view that it makes or alters, in lower case and without its schema."""
        found = _OF_A_VIEW.search(self.text) if "view" in self.opening else None
        return name_parts(found[1])[-1].lower() if found else None

    @property
    def changes_no_rows(self) -> bool:
        return self.only_reads or bool(_SETTING_UP.match(self.opening))


def split(sql: str) -> list[Statement]:
    """Those that hold nothing but comments are left out."""
    import duckdb

    data, found = sql.encode(), []
    starts = [at for at, kind in duckdb.tokenize(sql) if kind != duckdb.token_type.comment]
    begin, words = 0, []
    for at, following in pairwise([*starts, len(data), len(data)]):
        if data[at : at + 1] not in (b";", b""):
            words.append(data[at:following].split()[0])
            continue
        if words:
            opening = b" ".join(words[:6]).decode(errors="ignore").lower()
            found.append(Statement(data[begin:at].decode(), opening))
        begin, words = at + 1, []
    return found
