from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.policy.trading import SimulationPolicy
from agency_assets.lab.forward_returns import ForwardReturns

DAYS = nyse().between(date(2024, 3, 4), date(2024, 3, 22))
KEPT = 1 - SimulationPolicy().failed_delisting_loss_pct


class Rows:
    def __init__(self, rows):
        self._rows = rows

    def known(self, table, *_):
        common = {"ticker": "A", "available_at": datetime(2024, 1, 1, tzinfo=UTC)}
        return pa.Table.from_pylist([common | row for row in self._rows.get(table.name, [])], table.schema)


def returns(closes, horizon, **rows):
    """Each bar opens at 100. None is a session without one."""
    bars = [
        {"date": day, "open": 100, "high": 200, "low": 1, "close": close, "volume": 1}
        for day, close in zip(DAYS, closes, strict=False)
        if close
    ]
    lake = Rows({tables.BARS.name: bars} | rows)
    return ForwardReturns(lake, DAYS[0], DAYS[len(closes) - 1], SimulationPolicy()).over(horizon)[:, 0]


def test_the_first_close_is_the_sessions_own_and_an_open_window_is_unknown():
    assert returns([101, 102, 103], 1) == pytest.approx([0.01, 0.02, 0.03])
    assert returns([101, 102, 103], 2) == pytest.approx([0.02, 0.03, np.nan], nan_ok=True)
    assert np.isnan(returns([101, 102, 103], 20)).all()


def test_a_dividend_goes_only_to_who_bought_before_its_ex_date():
    assert returns([100] * 3, 2, dividends=[{"date": DAYS[1], "amount": 2}])[:2] == pytest.approx([0.02, 0])


def test_a_split_multiplies_the_shares_and_their_dividends():
    split, paid = {"date": DAYS[1], "ratio": 2, "kind": "split"}, {"date": DAYS[2], "amount": 1}
    assert returns([100, 50, 55], 3, splits=[split], dividends=[paid])[0] == pytest.approx(0.12)


def test_a_spin_off_pays_cash_which_does_not_grow():
    spinoff = {"date": DAYS[1], "ratio": 2, "kind": "spinoff"}
    assert returns([100, 50, 60], 3, splits=[spinoff])[0] == pytest.approx(0.10)


def test_a_wrong_or_missing_bar_keeps_the_last_price_and_cannot_be_bought():
    wrong = [{"date": DAYS[1], "verdict": "wrong"}]
    for found in (returns([101, 9, 103], 2, suspect_bars=wrong), returns([101, None, 103], 2)):
        assert found[:2] == pytest.approx([0.01, np.nan], nan_ok=True)


@pytest.mark.parametrize(("cause", "kept"), [("failure", KEPT), (None, 1)])
def test_a_delisted_share_is_paid_out_and_owes_nothing_to_the_tickers_next_owner(cause, kept):
    company = {"delisted": DAYS[2], "delisting_cause": cause}
    closes = [100, 80, *[None] * 10, 150, 150]
    assert returns(closes, 2, companies=[company])[:2] == pytest.approx([-0.2, 0.8 * kept - 1])
    assert returns(closes, 14, companies=[company])[0] == pytest.approx(0.8 * kept - 1)
