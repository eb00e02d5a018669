"""Agency from Python. These names are the public interface; see docs/python.md."""

from agency_assets.api.lab import Lab, open_home
from agency_assets.api.result import Result
from agency_assets.core.errors import AgencyError

__all__ = ["AgencyError", "Lab", "Result", "open_home"]
