"""What users wait for, on the demo home and on nine years of 578 tickers. Commands are whole processes."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import requests
from playwright.sync_api import sync_playwright

from agency_assets.core.calendar import nyse
from benchmarks.measure import AGENCY, query, timed
from benchmarks.replay import FIRST, LAST, prepare
from tests.support.paper_world import free_port, wait_for

TARGETS = {
    "help": 0.3,
    "status": 0.5,
    "why": 0.5,
    "sql": 1,
    "plan": 5,
    "backfill": 30,
    "dagit_last_year": 60,
    "dagit_all_sessions": 600,
    "dagit_graph": 2,
    "dagit_partitions": 2,
    "verify": 15,
    "demo": 20,
}
_BACKFILL = """mutation ($days: [String!]) { launchPartitionBackfill(backfillParams: {
    assetSelection: [{path: ["feature_snapshot"]}], partitionNames: $days
}) { ... on LaunchBackfillSuccess { backfillId } } }"""
_MATERIALIZED = """query ($keys: [AssetKeyInput!]) { assetNodes(assetKeys: $keys) {
    assetKey { path } assetPartitionStatuses { ... on TimePartitionStatuses { ranges { startKey endKey status } } }
} }"""
_RUNS = """query ($id: String!) { runsOrError(filter: {tags: [{key: "dagster/backfill", value: $id}]}) {
    ... on Runs { results { status startTime endTime } }
} }"""


def quick(home: Path, *arguments: object) -> float:
    """The median of three."""

    def once() -> float:
        start = time.perf_counter()
        subprocess.run([AGENCY, "--home", home, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    return round(statistics.median(once() for _ in range(3)), 2)


@contextmanager
def dagit(home: Path) -> Iterator[str]:
    def answers() -> bool:
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/server_info", timeout=60).ok
        return False

    url = f"http://127.0.0.1:{(port := free_port())}"
    with subprocess.Popen([AGENCY, "--home", home, "up", "--port", str(port)], stdout=sys.stderr) as process:
        try:
            wait_for("Dagit", answers)
            yield url
        finally:
            process.terminate()


def ask(url: str, text: str, **variables: object) -> dict:
    return requests.post(f"{url}/graphql", json={"query": text, "variables": variables}, timeout=60).json()["data"]


def catch_up_seconds(url: str, home: Path, started: float) -> dict[str, float]:
    """From the start of `agency up` until Dagit shows the replay's sessions as materialized, in every asset."""
    stored = query(home, "select asset, min(session) as first, max(session) as last from check_verdicts group by 1")

    def shows(sessions: int) -> bool:
        time.sleep(2)
        nodes = ask(url, _MATERIALIZED, keys=[{"path": [one["asset"]]} for one in stored])["assetNodes"]
        ranges = {node["assetKey"]["path"][0]: node["assetPartitionStatuses"]["ranges"] for node in nodes}
        for one in stored:
            wanted = nyse().between(date.fromisoformat(one["first"]), date.fromisoformat(one["last"]))[-sessions:]
            made = (span for span in ranges.get(one["asset"], ()) if span["status"] == "MATERIALIZED")
            if not any(span["startKey"] <= str(wanted[0]) and one["last"] <= span["endKey"] for span in made):
                return False
        return True

    found = {}
    for name, sessions in (("dagit_last_year", 252), ("dagit_all_sessions", sys.maxsize)):
        wait_for(name, partial(shows, sessions), 1200)
        found[name] = round(time.perf_counter() - started, 1)
    return found


def page_seconds(url: str, last: date) -> dict[str, float]:
    """Until the content shows in a browser that has Dagit's scripts cached, as after a first visit."""
    pages = {
        "dagit_graph": ("/asset-groups", "svg >> text=war_room"),
        "dagit_partitions": ("/assets/feature_snapshot?view=partitions", f"text={last}"),
    }
    found = {}
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.goto(f"{url}/runs", wait_until="networkidle")
        for name, (path, content) in pages.items():
            start = time.perf_counter()
            page.goto(url + path, wait_until="commit")
            page.wait_for_selector(content)
            found[name] = round(time.perf_counter() - start, 2)
            if folder := os.environ.get("SCREENSHOTS"):
                page.screenshot(path=Path(folder, f"{name}.png"))
    return found


def backfill_seconds(url: str, last: date) -> float:
    """Launched as by Dagit's button, and timed from its run's start: the daemon looks for backfills every 30 s."""

    def succeeded_runs() -> list[dict]:
        time.sleep(0.4)
        runs = ask(url, _RUNS, id=backfill)["runsOrError"]["results"]
        statuses = {run["status"] for run in runs}
        assert "FAILURE" not in statuses
        return runs if statuses == {"SUCCESS"} else []

    days = [str(day) for day in nyse().between(nyse().shift(last, -251), last)]
    backfill = ask(url, _BACKFILL, days=days)["launchPartitionBackfill"]["backfillId"]
    runs = wait_for("the backfill", succeeded_runs, 300)
    return round(max(run["endTime"] for run in runs) - min(run["startTime"] for run in runs), 1)


def measure(home: Path) -> dict[str, float]:
    [trade] = query(home, "select ticker, entry_session from trades order by entry_session desc limit 1 offset 99")
    [newest] = query(home, "select max(session) as session from position_health")
    ticker, session, last = trade["ticker"], trade["entry_session"], date.fromisoformat(newest["session"])
    found = {
        "help": quick(home, "--help"),
        "status": quick(home, "status"),
        "why": quick(home, "why", ticker, "--session", session),
        "sql": quick(
            home,
            "sql",
            f"select session, last_price, rsi_14 from feature_snapshot where ticker = '{ticker}'",
            "--format",
            "csv",
        ),
        "plan": timed(home, "run", "--session", session).seconds,
        "verify": timed(home, "verify").seconds,
    }
    started = time.perf_counter()
    with dagit(home) as url:
        found |= catch_up_seconds(url, home, started)
        time.sleep(10)  # The checks are reported after the partitions.
        return found | page_seconds(url, last) | {"backfill": backfill_seconds(url, last)}


def main() -> None:
    with TemporaryDirectory() as folder:
        demo, large = Path(folder, "demo"), Path(folder, "large")
        figures = {"demo": {"demo": timed(demo, "demo").seconds} | measure(demo)}
        prepare(large)
        timed(large, "replay", "--from", FIRST, "--to", LAST)
        figures["nine_years"] = measure(large)
    missed = [f"{home} {name}" for home, own in figures.items() for name, one in own.items() if one > TARGETS[name]]
    print(json.dumps(figures | {"targets": TARGETS, "missed": missed}))


if __name__ == "__main__":
    main()
