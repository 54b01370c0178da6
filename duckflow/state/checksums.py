"""What a table holds, in a form that can be compared and added to."""

from typing import NamedTuple

from duckflow.core.fingerprint import digest
from duckflow.core.graph import Ref
from duckflow.core.protocols import Inspector, Session

_MODULUS = 1 << 128


class Contents(NamedTuple):
    rows: int
    total: int  # The sum of the rows' hashes, and of the columns'.


def measure(session: Inspector, ref: Ref, ordered: bool = False) -> Contents:
    columns = session.columns(f"from {ref.sql}")
    rows, total = session.checksum(ref, columns, ordered)
    shape = int(digest([column.definition for column in columns]), 16)
    return Contents(rows, (total + shape) % _MODULUS)


def append(
    session: Session, ref: Ref, select: str, before: Contents
) -> tuple[Contents, str | None]:
    """Insert rows. The table's new contents, and the query for those rows where there is one."""
    if not (added := session.append(ref, select, before.rows)):
        return measure(session, ref), None
    query, rows, total = added
    return Contents(before.rows + rows, (before.total + total) % _MODULUS), query
