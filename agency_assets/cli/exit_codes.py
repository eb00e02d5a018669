"""How a command ends. Scripts rely on these numbers."""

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


class DegradedError(AgencyError):
    """A provider failed, and what did arrive is stored."""


class Problem(NamedTuple):
    code: ExitCode
    message: str


_CODES = {DegradedError: ExitCode.DEGRADED, CheckFailedError: ExitCode.CHECK_FAILED, BusyError: ExitCode.BUSY}


def problem_of(error: BaseException) -> Problem:
    if isinstance(error, AgencyError):
        return Problem(_CODES.get(type(error), ExitCode.MISTAKE), str(error))
    if isinstance(error, sqlite3.DatabaseError):
        advice = "Check the disk, or restore the file."
        return Problem(ExitCode.MISTAKE, f"The home's ledger.sqlite cannot be used: {error}. {advice}")
    if isinstance(error, OSError):
        return Problem(ExitCode.MISTAKE, f"{error.filename or 'A file'} cannot be used: {error.strerror or error}.")
    return Problem(ExitCode.CRASH, f"The command was cut short by {type(error).__name__}.")
