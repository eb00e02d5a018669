"""The child process of an errand. If it fails, its last line says why."""

import sys
from datetime import date
from pathlib import Path

from agency_assets.core.errors import AgencyError
from resources.home import Home


def work(home: Home, errand: str, *arguments: str) -> None:
    if errand == "kpis":
        from agency_assets.compliance.jobs.kpis import store_kpis

        store_kpis(home)
    else:
        from agency_assets.research.jobs.reports import run_research

        run_research(home, arguments[1:], date.fromisoformat(arguments[0]))


if __name__ == "__main__":
    try:
        work(Home(Path(sys.argv[1])), *sys.argv[2:])
    except AgencyError as error:
        sys.exit(" ".join(str(error).split()))
