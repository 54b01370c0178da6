"""The name under which a file's manifest and segments are kept."""

import os
import re
import zlib
from pathlib import Path


def stem_of(path: str) -> str:
    """`sales` for data/sales.csv.gz, in signs that no shell or script trips on."""
    if "://" in path:  # Its user, password and query may be secrets.
        path = re.sub(r"[?#].*|(?<=//)[^/]*@", "", path)
    steps = (step.split(".")[0] for step in reversed(re.split(r"[/\\]", path)))
    words = (re.sub(r"[^\w-]+", "_", step).strip("_-") for step in steps)
    return next(filter(None, words), "data")[:48]


def name_within(folder: Path, path: str) -> str:
    """Two files called data.csv get two names. Moved together with `folder`, a file keeps its."""
    if "://" not in path:
        path = os.path.realpath(os.path.expanduser(path))
        stem = stem_of(path)
        if os.path.splitdrive(path)[0] == folder.resolve().drive:
            path = os.path.relpath(path, folder.resolve()).replace(os.sep, "/")
    else:
        stem = stem_of(path)
    return f"{stem}-{zlib.crc32(os.fsencode(path)):08x}"
