"""Whether package-lock.yml was written for the packages that are listed now."""

import json
from collections.abc import Mapping, Sequence
from hashlib import sha1
from typing import Any

Entry = Mapping[str, Any]
# The fields that dbt hashes for each kind of package, with their defaults.
_FIELDS: dict[str, dict[str, Any]] = {
    "local": {},
    "tarball": {},
    "git": {"revision": None, "warn-unpinned": None, "subdirectory": None},
    "package": {"version": None, "install_prerelease": False},
}


def fits(sha1_hash: str, rendered: Sequence[Entry], as_written: Sequence[Entry]) -> bool:
    """Versions of dbt differ in whether they hash `unrendered`, and a `name` that is not given."""
    specs = [_spec(entry) for entry in rendered]
    whole = [spec | {"unrendered": raw} for spec, raw in zip(specs, as_written, strict=True)]
    return sha1_hash in map(_hash, (whole, [{"name": None} | spec for spec in whole], specs))


def _spec(entry: Entry) -> dict[str, Any]:
    kind = next((kind for kind in _FIELDS if kind in entry), "")
    defaults = _FIELDS.get(kind, {})
    return defaults | {key: entry[key] for key in (kind, "name", *defaults) if key in entry}


def _hash(specs: Sequence[Entry]) -> str:
    lines = sorted(json.dumps(spec, sort_keys=True, default=str) for spec in specs)
    return sha1("\n".join(lines).encode(), usedforsecurity=False).hexdigest()
