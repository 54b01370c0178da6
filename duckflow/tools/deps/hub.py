"""dbt's package hub, and the tarballs that it points to."""

import io
import json
import os
import re
import tarfile
from pathlib import Path
from typing import Any

import httpx

from duckflow.core.errors import DataError, ProjectError

_HUB = "https://hub.getdbt.com"


def _get(url: str) -> bytes:
    try:
        return httpx.get(url, follow_redirects=True, timeout=60).raise_for_status().content
    except httpx.HTTPStatusError as error:
        raise DataError(f"{url} answered {error.response.status_code}") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise DataError(f"{url} cannot be reached: {error}") from None


def releases(package: str) -> dict[str, Any]:
    """By version: each has `downloads.tarball`, and the `packages` that it needs."""
    if not re.fullmatch(r"[\w-]+/[\w.-]+", package):
        raise ProjectError(f'`package` cannot be "{package}": write owner/name')
    url = f"{os.environ.get('DBT_PACKAGE_HUB_URL', _HUB).rstrip('/')}/api/v1/{package}.json"
    try:
        return dict(json.loads(_get(url))["versions"])
    except (ValueError, KeyError, TypeError):
        raise DataError(f"{url} does not list a package's versions") from None


def unpack(url: str, folder: Path) -> Path:
    """The one folder that the tarball holds."""
    try:
        with tarfile.open(fileobj=io.BytesIO(_get(url))) as archive:
            archive.extractall(folder, filter="data")  # Nothing can land outside `folder`.
    except (tarfile.TarError, EOFError) as error:
        raise DataError(f"{url} cannot be unpacked: {error}") from None
    inside = list(folder.iterdir()) if folder.is_dir() else []
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder
