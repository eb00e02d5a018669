"""The message that ends a paper session."""

from agency_assets.core.calendar import nyse
from agency_assets.core.records import Notice


def test_it_has_the_benchmark_and_says_why_nothing_was_bought(desk):
    desk.plans.closing_prices = {nyse().shift(desk.session, -1): {"SPY": 500}, desk.session: {"SPY": 495}}
    desk.close()
    text = desk.records(Notice)[-1].text
    assert "+$0.00 (+0.00 %).\nSPY: -1.00 %." in text
    assert "Nothing was bought: no plan was made" in text
