"""When a simulated session may be played, and when a review falls due."""

from datetime import date, datetime
from types import SimpleNamespace

import pyarrow as pa
import pytest

from agency_assets.core import tables
from agency_assets.core.calendar import NEW_YORK
from agency_assets.core.policy.universe import UniversePolicy
from resources.brokers.historical_bars import HistoricalBars

MONDAY, TUESDAY = date(2024, 3, 4), date(2024, 3, 5)


@pytest.mark.parametrize(
    ("priced", "now", "expected"),
    [
        (["HELD", "ORDERED"], "2024-03-05 15:59", MONDAY),
        (["HELD", "ORDERED"], "2024-03-05 17:00", TUESDAY),
        (["HELD"], "2024-03-05 17:00", MONDAY),
        (["ORDERED"], "2024-03-06 07:59", MONDAY),
        (["ORDERED"], "2024-03-06 08:00", TUESDAY),
    ],
)
def test_a_session_waits_for_its_close_and_its_bars_but_only_until_the_next_plan(priced, now, expected):
    rows = {tables.BARS: pa.table({"ticker": priced}), tables.SUSPECT_BARS: tables.SUSPECT_BARS.schema.empty_table()}
    lake = SimpleNamespace(known=lambda table, *_: rows[table], span=lambda _: (MONDAY, TUESDAY))
    moment = datetime.fromisoformat(now).replace(tzinfo=NEW_YORK)
    assert HistoricalBars(lake, TUESDAY).last_complete_session({"HELD", "ORDERED"}, moment) == expected


def test_a_review_falls_due_from_the_first_day_of_its_notice():
    policy = UniversePolicy(review_valid_days=30, review_notice_days=10)
    days = date(2024, 1, 20), date(2024, 1, 21), date(2024, 6, 1)
    assert [policy.is_review_falling_due(date(2024, 1, 1), today) for today in days] == [False, True, True]
