"""The desk's pages over HTTP, while `agency up` serves the nine-year replay home. Target: 300 ms for each.

Each address is requested once, after the desk and Dagit have started, and a page's figure is its slowest.
A home that was built before may be named: python -m benchmarks.desk HOME
"""

import json
import random
import re
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import requests

from agency_assets.lab.answering import answer
from agency_assets.lab.questions import Question
from benchmarks.measure import AGENCY, query, timed
from benchmarks.replay import FIRST, LAST, prepare
from resources.storage.home import Home

SAMPLES = 10


def build(home: Path) -> None:
    prepare(home)
    timed(home, "replay", "--from", FIRST, "--to", LAST)
    timed(home, "validate")
    with closing(Home(home)) as opened:
        answer(opened, Question(kind="signal", is_broad=True))
        answer(opened, Question(kind="attribution"))
        answer(opened, Question(kind="compare", text="max_hold_trading_days=5,10"))
    timed(home, "research", query(home, "select ticker from trades order by session desc, ticker limit 1")[0]["ticker"])


def addresses(home: Path) -> dict[str, list[str]]:
    def sample(sql: str) -> list[dict[str, str]]:
        rows = query(home, f"{sql} order by all")
        return random.Random(0).sample(rows, min(SAMPLES, len(rows)))

    traded = sample("select ticker, entry_session as session, trace_id from trades")
    held = sample("select ticker, session, trace_id from cio_decision where action != 'buy'")
    return {
        "today": ["/"],
        "day": [f"/day?session={one['session']}" for one in sample("select session from position_health")],
        "decision": [f"/decision?ticker={one['ticker']}&session={one['session']}" for one in traded + held],
        "performance": ["/performance", "/performance?page=7"],
        "trades_csv": ["/performance/trades.csv"],
        "validation": ["/performance/validation"],
        "lab": [f"/lab/{name}" for name in ("signal", "attribution", "compare", "trials", "trials?page=2", "looks")],
        "universe": ["/universe", "/universe?find=ai"],
        "review": [f"/universe/review?ticker={one['ticker']}" for one in held],
        "research": ["/research"],
        "report": [f"/research/report?ticker={one['ticker']}" for one in sample("select ticker from research_report")],
        "audit": ["/audit", *(f"/audit?trace={one['trace_id']}" for one in traded + held)],
        "tax": [f"/tax?year={one['year']}" for one in sample("select distinct year from tax_report")],
    }


def measure(home: Path) -> dict[str, object]:
    wanted, http = addresses(home), requests.Session()
    http.trust_env = False
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    began, command = time.perf_counter(), [AGENCY, "--home", home, "up", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as up:
        try:
            login = re.search(r"http\S+", up.stdout.readline())[0]
            base = login.partition("/login")[0] + http.get(login, allow_redirects=False).headers["location"].rstrip("/")
            start_up = round(time.perf_counter() - began, 1)
            await_dagit(http, port, up)
            pages = {name: max(milliseconds(http, base + path) for path in paths) for name, paths in wanted.items()}
        finally:
            up.terminate()
    count = sum(map(len, wanted.values()))
    return {"slowest_page_ms": max(pages.values()), "page_ms": pages, "requests": count, "start_up_seconds": start_up}


def await_dagit(http: requests.Session, port: int, up: subprocess.Popen) -> None:
    while up.poll() is None:
        with suppress(requests.ConnectionError):
            http.get(f"http://127.0.0.1:{port}/server_info")
            return
        time.sleep(0.5)
    sys.exit("agency up has stopped")


def milliseconds(http: requests.Session, address: str) -> int:
    start = time.perf_counter()
    page = http.get(address)
    elapsed = time.perf_counter() - start
    if page.status_code != 200 or 'role="alert"' in page.text:
        sys.exit(f"{address} showed a problem")
    return round(elapsed * 1000)


def main() -> None:
    with TemporaryDirectory() as folder:
        home = Path(sys.argv[1]) if sys.argv[1:] else Path(folder, "home")
        if not sys.argv[1:]:
            build(home)
        print(json.dumps(measure(home)))


if __name__ == "__main__":
    main()
