import os
import pickle
import subprocess
import sys
from datetime import date
from pathlib import Path

import pandas as pd
import pytest

from agency_assets.api import AgencyError, open_home

SPAN = {"start": "2024-02-01", "end": "2024-02-29"}
UNGUARDED = """
from concurrent.futures import ThreadPoolExecutor
from agency_assets.api import open_home
from resources.runtime import cluster
print("began")
cluster.SESSIONS_WORTH_A_WORKER, cluster._cores = 1, lambda: 2
sweep = lambda: open_home({root!r}).sweep(max_hold_trading_days=[3], **{span})
print(len(ThreadPoolExecutor().submit(sweep).result()))
"""


def test_a_backtest_ends_where_a_replay_does_and_the_open_home_sees_each_replay(untraded_home, agency):
    home = open_home(untraded_home.root)
    found = home.backtest(start=date(2024, 2, 1), end=pd.Timestamp("2024-02-29"))
    for last in ("2024-02-15", "2024-02-29"):
        assert agency("replay", "--from", "2024-02-01", "--to", last, "--yes").code == 0
        totals = home.attribution().tables["totals"]
        assert totals.last_session[0] == pd.Timestamp(last)
    assert found.nav_usd[0] == found.tables["days"].nav_usd.iloc[-1] == totals.closing_nav_usd[0]
    trades = home.sql("select pnl_usd from trades")
    assert found.tables["trades"].pnl_usd.sum() == pytest.approx(trades.pnl_usd.sum())


def test_a_result_is_a_dataframe_whose_page_stays_in_its_frame(untraded_home):
    home = open_home(str(untraded_home.root))
    found = home.signal(["rsi_14", "-rsi_14"], **SPAN)
    assert found.ic[0] == pytest.approx(-found.ic[3])
    assert type(found[found.sessions == 5]) is type(found.copy()) is type(pd.concat([found, found])) is pd.DataFrame
    assert pickle.loads(pickle.dumps(found)).conclusion == found.conclusion == repr(found).splitlines()[0]
    framed = found._repr_html_().partition("</iframe>")[0]
    assert "&lt;svg" in framed
    assert framed.count("<") == 1
    with pytest.raises(AgencyError, match="YYYY-MM-DD"):
        home.signal("rsi_14", start="last year")
    with pytest.raises(AgencyError, match="max_hold_trading_days"):
        home.backtest(max_hold=5)


def test_a_script_without_a_main_guard_runs_once_though_its_sweep_has_workers(untraded_home, tmp_path):
    (script := tmp_path / "script.py").write_text(UNGUARDED.format(root=str(untraded_home.root), span=SPAN))
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    assert subprocess.check_output([sys.executable, script], env=env, text=True).split() == ["began", "2"]
