"""Give a replacement the owner, group, mode and access control list of what it replaces."""

import errno
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

PRIVATE = 0o700  # For a folder in which replacements are written.
_ACLS = ("system.posix_acl_access", "system.posix_acl_default")


def copy_permissions(old: Path, new: Path) -> None:
    """Only root can give a file away. Others are refused where that would change who reads it."""
    try:
        before, now = old.stat(), new.stat()
    except FileNotFoundError:
        return
    if sys.platform == "win32" or os.path.samestat(before, now):
        return
    mode = stat.S_IMODE(before.st_mode)
    group_matters = mode >> 3 & 7 != mode & 7
    if now.st_gid != before.st_gid and not _chown(new, -1, before.st_gid) and group_matters:
        raise _refusal(old, "group", "a member of that group")
    if now.st_uid != before.st_uid and not _chown(new, before.st_uid, -1) and not mode & 0o044:
        raise _refusal(old, "owner", "that owner")
    _copy_acls(old, new)
    if stat.S_IMODE(new.stat().st_mode) != mode:
        os.chmod(new, mode)


def inherit_permissions(old: Path, new: Path) -> None:
    """For a file, or a folder and all in it.

    Where nothing had its name, a file or a folder follows the most private one of its kind in
    the same folder, or else anywhere within `old`.
    """
    if old.is_dir() and new.is_dir():
        examples: dict[tuple[Path | None, str], Path] = {}
        for path in sorted(_within(old), key=lambda path: (path.stat().st_mode & 0o77).bit_count()):
            for folder in (path.parent, None):
                examples.setdefault((folder, _kind(path)), path)
        for path in _within(new):
            namesake, kind = old / path.relative_to(new), _kind(path)
            similar = examples.get((namesake.parent, kind)) or examples.get((None, kind))
            if example := namesake if namesake.exists() else similar:
                copy_permissions(example, path)
    if old.is_dir() == new.is_dir():
        copy_permissions(old, new)


def _within(top: Path) -> list[Path]:
    """Each folder follows its contents, since it may become read-only."""
    walk = os.walk(top, topdown=False)
    paths = (Path(folder, name) for folder, folders, files in walk for name in files + folders)
    return [path for path in paths if not path.is_symlink()]


def _kind(path: Path) -> str:
    """An export's parts are of one kind, whatever their format; a README beside them is not."""
    return "folder" if path.is_dir() else "part" if path.name.startswith("part-") else path.suffix


def _chown(path: Path, owner: int, group: int) -> bool:
    try:
        os.chown(path, owner, group)
    except OSError:
        return False
    return True


def _copy_acls(old: Path, new: Path) -> None:
    if sys.platform == "linux":
        for name in _ACLS:
            try:
                os.setxattr(new, name, os.getxattr(old, name))
            except OSError:  # It has none, so neither may its folder give the new one any.
                with suppress(OSError):
                    os.removexattr(new, name)


def _refusal(path: Path, what: str, who: str) -> OSError:
    reason = f"this user cannot give its replacement the same {what}; run as {who}, or remove it"
    return PermissionError(errno.EPERM, reason, str(path))
