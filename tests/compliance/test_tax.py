import csv
from decimal import Decimal
from itertools import count

import dagster as dg
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agency_assets.compliance import tax
from agency_assets.compliance.tax_report import stored_tax_faults, tax_faults
from agency_assets.compliance.worksheet import Worksheet
from agency_assets.core import tables
from agency_assets.core.calendar import as_of
from agency_assets.core.money import ZERO, cents
from agency_assets.core.records import MissedSplit, Posting
from agency_assets.definitions import build_definitions
from agency_assets.reporting.pages import dollars, euros, percent, render
from tests.support.homes import day, load, replay, sql

MON, TUE, WED, THU = (day(f"2024-03-0{number}") for number in (4, 5, 6, 7))
RATES = {MON: 1.10, TUE: 1.20, WED: 1.25, THU: 1.0}
PAR = dict.fromkeys(RATES, 1.0)
_numbers = count()


def posting(on, kind, qty, usd, fee=0, **changes):
    fields = {"session": on, "traded_on": on, "ticker": "AAA", "trace_id": "t", "order_id": None, "price": None}
    amounts = {"amount_usd": cents(usd), "cost_usd": cents(fee), "cash_after_usd": ZERO}
    return Posting(**fields | changes, **amounts, activity_id=f"a{next(_numbers)}", kind=kind, qty=qty)


def example(fee=0, **changes):
    fills = [(MON, "buy", 10, -1000), (TUE, "buy", 10, -1200), (WED, "sell", -10, 1300)]
    return [posting(*fill, fee, **changes) for fill in fills]


def gains(postings, missed=(), rates=PAR):
    return [line.gain_eur for line in tax.tax_lines(postings, missed, rates) if line.gain_eur is not None]


def book(home, postings):
    for one in postings:
        home.ledger.append(one, as_of(one.session))


@pytest.mark.parametrize("fee", [0, 7])
def test_the_worked_example_comes_out_to_the_cent_whatever_the_fees(fee):
    totals = tax.totals(tax.tax_lines(example(fee), [], RATES))
    assert (totals.gains, totals.tax) == (Decimal("85.45"), Decimal("23.50"))


@pytest.mark.parametrize(
    ("traded", "rated"),
    [("2024-04-01", "2024-03-28"), ("2024-05-01", "2024-04-30"), ("2024-12-26", "2024-12-24"), ("2024-12-27",) * 2],
)
def test_an_ecb_holiday_takes_the_rate_before_it(traded, rated):
    [line] = tax.tax_lines([posting(day(traded), "buy", 1, -125)], [], {day(rated): 1.25, MON: 9})
    assert (line.rate_date, line.amount_eur, line.status) == (day(rated), -100, "OK")


def test_a_missing_rate_reaches_into_later_years_until_the_pool_is_empty():
    later = day("2025-03-04")
    fills = [("sell", -20, 2400), ("buy", 1, -10), ("sell", -1, 12)]
    postings = [*example()[:2], *(posting(later, *fill) for fill in fills)]
    lines = tax.tax_lines(postings, [], {TUE: 1.2, later: 1.0, day("2024-03-01"): 1.1})
    assert [line.status for line in lines] == ["EUR_RATE_MISSING", "OK", "COST_PROVISIONAL", "OK", "OK"]
    closed = day("2025-12-31")
    assert "2024-03-04" in next(tax.why_provisional(2024, lines[:2], closed))
    assert "COST_PROVISIONAL" in next(tax.why_provisional(2025, lines[2:], closed))
    assert not [*tax.why_provisional(2025, lines[3:], closed)]
    assert "unfinished" in next(tax.why_provisional(2025, lines[3:], day("2025-12-30")))


def test_corporate_actions_keep_the_cost_with_the_shares():
    bought = posting(MON, "buy", 10, -1000)
    sale, late_split = posting(TUE, "sell", -5, 300), posting(TUE, "split", 10, 0, session=WED)
    assert gains([bought, sale, late_split]) == [50]
    assert gains([bought, posting(TUE, "spinoff", 0, 200), posting(WED, "delisting", -10, 700)]) == [200, -300]
    assert gains([bought, posting(TUE, "split", -10, 900)]) == [-100]


def test_a_missed_splits_false_loss_stays_out():
    missed = MissedSplit(session=THU, trace_id="t", ticker="AAA", ex_date=WED, ratio=4, false_loss_usd=ZERO)
    postings = [posting(MON, "buy", 10, -1000), posting(TUE, "sell", -5, 510), posting(WED, "sell", -5, 130)]
    postings += [posting(THU, "buy", 4, -100, trace_id="u"), posting(THU, "sell", -4, 101, trace_id="u")]
    assert (gains(postings), gains(postings, [missed])) == ([10, -370, 1], [10, 20, 1])


@pytest.mark.parametrize(
    ("sold_for", "withheld", "creditable", "due"),
    [(1000, 30, 15, 12.5), (1000, 10, 10, 17.5), (940, 15, 11, 0), (500, 15, 0, 0), (1100, 15, 15, 40)],
)
def test_withholding_is_credited_up_to_the_treaty_and_the_tax_left_on_dividends(sold_for, withheld, creditable, due):
    income = [posting(TUE, "dividend", 0, 100), posting(TUE, "withholding", 0, -withheld)]
    postings = [posting(MON, "buy", 10, -1000), *income, posting(WED, "sell", -10, sold_for)]
    totals = tax.totals(tax.tax_lines(postings, [], PAR))
    fields = {field: amount for field, _, amount in totals.fields}
    assert fields == {994: max(sold_for - 1000, 0), 892: min(sold_for - 1000, 0), 863: 100, 998: creditable}
    assert totals.tax == due


@given(st.lists(st.tuples(st.integers(-40, 40).filter(bool), st.integers(1, 99_999)), min_size=1, max_size=12))
def test_once_all_is_sold_the_gains_are_the_euros_that_came_in(orders):
    postings, held = [], 0
    for wanted, price_cents in [*orders, (-10_000, 777)]:
        if qty := max(wanted, -held):
            postings.append(posting(MON, "buy" if qty > 0 else "sell", qty, -qty * price_cents / 100))
            held += qty
    lines = tax.tax_lines(postings, [], {MON: 1.0837})
    totals = tax.totals(lines)
    assert totals.gains - totals.losses == sum(cents(line.amount_eur) for line in lines)
    assert not [*tax_faults(lines, postings)]


def test_the_command_waits_for_a_rate_fills_it_in_and_keeps_text_as_text(agency, empty_home):
    assert "no account history" in agency("tax", 2024).err
    book(empty_home, [*example(ticker="=1+1<script>"), posting(WED, "sell", -3, 999, trace_id=None)])
    load(empty_home, "fx.csv", "date,usd_per_eur\n2024-03-04,1.10\n2024-03-06,1.25\n")
    assert "EUR_RATE_MISSING" in agency("tax", 2024).out
    load(empty_home, "fx-late.csv", "date,usd_per_eur\n2024-03-05,1.20\n")
    out = agency("tax", 2024).out
    page = (empty_home.reports_folder / "tax-2024.html").read_text("utf-8")
    for text in (out, page):
        assert all(part in text for part in ("85.45", "23.50", "Nothing is owed", "no tax advice", "Left out"))
        assert "EUR_RATE_MISSING" not in text
    assert "<script" not in page
    with (empty_home.reports_folder / "tax-2024.csv").open(encoding="utf-8") as file:
        _, _, sale, total, *rest = csv.DictReader(file)
    assert (sale["ticker"], sale["gain_eur"]) == ("'=1+1<script>", "85.45")
    assert (total["e1kv_field"], total["total_eur"]) == ("994", "85.45")
    assert any("Nothing is owed" in row["note"] for row in rest)
    assert "Name a year within" in agency("tax", 24).err


