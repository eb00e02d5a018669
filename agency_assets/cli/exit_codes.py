"""How a command ends. Scripts rely on these numbers."""

import errno
import os
import sqlite3
from enum import IntEnum
from typing import NamedTuple

from agency_assets.core.errors import AgencyError, BusyError, CheckFailedError


class ExitCode(IntEnum):
    DONE = 0
    MISTAKE = 1
    MALFORMED = 2
    DEGRADED = 3
    CHECK_FAILED = 4
    BUSY = 5
    CRASH = 70
    INTERRUPTED = 130


class DegradedError(AgencyError):
    """A provider failed, and what did arrive is stored."""


class Problem(NamedTuple):
    code: ExitCode
    message: str


_CODES = {DegradedError: ExitCode.DEGRADED, CheckFailedError: ExitCode.CHECK_FAILED, BusyError: ExitCode.BUSY}
_NO_ROOM = (*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "database or disk is full")


def problem_of(error: BaseException) -> Problem:
    if isinstance(error, KeyboardInterrupt):
        return Problem(ExitCode.INTERRUPTED, "Interrupted.")
    if isinstance(error, AgencyError):
        return Problem(_CODES.get(type(error), ExitCode.MISTAKE), str(error))
    if isinstance(error, sqlite3.DatabaseError):
        advice = "Check the disk, and run agency repair."
        return Problem(ExitCode.MISTAKE, f"The home's ledger.sqlite or llm.sqlite cannot be used: {error}. {advice}")
    if isinstance(error, OSError):
        return Problem(ExitCode.MISTAKE, f"{error.filename or 'A file'} cannot be used: {error.strerror or error}.")
    # DuckDB and SQLAlchemy report these as errors of their own.
    if reason := next((text for text in _NO_ROOM if text in str(error)), None):
        return Problem(ExitCode.MISTAKE, f"A file cannot be written: {reason}. Make room, and try again.")
    return Problem(ExitCode.CRASH, f"The command was cut short by {type(error).__name__}.")
