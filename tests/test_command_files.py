"""Saving a state never lets more people read or write it."""

import os
import stat
import struct

import pytest

from bcofast.storage.files import ACL, write_atomically

pytestmark = pytest.mark.skipif(not hasattr(os, "setxattr"), reason="it needs Linux's ACLs")

# The owner and user 12345 may read and write, and the group and the others may not.
ENTRIES = [(1, 6, -1), (2, 6, 12345), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
ONE_USER = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in ENTRIES)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "state").write_bytes(b"old")
    return tmp_path / "state"


def grant(path, kind=ACL):
    try:
        os.setxattr(path, kind, ONE_USER)
    except OSError:
        pytest.skip("this file system has no ACLs")


def access_after_saving(path):
    write_atomically(path, [b"new"])
    assert path.read_bytes() == b"new"
    acl = os.getxattr(path, ACL) if ACL in os.listxattr(path) else None
    return stat.S_IMODE(path.stat().st_mode), acl


def refuse(*arguments):
    raise PermissionError


def test_an_acl_is_kept(path):
    grant(path)
    assert access_after_saving(path) == (0o660, ONE_USER)


def test_an_acl_that_cannot_be_copied_leaves_only_the_owner(path, monkeypatch):
    grant(path)
    monkeypatch.setattr(os, "setxattr", refuse)
    assert access_after_saving(path) == (0o600, None)


def test_the_folders_default_acl_is_not_taken_on(path):
    path.chmod(0o640)
    grant(path.parent, "system.posix_acl_default")
    assert access_after_saving(path) == (0o640, None)


def test_another_group_does_not_get_the_old_groups_rights(path, monkeypatch):
    try:
        os.chown(path, -1, 12345)
    except OSError:
        pytest.skip("it needs the right to change a file's group")
    path.chmod(0o664)
    monkeypatch.setattr(os, "fchown", refuse)
    assert access_after_saving(path) == (0o644, None)
