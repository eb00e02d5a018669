"""Dagit in Chromium, served by one `agency up`. Each test begins with a replay that replaces the one before."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from agency_assets.cli.run import materialize_session
from resources.runtime.secrets import FOLDERS_VARIABLE
from resources.storage.home import Home
from tests.support.homes import day, replay, set_policy, sql
from tests.support.paper_world import free_port, wait_for

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
ONLY_LOOPBACK = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
FIRST, LAST, UNTRADED = day("2024-03-05"), day("2024-03-11"), day("2024-03-12")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def home(demo_data, tmp_path_factory):
    return Home(shutil.copytree(demo_data.root, tmp_path_factory.mktemp("dagit") / "home"))


@pytest.fixture(scope="module")
def page(home):
    def answers():
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/server_info", timeout=60).ok

    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [Path(sys.executable).with_name("agency"), "--home", home.root, "up", "--port", str(port)]
    environment = os.environ | {FOLDERS_VARIABLE: str(home.root.parent / "secrets")}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as up, sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(
                executable_path=CHROMIUM, chromium_sandbox=os.geteuid() != 0, args=ONLY_LOOPBACK
            )
            replay(home, LAST, LAST)  # The slow imports, while Dagit starts.
            wait_for("Dagit", answers)
            yield browser.new_page(base_url=url, viewport={"width": 1500, "height": 950})
        finally:
            up.terminate()


def asked(page, asset, fields):
    query = f'{{ assetNodes(assetKeys: [{{path: ["{asset}"]}}]) {{ {fields} }} }}'
    page.wait_for_timeout(300)
    return page.request.post("/graphql", data={"query": query}).json()["data"]["assetNodes"][0]


def open_partitions(page, asset, count):
    """Dagit's pages refresh only every 15 seconds, so this first waits for its server."""
    stats = "partitionStats { numMaterialized }"
    wait_for(f"{count} partitions", lambda: asked(page, asset, stats)["partitionStats"]["numMaterialized"] == count)
    page.goto(f"/assets/{asset}?view=partitions&partition={LAST}")


def open_check(page, asset, check, status):
    def has_status():
        fields = (
            "assetChecksOrError { ... on AssetChecks { checks { name executionForLatestMaterialization { status } } } }"
        )
        checks = asked(page, asset, fields)["assetChecksOrError"]["checks"]
        return {"name": check, "executionForLatestMaterialization": {"status": status}} in checks

    wait_for(f"{check} to be {status}", has_status)
    page.goto(f"/assets/{asset}?view=checks&checkDetail={check}")


def test_partitions_follow_each_replay(page, home):
    replay(home, FIRST, LAST)
    open_partitions(page, "sized_order", 5)
    expect(page.get_by_text("Materialized (5)")).to_be_visible()
    [(ticker,)] = sql(home, f"select min(ticker) from sized_order where session = '{LAST}'")
    expect(page.get_by_role("cell", name=ticker, exact=True)).to_be_visible()

    replay(home, LAST, LAST)
    open_partitions(page, "sized_order", 1)
    expect(page.get_by_text("Materialized (1)")).to_be_visible()


def test_a_policy_edit_makes_only_the_untraded_session_stale(page, home):
    replay(home, FIRST, LAST)
    with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop.
        pool.submit(materialize_session, home, UNTRADED).result()
    set_policy(home, "risk", max_position_pct=0.05)
    open_check(page, "sized_order", "up_to_date", "FAILED")
    expect(page.get_by_role("row", name="failed_sessions")).to_have_text(f"failed_sessions{UNTRADED}")
    expect(page.get_by_role("row", name="first_fault")).to_contain_text("present inputs and policy")


def test_materializing_a_partition_mends_a_red_check(page, home):
    replay(home, FIRST, LAST)
    rows, path = sql(home, "from screen_result"), home.lake.root / "screen_result" / "2024-03.parquet"
    path.write_bytes(path.read_bytes()[:100])
    open_check(page, "screen_result", "contract", "FAILED")
    expect(page.get_by_role("row", name="first_fault")).to_contain_text("2024-03.parquet")

    page.get_by_role("button", name="Materialize…").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_placeholder("ex: ").fill(f"[{FIRST}...{LAST}]")
    dialog.get_by_placeholder("ex: ").press("Enter")
    expect(dialog.get_by_role("button", name="Launch backfill")).to_be_enabled()
    expect(dialog).not_to_contain_text("Loading")
    expect(dialog).not_to_contain_text(re.compile("warning|not advised", re.IGNORECASE))
    dialog.get_by_placeholder("ex: ").fill(str(LAST))
    dialog.get_by_placeholder("ex: ").press("Enter")
    dialog.get_by_role("button", name="Launch 1 run").click()
    open_check(page, "screen_result", "contract", "SUCCEEDED")
    expect(page.get_by_text("Passed", exact=True)).to_be_visible()
    assert sql(home, "from screen_result") == rows
