"""A background task's process. Its last line of errors says why it failed, and of output what it left out."""

import os
import sys
import sysconfig
from datetime import date
from pathlib import Path

from agency_assets.core.errors import AgencyError
from resources.storage.home import Home


def work(home: Home, task: str, *arguments: str) -> None:
    if task == "kpis":
        from agency_assets.reporting.kpis import store_kpis

        store_kpis(home)
    elif task == "lab":
        from agency_assets.lab.answering import answer
        from agency_assets.lab.questions import Question

        answer(home, Question.model_validate_json(arguments[0]))
    elif task == "validate":  # The command itself, so that Dagit has the run too.
        script = Path(sysconfig.get_path("scripts"), "agency")
        os.execv(sys.executable, [sys.executable, "-P", str(script), "--home", str(home.root), "validate"])
    else:
        from agency_assets.research.reports import reported_and_skipped, run_research

        session, tickers = date.fromisoformat(arguments[0]), arguments[1:]
        run_research(home, tickers, session, skip_unknown=True)
        sys.stdout.write("\n" + reported_and_skipped(home.lake, tickers, session)[1])


if __name__ == "__main__":
    try:
        work(Home(Path(sys.argv[1])), *sys.argv[2:])
    except AgencyError as error:
        sys.exit(" ".join(str(error).split()))
