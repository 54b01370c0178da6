"""SQL with which a view checks that its files are those that the build saw."""

import hashlib
from collections.abc import Iterable, Mapping

from duckflow.core.quoting import file_list, literal
from duckflow.state.file_digests import Stamp

_CHANGED = "a file of this source has changed since it was checked; run `duckflow build`"


def files_unchanged(stamps: Mapping[str, Stamp], also: str = "true") -> str:
    """A condition that is true, or else an error. `stamps` are by path."""
    in_order = [stamps[path] for path in sorted(stamps)]
    # DuckDB 1 gives a file's time in whole seconds.
    checked = [_digest(in_order, milliseconds) for milliseconds in (1, 1000)]
    now = "string_agg(size || ' ' || epoch_us(last_modified) // 1000, ',' order by filename)"
    return (
        f"(select case when md5({now}) in {literal(checked)} and {also} "
        f"then true else error({literal(_CHANGED)}) end from read_blob({file_list(stamps)}))"
    )


def _digest(stamps: Iterable[Stamp], milliseconds: int) -> str:
    seen = (f"{size} {time // 10**6 // milliseconds * milliseconds}" for size, time, *_ in stamps)
    return hashlib.md5(",".join(seen).encode(), usedforsecurity=False).hexdigest()
