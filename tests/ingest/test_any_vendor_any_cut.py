"""A true history, written as each vendor writes it and cut into files anywhere, reads back true or gets a question."""

from collections import Counter
from datetime import UTC, date, datetime
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from agency_assets.core.calendar import nyse
from agency_assets.ingest.assemble import assemble
from agency_assets.ingest.options import Basis, ImportOptions
from agency_assets.ingest.recognise import InputFile, parse_file
from agency_assets.ingest.source import Source

NOW = datetime(2025, 1, 1, tzinfo=UTC)
PRICES = ["open", "high", "low", "close"]
SEEDS = range(4)


@cache
def true_history(seed):
    rng, days = np.random.default_rng(seed), nyse().between(date(2023, 1, 3), date(2023, 8, 31))
    ratio, dividend = np.ones(len(days)), np.zeros(len(days))
    ratio[rng.choice(range(1, len(days)), 2, replace=False)] = rng.choice([2, 3, 4, 10, 1.5, 1.25, 1.1, 0.2], 2)
    close = 400 * np.exp(rng.normal(0, 0.02, len(days)).cumsum()) / ratio.cumprod()
    paid = rng.choice(range(1, len(days)), 3, replace=False)
    dividend[paid] = (close[paid] * rng.uniform(0.004, 0.02, 3)).round(2)
    opens = close * np.exp(rng.normal(0, 0.005, len(days)))
    prices = {"open": opens, "high": np.maximum(opens, close) * 1.01, "low": np.minimum(opens, close) * 0.99}
    true = pd.DataFrame(prices | {"close": close}).round(2)
    true = true.assign(date=days, volume=rng.integers(10**5, 10**6, len(days)), ratio=ratio, dividend=dividend)
    net = (1 - dividend * ratio / true["close"].shift()).fillna(1)
    return true.assign(splits=later_product(true["ratio"]), net=later_product(net))


def later_product(steps):
    return steps[::-1].cumprod()[::-1].shift(-1, fill_value=1)


def written(true, vendor):

    raw = true[["date", *PRICES, "volume"]]
    split = raw.assign(**{name: true[name] / true["splits"] for name in PRICES}, volume=true["volume"] * true["splits"])
    whole = split.assign(volume=split["volume"].round())
    net = whole.assign(**{name: split[name] * true["net"] for name in PRICES})
    stooq = net.assign(volume=split["volume"] / true["net"])
    stooq[PRICES] = stooq[PRICES].map(lambda price: float(f"{price:.6g}"))
    actions = {"Dividends": true["dividend"] / true["splits"], "Stock Splits": true["ratio"].replace(1, 0)}
    single = dict.fromkeys(PRICES, "float32")
    adjusted, us_dates = net["close"], [f"{day:%m/%d/%Y}" for day in true["date"]]
    return {
        "raw": lambda: raw,
        "plain adjusted": lambda: whole.round(6),
        "plain net": lambda: net.round(6),
        "Yahoo": lambda: whole.assign(**{"Adj Close": adjusted}).round(6),
        "yfinance download": lambda: net[["date", "close", "high", "low", "open", "volume"]].astype(single),
        "yfinance history": lambda: net.astype(single).assign(**actions),
        "yfinance unadjusted": lambda: whole.astype(single).assign(**{"Adj Close": adjusted}, **actions),
        "Stooq": lambda: stooq,
        "Stooq renamed": lambda: stooq,
        "Nasdaq": lambda: whole.round(4).assign(date=us_dates).rename(columns={"close": "Close/Last"}),
        "Investing.com": lambda: (
            whole.round(2).assign(date=us_dates).rename(columns={"close": "Price", "volume": "Vol."})
        ),
        "Investing.com México": lambda: (
            whole.round(2)[["date", "close", "open", "high", "low", "volume"]]
            .assign(change="0.5%")
            .set_axis(["Fecha", "Cierre", "Apertura", "Máximo", "Mínimo", "Vol.", "% var."], axis=1)
        ),
        "Barchart": lambda: whole.round(2).assign(date=us_dates).rename(columns={"date": "Time", "close": "Last"}),
        "TradingView": lambda: whole.round(6).rename(columns={"date": "time"}),
        "TradingView in cents": lambda: whole.round(2).rename(columns={"date": "time"}),
        "Alpaca split": lambda: whole.round(2).assign(trade_count=5, vwap=whole["close"]),
        "Alpaca all": lambda: net.round(2).assign(trade_count=5, vwap=adjusted),
        "Alpha Vantage": lambda: raw.assign(
            adjusted_close=adjusted, dividend_amount=true["dividend"], split_coefficient=true["ratio"]
        )[::-1],
        "Tiingo": lambda: raw.assign(adjClose=adjusted, divCash=true["dividend"], splitFactor=true["ratio"]),
        "EODHD": lambda: raw.assign(Adjusted_close=adjusted.round(4), volume=whole["volume"]),
        "Sharadar": lambda: whole.round(4).assign(closeadj=adjusted.round(4), closeunadj=true["close"]),
        "CRSP": lambda: raw.assign(DIVAMT=true["dividend"], FACPR=true["ratio"] - 1),
    }[vendor]()


