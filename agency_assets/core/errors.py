"""The error that users are meant to read."""


class AgencyError(Exception):
    """A problem that the user can fix. Its message says how, and is shown without a traceback."""


class BusyError(AgencyError):
    """Another process holds a lock, so the same command may work later."""


class CheckFailedError(AgencyError):
    """The audit chain, a reproduction or an asset check does not hold."""


class DamagedFileError(AgencyError):
    """A stored file is not as it was written."""
