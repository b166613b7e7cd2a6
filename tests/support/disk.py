"""A real file system that is small enough to fill."""

import errno
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from programs import program


@contextmanager
def small_disk(megabytes):
    with tempfile.TemporaryDirectory(prefix="coalmine-disk-") as folder:
        mount = [program("mount"), "-t", "tmpfs", "-o", f"size={megabytes}m,mode=1777", "tmpfs", folder]
        if subprocess.run(mount, capture_output=True).returncode:
            pytest.skip("mounting a small disk needs root on Linux")
        try:
            yield Path(folder)
        finally:
            subprocess.run([program("umount"), "--lazy", folder], check=True)


def fill(disk):
    """Take whatever space is free just now."""
    with pytest.raises(OSError, match=f"Errno {errno.ENOSPC}"), (disk / "filler").open("ab", buffering=0) as filler:  # noqa: PT012
        while True:
            filler.write(bytes(2**20))


def empty(disk):
    (disk / "filler").unlink()
