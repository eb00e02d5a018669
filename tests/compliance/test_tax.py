import csv
import json
from decimal import Decimal
from itertools import count

import dagster as dg
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agency_assets.compliance import tax
from agency_assets.compliance.own_dividends import with_own_parts
from agency_assets.compliance.tax_report import stored_tax_faults, tax_faults, tax_history
from agency_assets.compliance.worksheet import Worksheet
from agency_assets.core import tables
from agency_assets.core.calendar import as_of
from agency_assets.core.money import ZERO, cents
from agency_assets.core.records import MissedSplit, Posting
from agency_assets.definitions import build_definitions
from agency_assets.ingest.sync.steps import STEPS, SyncResult
from agency_assets.reporting.pages import dollars, euros, percent
from tests.support.desk_client import desk_of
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


def gains(postings, missed=(), rates=PAR, ratios=None):
    return [line.gain_eur for line in tax.tax_lines(postings, missed, rates, ratios) if line.gain_eur is not None]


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
    assert "cost is unknown" in next(tax.why_provisional(2025, lines[2:], closed))
    assert not [*tax.why_provisional(2025, lines[3:], closed)]
    assert "unfinished" in next(tax.why_provisional(2025, lines[3:], day("2025-12-30")))


def test_corporate_actions_keep_the_cost_with_the_shares():
    bought = posting(MON, "buy", 10, -1000)
    sale, late_split = posting(TUE, "sell", -5, 300), posting(TUE, "split", 10, 0, session=WED)
    assert gains([bought, sale, late_split]) == [50]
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
    fields = {field: amount for field, _, amount in Worksheet(2024, [], totals, [], []).summary if field}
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
    assert "rate of 2024-03-05 is missing" in agency("tax", 2024).out
    load(empty_home, "fx-late.csv", "date,usd_per_eur\n2024-03-05,1.20\n")
    out = agency("tax", 2024).out
    page = (empty_home.reports_folder / "tax-2024.html").read_text("utf-8")
    for text in (out, page):
        assert all(part in text for part in ("85.45", "23.50", "Nothing is owed", "no tax advice", "Left out"))
        assert "is missing" not in text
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


@pytest.mark.parametrize("rates", ["2023-03-06,1.25", "2024-03-04,1.10\n2024-03-05,1.20"])
def test_a_total_without_rates_is_unknown_everywhere(agency, empty_home, rates):
    book(empty_home, example())
    load(empty_home, "fx.csv", f"date,usd_per_eur\n{rates}\n")
    assert [one["eur"] for one in json.loads(agency("tax", 2024, "--json").out)["totals"]] == [None] * 6
    assert "0.00" not in (out := agency("tax", 2024).out)
    assert out.count("unknown") == 7
    with desk_of(empty_home) as desk:
        words, rows = desk.words("/tax"), csv.DictReader(desk.text("/tax/worksheet.csv").splitlines())
        book(empty_home, [posting(THU, "buy", 1, -777)])
        assert "777" in desk.words("/tax")
    assert ("Realised gains unknown" in words, "€0.00" in words, "_" in words) == (True, False, False)
    assert [row["total_eur"] for row in rows if row["kind"] == "total"] == ["unknown"] * 6


@pytest.mark.parametrize("way", ["import", "sync", "scheduled sync"])
def test_the_table_follows_when_rates_arrive(agency, empty_home, tmp_path, monkeypatch, way):
    book(empty_home, example())
    agency("tax", 2024)
    assert sql(empty_home, "select sum(gain_eur) from tax_report") == [(None,)]
    rates = "date,usd_per_eur\n" + "".join(f"{on},{rate}\n" for on, rate in RATES.items())

    def provider(*_):
        load(empty_home, "fx.csv", rates)
        return SyncResult(THU, {}, dict.fromkeys(STEPS, "off"), [])

    for module in ("cli.sync", "ingest.assets"):
        monkeypatch.setattr(f"agency_assets.{module}.sync", provider)
    if way == "import":
        (tmp_path / "fx.csv").write_text(rates)
        agency("import", tmp_path / "fx.csv")
    elif way == "sync":
        agency("sync")
    else:
        build_definitions(empty_home.root).resources["providers"].sync(["fx"])
    assert sql(empty_home, "select sum(gain_eur) from tax_report") == [(85.45,)]


