"""Work that is too slow for a page. It runs in a child process that inherits none of the agency's secrets."""

import subprocess
import sys
import threading
from contextlib import ExitStack
from typing import Literal

from agency_assets.core.errors import AgencyError
from resources.runtime.process_group import ProcessGroup
from resources.runtime.secrets import redacted
from resources.storage.home import Home

_LONGEST_SECONDS = 3 * 3600


class BackgroundTask:
    """One run at a time, and how the last one ended."""

    def __init__(self) -> None:
        self.state: Literal["idle", "running", "done", "failed"] = "idle"
        self.title = self.problem = self.note = ""
        self.arguments: tuple[str, ...] = ()
        self._lock = threading.Lock()
        self._group: ProcessGroup | None = None

    def start(self, home: Home, title: str, *arguments: str) -> None:
        with self._lock, ExitStack() as folders:
            if self.state == "running":
                raise AgencyError(f"{self.title} is still running. Start the next when it has ended.")
            environment = folders.enter_context(home.secrets.environment_without_secrets())
            self._group = ProcessGroup(
                [sys.executable, "-P", "-W", "ignore", "-m", f"{__package__}.worker", home.root, *arguments],
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
            )
            folders.callback(self._group.kill)
            self.state, self.title, self.problem, self.note = "running", title, "", ""
            self.arguments = arguments
            threading.Thread(target=self._await, args=(self._group.child, folders.pop_all()), daemon=True).start()

    def _await(self, child: "subprocess.Popen[str]", folders: ExitStack) -> None:
        with folders:
            try:
                output, complaints = child.communicate(timeout=_LONGEST_SECONDS)
                self.note = redacted(output.rpartition("\n")[2])
            except subprocess.TimeoutExpired:
                complaints = "It took too long, and was stopped. Ask for less at once."
        if child.returncode:
            self.problem = redacted(complaints.strip().rpartition("\n")[2])[:500] or "It was stopped. Start it again."
        self.state = "failed" if child.returncode else "done"

    def stop(self) -> None:
        if self._group:
            self._group.child.terminate()