WITH_ACTIONS = ("yfinance history", "yfinance unadjusted", "Alpha Vantage", "Tiingo", "CRSP")
NET_OF_DIVIDENDS = ("plain net", "yfinance download", "yfinance history", "Stooq", "Stooq renamed", "Alpaca all")
IN_CENTS = ("Investing.com", "Investing.com México", "Barchart", "TradingView in cents", "Alpaca split", "Alpaca all")
VENDORS = (
    *("raw", "plain adjusted", "plain net", "Yahoo", "yfinance download", "Stooq", "Stooq renamed", "Nasdaq"),
    *("Investing.com", "EODHD", "Sharadar", *WITH_ACTIONS, "TradingView", *IN_CENTS[1:]),
)


@cache
def parsed(name, text):
    return parse_file(InputFile(name, text.encode()), ImportOptions(ticker="AAA"), NOW, {})[0]


def outcome(vendor, seed, is_answered=False):
    true, rng = true_history(seed), np.random.default_rng([seed, VENDORS.index(vendor)])
    table = written(true, vendor)
    cuts = [0, *sorted(rng.choice(range(1, len(true)), rng.integers(1, 4), replace=False)), len(true)]
    # The history may also end before the download, unless dividends without prices are then left in it.
    is_cut_short = seed % 2 and vendor not in NET_OF_DIVIDENDS and cuts[-2] >= 10
    cuts = cuts[:-1] if is_cut_short else cuts
    files = [
        (f"{start}{'_us_d' * (vendor == 'Stooq')}.csv", table[table.index.isin(range(start, end))])
        for start, end in pairwise(cuts)
    ]
    if vendor not in WITH_ACTIONS or is_cut_short:
        files.append(("splits.csv", true.loc[true["ratio"] != 1, ["date", "ratio"]]))
        files.append(("dividends.csv", true.loc[true["dividend"] > 0, ["date", "dividend"]]))
    sources = []
    for name, rows in (files[place] for place in rng.permutation(len(files))):
        options = ImportOptions(basis=Basis.AS_TRADED if name == "dividends.csv" else None)
        if is_answered and name[0].isdigit():
            options = ImportOptions(adjusted_through=NOW.date(), net_of_dividends=vendor in NET_OF_DIVIDENDS)
        sources.append(Source.of_file(name, parsed(name, rows.to_csv(index=False)), options, "folder", NOW.date()))
    stored = assemble(sources, NOW.date())
    if any(source.basis_doubt or source.questions for source in sources):
        return "asks"
    actions, true = true, true[: cuts[-1]]
    rounding = (0.0056 if vendor in IN_CENTS else 0.0001) * true[["splits"]].to_numpy() + 1e-4
    assert (abs(stored["bars"][PRICES] - true[PRICES]) <= rounding + true[PRICES] * 2e-5).all(axis=None), (seed, cuts)
    assert stored["bars"]["volume"].tolist() == pytest.approx(true["volume"].tolist(), rel=2e-4), (seed, cuts)
    assert stored["splits"]["ratio"].tolist() == pytest.approx(actions["ratio"][actions["ratio"] != 1].tolist())
    assert stored["dividends"]["amount"].tolist() == pytest.approx(
        actions["dividend"][actions["dividend"] > 0].tolist(), 1e-4
    )
    return "true"


@pytest.mark.parametrize("vendor", [vendor for vendor in VENDORS if vendor not in IN_CENTS[1:]])
def test_files_give_the_traded_bars_or_ask_and_mostly_do_not_ask(vendor):
    outcomes = Counter(outcome(vendor, seed) for seed in SEEDS)
    assert outcomes["true"] >= outcomes["asks"]


@pytest.mark.parametrize("vendor", IN_CENTS[1:])
def test_rounded_files_give_the_traded_bars_at_once_or_when_their_questions_are_answered(vendor):
    for seed in SEEDS:
        assert outcome(vendor, seed) == "true" or outcome(vendor, seed, is_answered=True) == "true"
