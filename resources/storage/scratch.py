"""A folder for unfinished work, which does not outlast its process, however that ends."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from resources.storage.files import BACKUP_SCRATCH_PREFIX

_REMOVE_WHEN_INPUT_ENDS = ("/bin/sh", "-c", 'read _; rm -rf -- "$0"')


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:  # Some network drives cannot lock a folder.
            pass
        yield
    finally:
        os.close(descriptor)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """After a kill a small shell process removes it. After a power cut, the next one in that place does."""
    for left in parent.glob(f"{BACKUP_SCRATCH_PREFIX}*"):
        with suppress(OSError):
            if any(left.iterdir()):  # An empty one may be about to be claimed.
                with _claimed(left):
                    shutil.rmtree(left)
    folder, quiet = parent / f"{BACKUP_SCRATCH_PREFIX}{uuid4().hex}", subprocess.DEVNULL
    with ExitStack() as stack:
        command = [*_REMOVE_WHEN_INPUT_ENDS, str(folder)]
        stack.enter_context(
            subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=quiet,
                stderr=quiet,
                start_new_session=True,
                env={"PATH": os.defpath},
            )
        )
        try:
            folder.mkdir(mode=0o700)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(parent)) from None
        stack.enter_context(_claimed(folder))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder
