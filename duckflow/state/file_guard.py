"""SQL with which a view checks that its files are those that the build saw."""

import hashlib
import os
from collections.abc import Iterable, Mapping

from duckflow.core.quoting import file_list, literal
from duckflow.state.file_digests import Stamp

_LARGEST_CHECKED = 1 << 30  # DuckDB holds a file in memory to hash it.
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


def content_checks(paths: Mapping[str, str]) -> dict[str, str]:
    """The SHA-1 of each file that a client can check, under the same key as its path."""
    from concurrent.futures import ThreadPoolExecutor

    small = {key: path for key, path in paths.items() if os.path.getsize(path) <= _LARGEST_CHECKED}
    with ThreadPoolExecutor() as pool:
        return dict(zip(small, pool.map(_sha1, small.values()), strict=True))


def same_contents(sha1: Mapping[str, str]) -> str:
    """A query for one truth value. `sha1` is by path."""
    now = "string_agg(sha1(content), ',' order by filename)"
    checked = ",".join(sha1[path] for path in sorted(sha1))
    return f"select md5({now}) = '{_md5(checked)}' from read_blob({file_list(sha1)})"


def _sha1(path: str) -> str:
    """The fastest hash that every DuckDB has, and that is the same in all of them."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(usedforsecurity=False)).hexdigest()


def _md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


def _digest(stamps: Iterable[Stamp], milliseconds: int) -> str:
    seen = (f"{size} {time // 10**6 // milliseconds * milliseconds}" for size, time, *_ in stamps)
    return _md5(",".join(seen))