def test_a_spin_offs_cash_carries_its_share_of_the_cost(empty_home):
    # 10 shares cost $1,100 at 1.10, or EUR 1,000. At a ratio of 1.25 a fifth of their value leaves, and so EUR 200.
    # The cash is $300 at 1.20, or EUR 250: a gain of 50. The shares fetch $1,125 at 1.25, or EUR 900: a gain of 100.
    fills = [(MON, "buy", 10, -1100), (TUE, "spinoff", 0, 300), (WED, "sell", -10, 1125)]
    book(empty_home, postings := [posting(*fill) for fill in fills])
    load(empty_home, "fx.csv", f"date,usd_per_eur\n{MON},1.10\n{TUE},1.20\n{WED},1.25\n")
    without_ratio = tax_history(empty_home.lake, empty_home.ledger).lines
    assert [line.status for line in without_ratio] == ["OK", "COST_PROVISIONAL", "COST_PROVISIONAL"]
    load(empty_home, "splits.csv", f"ticker,date,ratio,kind\nAAA,{TUE},1.25,spinoff\n")
    lines = tax_history(empty_home.lake, empty_home.ledger).lines
    assert [(line.cost_eur, line.gain_eur) for line in lines[1:]] == [(200, 50), (800, 100)]
    assert not [*tax_faults(lines, postings), *tax_faults(without_ratio, postings)]


def test_cash_for_a_fraction_carries_its_share_of_the_cost():
    # 5 shares for EUR 750 become 7.5, at EUR 100 each. The half share is paid 60, and the seven fetch 770.
    postings = [posting(MON, "buy", 5, -750), posting(TUE, "split", 2, 60), posting(WED, "sell", -7, 770)]
    assert gains(postings, ratios={("AAA", TUE): 1.5}) == [10, 70]


@pytest.mark.parametrize(
    ("bought_on", "others", "ex_dates", "own"),
    [
        (MON, [(MON, "buy", 30, -3000)], {TUE: 2}, [20, -3]),  # 10 of 40 shares earn a quarter.
        (MON, [(MON, "buy", 30, -3000)], {}, [20, -3]),
        (MON, [(WED, "sell", -30, 3000)], {TUE: 2}, [20, -3]),  # Those were there before the books began.
        (MON, [], {TUE: 2}, [20, -3]),  # $80 at $2 a share is for 40 shares.
        (MON, [(WED, "buy", 30, -3000)], {TUE: 8}, [80, -12]),  # The others were bought too late.
        (MON, [], {TUE: 7.95}, [80, -12]),  # A rounded amount per share.
        (WED, [(MON, "buy", 40, -4000)], {TUE: 2}, []),  # Ours were bought too late.
    ],
)
def test_only_the_dividend_on_the_agencys_own_shares_counts(bought_on, others, ex_dates, own):
    postings = [posting(bought_on, "buy", 10, -1000), *(posting(*one, trace_id=None) for one in others)]
    postings += [posting(THU, "dividend", 0, 80), posting(THU, "withholding", 0, -12)]
    parts = with_own_parts(postings, {"AAA": ex_dates})
    assert [line.amount_eur for line in tax.tax_lines(parts, [], PAR)[1:]] == own
    assert sum(one.amount_usd for one in parts) == sum(one.amount_usd for one in postings)


def test_a_payment_belongs_to_its_own_ex_date_when_a_smaller_dividend_has_gone_ex_since():
    postings = [posting(MON, "buy", 10, -1000), posting(THU, "dividend", 0, 80), posting(THU, "withholding", 0, -12)]
    assert with_own_parts(postings, {"AAA": {TUE: 8, WED: 1}}) == postings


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
