"""Undo a Content-Encoding. HTTP clients stop at gzip's first member, and accept a cut stream."""

import shutil
import zlib
from pathlib import Path

from duckflow.connectors.faults import Fault, FinalFault, PassingFault

_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "zstd": "zstd", "br": "brotli", "deflate": "deflate"}
# With what misconfigured servers and uploads put there for a plain body.
_PLAIN = ("", "identity", "none", "binary", "utf-8", "utf8", "aws-chunked")
_SIGNATURES = {b"\x1f\x8b\x08": "gz", b"\x28\xb5\x2f\xfd": "zst"}
_CHUNK = 1 << 20


def decode(path: Path, content_encoding: str) -> None:
    """Replace the file by its decoded bytes."""
    names = [name.strip().lower() for name in content_encoding.split(",")]
    for name in (name for name in reversed(names) if name not in _PLAIN):
        if name not in _CODECS:
            raise FinalFault(Fault(f'its Content-Encoding, "{name}", cannot be decoded'))
        plain = path.with_name(f"{path.name}.plain")
        try:
            _decompress(path, plain, _CODECS[name])
            plain.replace(path)
        except (OSError, EOFError, zlib.error) as error:
            if getattr(error, "errno", None):  # The disk's fault.
                raise
            raise PassingFault(f"its {name} body is cut off or damaged ({error})") from None
        finally:
            plain.unlink(missing_ok=True)


def packed_as(path: Path) -> str | None:
    """The extension for the compression that the file's first bytes show."""
    with path.open("rb") as file:
        head = file.read(4)
    return next((end for start, end in _SIGNATURES.items() if head.startswith(start)), None)


def _decompress(path: Path, to: Path, codec: str) -> None:
    import pyarrow

    if not path.stat().st_size:
        raise EOFError("it is empty")
    with to.open("wb") as out:
        if codec != "deflate":
            with pyarrow.input_stream(str(path), compression=codec) as stream:
                return shutil.copyfileobj(stream, out, _CHUNK)
        with path.open("rb") as file:
            chunk = file.read(_CHUNK)
            # Some servers leave out zlib's header.
            has_header = chunk[0] & 0x0F == 8 and int.from_bytes(chunk[:2]) % 31 == 0
            inflater = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
            while chunk:
                out.write(inflater.decompress(chunk))
                chunk = file.read(_CHUNK)
        if not inflater.eof or inflater.unused_data:
            raise EOFError("it does not end where its stream does")
    return None
