"""Replaces a file so that a crash at any moment leaves either the old one or the new one."""

import errno
import itertools
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

type FilePath = str | os.PathLike[str]

#: A draft is named after this much of its file's name, which may itself be as long as names get.
NAME_CHARACTERS = 50
ACL = "system.posix_acl_access"


def write_atomically(path: FilePath, chunks: Iterable[bytes | memoryview]) -> None:
    """A symbolic link is followed, and an existing file keeps its permissions."""
    target = Path(os.path.realpath(os.fsdecode(path)))
    try:
        _replace(target, chunks)
    except OSError as error:
        if error.errno is None:
            raise
        # It would name the draft, or no file at all.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    with suppress(OSError):  # not every file system can sync a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _replace(target: Path, chunks: Iterable[bytes | memoryview]) -> None:
    try:
        old = target.stat()
    except FileNotFoundError:
        old = None
    if old and not stat.S_ISREG(old.st_mode):
        code = errno.EISDIR if stat.S_ISDIR(old.st_mode) else errno.EINVAL
        raise OSError(code, "Not a regular file")
    if old and not os.access(target, os.W_OK):  # a rename would not ask
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    if sys.platform == "win32":
        _write_unlocked(target, chunks)
    else:
        _write_locked(target, chunks, old)


def _write_unlocked(target: Path, chunks: Iterable[bytes | memoryview]) -> None:
    """Windows cannot rename an open file, so no lock can mark a draft. Each has a new name."""
    draft = _draft_path(target, os.urandom(8).hex())
    try:
        with draft.open("xb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _write_locked(
    target: Path, chunks: Iterable[bytes | memoryview], old: os.stat_result | None
) -> None:
    draft, descriptor = _new_draft(target, 0o600 if old else 0o666)
    try:
        with open(descriptor, "wb", closefd=False) as file:
            file.writelines(chunks)
        if old:
            _copy_access(target, old, descriptor)
        os.fsync(descriptor)
        os.replace(draft, target)
    finally:
        _discard(draft, descriptor)


def _copy_access(target: Path, old: os.stat_result, descriptor: int) -> None:
    """Gives a draft the old file's owner, group, ACL and mode; or less access, but never more."""
    with suppress(OSError):  # only a privileged user may give a file away
        os.fchown(descriptor, -1, old.st_gid)
        os.fchown(descriptor, old.st_uid, -1)
    mode = stat.S_IMODE(old.st_mode)
    has_group = os.fstat(descriptor).st_gid == old.st_gid
    try:
        if acl := _acl(target):
            if has_group:
                os.setxattr(descriptor, ACL, acl)
            else:
                mode &= stat.S_IRWXU
        elif _acl(descriptor):  # the folder's default, which the old file did not have
            os.removexattr(descriptor, ACL)
    except OSError:
        mode &= stat.S_IRWXU  # with an ACL, the group's bits are a mask, and not the group's rights
    if not has_group:
        shared = mode & (mode >> 3) & stat.S_IRWXO  # what both the group and the others could do
        mode = mode & stat.S_IRWXU | shared << 3 | shared
    os.fchmod(descriptor, mode)


def _acl(file: Path | int) -> bytes:
    """Empty if there is none. Python can read ACLs only on Linux."""
    try:
        return os.getxattr(file, ACL) if hasattr(os, "getxattr") else b""
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.ENOTSUP):
            return b""
        raise


def _draft_path(target: Path, mark: object) -> Path:
    return target.with_name(f".{target.name[:NAME_CHARACTERS]}.{mark}.tmp")


def _new_draft(target: Path, mode: int) -> tuple[Path, int]:
    """A new, locked file beside the target.

    A lock dies with its process, so an unlocked draft was left by a kill, and its name is reused.
    Nothing waits for a lock, because a signal handler may save while its own thread holds one.
    """
    slots = itertools.count()
    while True:
        draft = _draft_path(target, next(slots))
        with suppress(OSError):
            _discard(draft, os.open(draft, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK))
        with suppress(FileExistsError):
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
            try:
                if _claim(draft, descriptor):
                    return draft, descriptor
            except OSError:  # the file system has no locks
                draft.unlink()
                os.close(descriptor)
                raise
            os.close(descriptor)


def _claim(draft: Path, descriptor: int) -> bool:
    """Lock an open file. False if another writer has it, or it no longer has this name."""
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(descriptor), draft.lstat())
    except BlockingIOError, FileNotFoundError:
        return False


def _discard(draft: Path, descriptor: int) -> None:
    """Close a draft, and delete it unless it is in use or has been renamed."""
    try:
        if _claim(draft, descriptor):
            draft.unlink()
    finally:
        os.close(descriptor)


def spreadsheet_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from taking text for a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@", "'")) else text