def test_a_replay_leaves_the_table_current(agency, traded_home):
    lines = "select count(*), count(*) filter (status = 'OK') from tax_report"
    fills = "select count(*), count(*) from cash_flows where trace_id is not null"
    assert sql(traded_home, lines) == sql(traded_home, fills) != [(0, 0)]
    assert "provisional" not in agency("tax", 2025).out
    replay(traded_home, day("2024-01-02"), day("2024-01-12"))
    assert sql(traded_home, lines) == sql(traded_home, fills)
    assert "unfinished" in agency("tax", 2024).out


def test_the_check_finds_planted_faults_and_materializing_mends_them(traded_home):
    rows, head = traded_home.lake.everything(tables.TAX).to_pylist(), traded_home.ledger.head()
    place, sale = next((place, row) for place, row in enumerate(rows) if row["kind"] == "sell")
    planted = {
        "has no line": [],
        "appears twice": [sale, sale],
        "the line's rate": [sale | {"usd_per_eur": 2.0}],
        "the gain is not": [sale | {"gain_eur": 1e6}],
        "were bought for": [sale | {"cost_eur": sale["cost_eur"] + 1, "gain_eur": sale["gain_eur"] - 1}],
    }
    for problem, instead in planted.items():
        changed = [*rows[:place], *instead, *rows[place + 1 :]]
        traded_home.lake.replace(tables.TAX, pa.Table.from_pylist(changed, tables.TAX.schema))
        assert problem in stored_tax_faults(traded_home.lake, traded_home.ledger)[0].detail
    definitions = build_definitions(traded_home.root)
    for selection, passes in ((dg.AssetSelection.checks_for_assets, False), (dg.AssetSelection.assets, True)):
        result = dg.materialize(definitions.assets, selection=selection("tax_report"), resources=definitions.resources)
        assert [one.passed for one in result.get_asset_check_evaluations()] == [passes]
    assert traded_home.ledger.head() == head


@pytest.mark.parametrize("rates", [RATES, {}])
def test_a_worksheet_without_any_rate_shows_no_totals(rates):
    lines = tax.tax_lines(example(), (), rates)
    page = render("tax.html", **vars(Worksheet(2024, lines, tax.totals(lines), [], [])))
    assert ("Field 994" in page, "There are no totals" in page) == (bool(rates), not rates)


def test_amounts_on_a_page_have_no_negative_zero():
    shown = dollars(-1234.5), euros(-0.001), percent(0.0123, signed=True), euros(None)
    assert shown == ("\u2212$1,234.50", "€0.00", "+1.2\xa0%", "\u2013")


@pytest.mark.parametrize(
    ("ex_date", "paid", "counts"),
    [
        (TUE, "2024-03-28", True),
        (WED, "2024-03-28", True),  # Sold on the ex-date.
        (MON, "2024-03-28", False),  # Bought on it.
        (THU, "2024-03-28", False),
        (None, "2024-03-28", True),
        (None, "2024-06-27", False),
        (TUE, "2024-06-27", False),
    ],
)
def test_a_dividend_paid_after_the_sale_counts_if_the_agency_earned_it(agency, empty_home, ex_date, paid, counts):
    payments = [posting(day(paid), *one, trace_id=None) for one in (("dividend", 0, 50), ("withholding", 0, -5))]
    book(empty_home, [posting(MON, "buy", 10, -1000), posting(WED, "sell", -10, 1000), *payments])
    load(empty_home, "fx.csv", f"date,usd_per_eur\n{MON},1.25\n{WED},1.25\n{paid},1.25\n")
    if ex_date:
        load(empty_home, "dividends.csv", f"ticker,date,amount\nAAA,{ex_date},5\n")
    assert ("Left out" in agency("tax", 2024).out) != counts
    late = sql(empty_home, "select kind, amount_eur, trace_id from tax_report where qty = 0 order by kind")
    assert late == [("dividend", 40, "t"), ("withholding", -4, "t")] * counts
