"""Object stores, through fsspec. The options come from the profile's `filesystems`."""

import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from duckflow.connectors.faults import PASSING_STATUSES, Fault, retried
from duckflow.core.errors import DataError, ProjectError, needing
from duckflow.core.project import Target

T = TypeVar("T")
U = TypeVar("U")
# Each scheme's store, by the name of its extra.
_STORES = {
    "s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs",
    "az": "azure", "abfs": "azure", "abfss": "azure", "azure": "azure",
}  # fmt: skip
# The class that gcsfs registers would ask Google about each bucket, whatever the endpoint.
_CLASSES = {
    "s3": ("s3fs", "S3FileSystem"),
    "gcs": ("gcsfs.core", "GCSFileSystem"),
    "azure": ("adlfs", "AzureBlobFileSystem"),
}
_TRANSFERS = 8
_COPY_SECONDS = 900
_LOST_CONNECTION = re.compile("Connect|Timeout|Disconnect|Payload|ServiceRe|Incomplete|HTTPClient")
_S3_STATUSES = {"InternalError": 500, "SlowDown": 503}  # They can come within an answer of 200.


class Stored(NamedTuple):
    size: int
    version: str  # Its ETag or generation.


def store_of(path: object) -> str | None:
    scheme, found, _ = str(path).partition("://")
    return _STORES.get(scheme.lower()) if found else None


def options_for(url: str, target: Target) -> Mapping[str, Any] | None:
    """Of the entries for its store and account, that with the longest `scope` which fits it."""
    places, account = (f"{url.partition('://')[2]}/", f"{key_of(url)}/"), _account_in(url)
    entries = [
        entry
        for entry in target.options.filesystems
        if _STORES.get(str(entry["fs"]).lower()) == store_of(url)
        and any(place.startswith(scope_of(entry)) for place in places)
    ]
    fitting = [entry for entry in entries if not account or _account_of(entry) in (None, account)]
    if entries and not fitting:
        raise ProjectError(
            f'{url} is in the account "{account}", which no entry of `filesystems` is for',
            hint=f"Add {{fs: azure, account_name: {account}, ...}} in profiles.yml.",
        )
    return max(
        fitting,
        key=lambda entry: (len(scope_of(entry)), bool(account and _account_of(entry))),
        default=None,
    )


def key_of(url: str) -> str:
    return re.sub(r"^([^/@]+)@[^/]*", r"\1", url.partition("://")[2]).rstrip("/")


def _account_in(url: str) -> str | None:
    found = store_of(url) == "azure" and re.match(r"\w+://[^/@]+@([^./]+)", url)
    return found[1].lower() if found else None


def _account_of(entry: Mapping[str, object]) -> str | None:
    """A connection string overrides `account_name`."""
    found = re.search(r"(?i)AccountName=([^;]+)", str(entry.get("connection_string", "")))
    return str(found[1] if found else entry.get("account_name") or "").lower() or None


def scope_of(entry: Mapping[str, object]) -> str:
    path = str(entry.get("scope", "")).rpartition("://")[2].strip("/")
    return path and f"{path}/"


class Store:
    """Every call is safe to repeat, and is repeated after a passing fault."""

    def __init__(self, url: str, target: Target, patient: bool = True) -> None:
        kind, self._patient = store_of(url), patient
        if kind is None:
            raise ProjectError(f'"{url}" is not an s3://, gs:// or az:// URL')
        with needing(f"a path in {url.partition(':')[0]}://", kind):
            if find_spec(package := _CLASSES[kind][0].partition(".")[0]) is None:
                raise ModuleNotFoundError(f"No module named {package!r}", name=package)
        given = options_for(url, target) or {}
        self._options = {key: value for key, value in given.items() if key not in ("fs", "scope")}
        self._kind, self._url, self._account = kind, url, _account_in(url)
        if self._account:
            self._options.setdefault("account_name", self._account)
        self._encoded: set[str] = set()  # The keys that were seen to have a Content-Encoding.

    @cached_property
    def _system(self) -> Any:
        """Made at its first use, since a client looks for credentials as soon as it exists."""
        system = self._client()
        if self._account and (actual := system.service_client.account_name) != self._account:
            raise ProjectError(
                f'{self._url} is in the account "{self._account}", but its connection string is '
                f'for "{actual}"'
            )
        return system

    def _client(self, **more: object) -> Any:
        module, name = _CLASSES[self._kind]
        with needing(f"a path in {self._url.partition(':')[0]}://", self._kind):
            system = getattr(import_module(module), name)
        return system(**self._options | more, use_listings_cache=False)

    def _attempt(self, url: str, action: Callable[[], T]) -> T:
        return retried(url, action, _explain, self._patient)

    def _stored(self, info: Mapping[str, Any]) -> Stored:
        settings = info.get("content_settings") or {}
        if info.get("contentEncoding") or settings.get("content_encoding"):
            self._encoded.add(info["name"])
        version = info.get("generation") or info.get("ETag") or info["etag"]
        return Stored(int(info["size"]), str(version).strip('"'))

    def check(self, url: str) -> None:
        def look() -> None:
            # A folder that is not there is only empty.
            with suppress(*[FileNotFoundError] * ("/" in key_of(url))):
                self._system.ls(key_of(url))

        self._attempt(url, look)

    def find(self, url: str) -> Stored | None:
        def look() -> Stored | None:
            with suppress(FileNotFoundError):
                found = self._system.info(key_of(url))
                return self._stored(found) if found["type"] == "file" else None
            return None

        return self._attempt(url, look)

    def listing(self, url: str, stem: str = "") -> dict[str, Stored]:
        """The objects below a folder whose paths within it start with `stem`, by those paths."""
        prefix = key_of(url) + "/"
        found = self._attempt(url, lambda: self._system.find(prefix, detail=True, prefix=stem))
        return {
            name.removeprefix(prefix): self._stored(details)
            for name, details in found.items()
            if name.startswith(prefix) and details["type"] == "file" and not name.endswith("/")
        }

    def read(self, url: str, start: int | None = None, end: int | None = None) -> bytes:
        key = key_of(url)
        return bytes(self._attempt(url, lambda: self._system.cat_file(key, start=start, end=end)))

    def write(self, url: str, data: bytes) -> None:
        self._attempt(url, lambda: self._system.pipe_file(key_of(url), data))

    def create(self, url: str, data: bytes) -> bool:
        """Write it unless it is there, in one step of the store's."""

        def put() -> bool:
            try:
                self._system.pipe_file(key_of(url), data, mode="create")
            except OSError:  # Each store has its own way to say that it is there.
                if not self._system.exists(key_of(url)):
                    raise
            return bool(self._system.cat_file(key_of(url)) == data)  # A first try may have won.

        return self._attempt(url, put)

    def copy(self, url: str, to: str) -> None:
        """Within the store: the bytes do not come here."""
        self._attempt(to, lambda: self._system.cp_file(key_of(url), key_of(to)))
        if store_of(url) == "azure" and (source := self.find(url)):
            deadline = time.monotonic() + _COPY_SECONDS  # The blob is empty until it has finished.
            while not (copy := self.find(to)) or copy.size != source.size:
                if time.monotonic() > deadline:
                    raise DataError(f"{to}: the store has not finished copying to it")
                time.sleep(0.5)

    def download(self, url: str, to: Path) -> None:
        """Its bytes as they are stored."""
        key = key_of(url)
        if key in self._encoded:
            self._attempt(url, lambda: self._download_undecoded(key, to))
        else:
            self._attempt(url, lambda: self._system.get_file(key, str(to)))

    def _download_undecoded(self, key: str, to: Path) -> None:
        """The clients of GCS and Azure would decode it, and accept a stream that is cut off."""
        from fsspec.asyn import sync

        if self._kind == "gcs":
            session = {**self._options.get("session_kwargs", {}), "auto_decompress": False}
            system = self._client(session_kwargs=session)
            system.get_file(key, str(to), headers={"Accept-Encoding": "gzip"})
            return

        async def download_blob() -> None:
            async with self._system.service_client.get_blob_client(*key.split("/", 1)) as blob:
                stream = await blob.download_blob(decompress=False)
                with to.open("wb") as file:
                    await stream.readinto(file)

        sync(self._system.loop, download_blob)

    def upload(self, path: Path, url: str) -> None:
        """The object appears whole or not at all."""
        self._attempt(url, lambda: self._system.put_file(str(path), key_of(url)))

    def remove(self, urls: Iterable[str]) -> None:
        def delete(url: str) -> None:
            with suppress(FileNotFoundError):
                self._system.rm_file(key_of(url))

        side_by_side(lambda url: self._attempt(url, lambda: delete(url)), list(urls))


def side_by_side(transfer: Callable[[T], U], items: Sequence[T]) -> list[U]:
    pool = ThreadPoolExecutor(_TRANSFERS)
    try:
        return list(pool.map(transfer, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _explain(error: Exception) -> Fault:
    """Each store's library wraps the errors of another, so they are recognised by their names."""
    causes: list[BaseException] = [error]
    while cause := causes[-1].__cause__:
        causes.append(cause)
    names = " ".join(kind.__name__ for cause in causes for kind in type(cause).__mro__)
    statuses = set(map(_status, causes))
    message = str(error).partition("\nRequestId")[0] or type(error).__name__
    if isinstance(error, FileNotFoundError):
        return Fault("there is no such bucket or object")
    if "Credential" in names or isinstance(error, PermissionError) or statuses & {401, 403}:
        return Fault(message, hint="Check its entry under `filesystems` in profiles.yml.")
    is_passing = _LOST_CONNECTION.search(names) or statuses.intersection(PASSING_STATUSES)
    return Fault(message, bool(is_passing))


def _status(error: BaseException) -> object:
    """The HTTP status, where botocore, Azure's client and gcsfs each keep it."""
    if isinstance(response := getattr(error, "response", None), dict):
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return _S3_STATUSES.get(response.get("Error", {}).get("Code"), status)
    return getattr(error, "status_code", None) or getattr(error, "code", None)


def marker_of(url: str) -> str:
    """The object beside an export that says whose it is, and which of its files are published."""
    folder, _, name = url.rstrip("/").rpartition("/")
    return f"{folder}/.{name}.duckflow/marker"
