"""Tie a tested view to the files that were tested, so that no later file shows through it."""

import os
from collections.abc import Sequence

from duckflow.build.context import Context
from duckflow.core.graph import ModelNode
from duckflow.core.protocols import Session
from duckflow.core.quoting import file_list, literal, subquery
from duckflow.state.file_guard import files_unchanged


def pinned(context: Context, session: Session, node: ModelNode) -> str:
    """The view's SQL with each pattern spelt out. It gives an error once a file is overwritten."""
    from duckflow.sql.references import read_sql, substitute

    listing, sql = context.listing(node), node.query.sql
    mentions = [mention for mention in read_sql(sql).files if "://" not in mention.parts[0]]
    if not mentions or not all(listing.matches.values()):
        return sql
    lists = {}
    for mention in mentions:
        found = [path for (path,) in session.rows(f"from glob({literal(mention.parts[0])})")]
        if not found or mention.within:
            return sql
        lists[mention] = _as_argument(found, mention.is_in_list)
    stamps = {os.path.abspath(path): stamp for path, stamp in listing.stamps.items()}
    select = f"select * from {subquery(substitute(sql, lists))} where {files_unchanged(stamps)}"
    listing.confirm()
    return select


def _as_argument(paths: Sequence[str], is_in_list: bool) -> str:
    return (
        ", ".join(f"{file_list([path])}[1]" for path in paths) if is_in_list else file_list(paths)
    )
