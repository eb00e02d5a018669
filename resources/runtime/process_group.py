"""A child process that, with everything that it starts, cannot outlive this one."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

_WATCH = "trap '' HUP INT TERM; read -r _; kill -s KILL 0"
"""Nothing is written to the pipe, so reading ends only when this process does, however it dies."""


class ProcessGroup:
    """A watcher leads the group. It and the child hold the open `locks` for as long as they live."""

    def __init__(self, command: Sequence[Any], locks: Sequence[int] = (), **options: Any) -> None:
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH], stdin=subprocess.PIPE, env={}, pass_fds=locks, process_group=0
        )
        try:
            self.child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=locks, process_group=self._watcher.pid, **options
            )
        except BaseException:
            self._watcher.communicate()
            raise

    def has_ended(self) -> bool:
        """A group that has lost its watcher counts too, since nothing would end it."""
        return self.child.poll() is not None or self._watcher.poll() is not None

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._watcher.pid, signal.SIGKILL)
        self._watcher.communicate()
        self.child.wait()
