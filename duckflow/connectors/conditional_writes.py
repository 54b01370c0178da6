"""Replace an object only if it is still the version that was read, in one step of the store's."""

from io import BytesIO
from pathlib import Path
from typing import IO, Any

from duckflow.connectors.stores import Store, key_of, store_of

_PART_BYTES = 64 << 20  # S3 takes 10,000 parts, and 5 GB in one request.


class ConditionalStore(Store):
    def version(self, url: str) -> str | None:
        return found.version if (found := self.find(url)) else None

    def replace(self, url: str, source: bytes | Path, version: str | None) -> bool:
        """With no `version`, only if there is no such object. False if the condition has failed.

        It may also have failed because a first try went through, and its answer was lost.
        """
        put = {"s3": _put_s3, "gcs": _put_gcs, "azure": _put_azure}[store_of(url) or ""]

        def attempt() -> bool:
            if self.version(url) != version:  # Some imitations of a store ignore conditions.
                return False
            try:
                put(self._system, key_of(url), source, version)
            except Exception:  # Each library has its own error for a failed condition.
                if self.version(url) == version:
                    raise
                return False
            return True

        return self._attempt(url, attempt)


def _opened(source: bytes | Path) -> IO[bytes]:
    return BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def _put_s3(system: Any, key: str, source: bytes | Path, version: str | None) -> None:
    """s3fs would put the condition on the start of a multipart upload, and not on its end."""
    condition = {"IfMatch": f'"{version}"'} if version else {"IfNoneMatch": "*"}
    place = dict(zip(("Bucket", "Key"), key.split("/", 1), strict=True))
    with _opened(source) as file:
        if len(data := file.read(_PART_BYTES)) < _PART_BYTES:
            system.call_s3("put_object", Body=data, **place, **condition)
            return
        place["UploadId"] = system.call_s3("create_multipart_upload", **place)["UploadId"]
        parts: list[dict[str, Any]] = []
        try:
            while data:
                part = system.call_s3("upload_part", Body=data, PartNumber=len(parts) + 1, **place)
                parts.append({"PartNumber": len(parts) + 1, "ETag": part["ETag"]})
                data = file.read(_PART_BYTES)
            whole = {"Parts": parts}
            system.call_s3("complete_multipart_upload", MultipartUpload=whole, **place, **condition)
        except BaseException:
            system.call_s3("abort_multipart_upload", **place)
            raise


def _put_gcs(system: Any, key: str, source: bytes | Path, version: str | None) -> None:
    generation = int(version or 0)  # 0 means that there is none.
    if isinstance(source, bytes):
        system.pipe_file(key, source, if_generation_match=generation)
    else:
        system.put_file(str(source), key, if_generation_match=generation)


def _put_azure(system: Any, key: str, source: bytes | Path, version: str | None) -> None:
    from azure.core import MatchConditions

    unchanged = {"etag": f'"{version}"', "match_condition": MatchConditions.IfNotModified}
    with _opened(source) as file:
        system.pipe_file(key, file, **(unchanged if version else {"overwrite": False}))
