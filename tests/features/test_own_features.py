"""Expressions on a small market with splits, gaps and a late listing, across a New Year."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agency_assets.core import tables
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.expression import WINDOWS
from agency_assets.core.policy.strategy import Strategy
from agency_assets.features.own_features import Inputs, columns_needed, evaluate

DAYS = nyse().between(date(2023, 10, 2), date(2024, 2, 15))
YEAR = [day for day in DAYS if day.year == 2024]
SPLIT_DAY = date(2024, 1, 17)
SPLITS = [("AAA", SPLIT_DAY, 3.0), ("AAA", date(2023, 12, 27), 1.5), ("BBB", date(2024, 2, 1), 0.1)]
STRATEGY = Strategy(features={"pullback": "close / highest(high, 5) - 1"}, max_signal_age_days=6)


def made_up(seed):
    rng, bars, snapshot, signals = np.random.default_rng(seed), [], [], []
    for ticker in ("AAA", "BBB", "CCC", "DDD", "EEE"):
        price = 30.0
        for day in DAYS[70 if ticker == "EEE" else 0 :]:
            price /= np.prod([ratio for one, ex_date, ratio in SPLITS if (one, ex_date) == (ticker, day)])
            key, status = {"ticker": ticker, "date": day}, "OK" if rng.random() < 0.95 else "HOLD_DATA_ISSUE"
            snapshot.append((day, ticker, status, price, float(rng.integers(40, 46))))
            price *= np.exp(rng.normal(0, 0.02))
            if ticker != "CCC" or rng.random() < 0.8:
                prices = {"open": price * 0.99, "high": price * rng.uniform(1, 1.03), "low": price * 0.97}
                volume = float(rng.integers(1000, 9000))
                bars.append(key | prices | {"close": price, "volume": volume, "available_at": nyse().close_of(day)})
            if rng.random() < 0.4:
                known = as_of(day) + timedelta(hours=int(rng.integers(-30, 90)))
                signals.append(key | {"name": "score", "value": rng.normal(), "available_at": known})
    splits = [{"ticker": one, "date": day, "ratio": ratio, "available_at": as_of(day)} for one, day, ratio in SPLITS]
    raw = {tables.BARS: bars, tables.SPLITS: splits, tables.SIGNALS: signals}
    return raw, pd.DataFrame(snapshot, columns=["session", "ticker", "tradability_status", "last_price", "rsi_14"])


class World:
    def __init__(self, raw, snapshot):
        self.raw, self.snapshot, self.asked = raw, snapshot, set()
        self._tables = {table: table.from_dicts(rows) for table, rows in raw.items()}

    def known(self, table, moment, since=None):
        self.asked.add(table)
        rows = self._tables[table]
        is_known = rows["available_at"].to_numpy() <= np.datetime64(moment.replace(tzinfo=None))
        return rows.filter(is_known & (rows["date"].to_numpy() >= np.datetime64(since or date.min)))

    def rows(self, sessions, columns):
        return pa.Table.from_pandas(self.snapshot[self.snapshot.session.isin(sessions)][list(columns)])

    def values(self, text, sessions=YEAR):
        rows = self.rows(sessions, columns_needed([text], STRATEGY))
        [found] = evaluate([text], rows, STRATEGY, Inputs(self, self.rows))
        return pd.Series(found, pd.MultiIndex.from_arrays([rows[key].to_pylist() for key in ("session", "ticker")]))

    def with_another_future(self, session):
        raw, snapshot = OTHER
        split = {"ticker": "DDD", "date": (day := nyse().shift(session, 1)), "ratio": 7.0, "available_at": as_of(day)}
        mixed = {
            table: [row for row in rows if row["available_at"] <= as_of(session)]
            + [row for row in raw[table] + [split] * (table is tables.SPLITS) if row["available_at"] > as_of(session)]
            for table, rows in self.raw.items()
        }
        past = self.snapshot[self.snapshot.session <= session]
        return World(mixed, pd.concat([past, snapshot[snapshot.session > session]]))

    def bars_as_of(self, ticker, session):
        bars = pd.DataFrame(row for row in self.raw[tables.BARS] if row["ticker"] == ticker and row["date"] < session)
        for _, ex_date, ratio in (one for one in SPLITS if one[0] == ticker and one[1] <= session):
            bars.loc[bars.date < ex_date, ["open", "high", "low", "close"]] /= ratio
            bars.loc[bars.date < ex_date, "volume"] *= ratio
        return bars


WORLD, OTHER = World(*made_up(1)), made_up(2)


def _grown(parts):
    return st.one_of(
        st.builds("({} {} {})".format, parts, st.sampled_from(["+", "-", "*", "/", ">", "<=", "or", "**"]), parts),
        st.builds("{}({})".format, st.sampled_from(["abs", "log", "rank", "zscore", "-"]), parts),
        st.builds("{}({}, {})".format, st.sampled_from([*WINDOWS][:-1]), parts, st.integers(2, 9)),
        st.builds("corr({}, {}, {})".format, parts, parts, st.integers(3, 9)),
        st.builds("where({}, {}, {})".format, parts, parts, parts),
    )


NAMES = ["close", "high", "volume", "last_price", "rsi_14", "score", "pullback", "20"]


@settings(max_examples=120)
@given(_grown(st.recursive(st.sampled_from(NAMES), _grown, max_leaves=4)), st.sampled_from(YEAR[:-1]))
def test_neither_another_future_nor_the_length_of_the_range_changes_a_bit(text, session):
    in_range = WORLD.values(text)
    assert WORLD.values(text, [session]).to_numpy().tobytes() == in_range[session].to_numpy().tobytes()
    past = [day for day in YEAR if day <= session]
    falsified = WORLD.with_another_future(session).values(text)
    assert falsified[past].to_numpy().tobytes() == in_range[past].to_numpy().tobytes()


@pytest.mark.parametrize("text", ["close", "score", "mean(rsi_14, 3)"])
def test_another_future_does_change_the_later_values(text):
    later = [YEAR[-1]]
    assert not WORLD.with_another_future(YEAR[3]).values(text, later).equals(WORLD.values(text, later))


@pytest.mark.parametrize(
    ("text", "by_pandas"),
    [
        ("highest(high, 20)", lambda bars: bars.high.rolling(20).max()),
        ("LOWEST(Low, 7) - lag(open, 3)", lambda bars: bars.low.rolling(7).min() - bars.open.shift(3)),
        ("mean(log(close), 20)", lambda bars: np.log(bars.close).rolling(20).mean()),
        ("sum(close > 8, 21)", lambda bars: (bars.close > 8).rolling(21).sum()),
        ("std(volume, 13)", lambda bars: bars.volume.rolling(13).std()),
        ("corr(close, volume, 11)", lambda bars: bars.close.rolling(11).corr(bars.volume)),
    ],
)
def test_windows_equal_pandas_on_the_bars_as_adjusted_that_morning(text, by_pandas):
    found = WORLD.values(text)
    for session in (YEAR[0], nyse().shift(SPLIT_DAY, -1), SPLIT_DAY, YEAR[-5]):
        for ticker in found[session].index:
            expected = by_pandas(WORLD.bars_as_of(ticker, session)).iloc[-1]
            assert found[session, ticker] == pytest.approx(expected, rel=1e-9, nan_ok=True)


def test_an_earlier_price_of_the_snapshot_is_put_on_the_sessions_basis_without_reading_bars():
    world, before = World(WORLD.raw, WORLD.snapshot), nyse().shift(SPLIT_DAY, -2)
    assert world.values("lag(last_price, 2)")[SPLIT_DAY, "AAA"] == pytest.approx(
        world.values("last_price")[before, "AAA"] / 3
    )
    assert world.asked == {tables.SPLITS}


def test_ranks_and_zscores_are_among_the_tradable_and_a_window_over_them_crosses_new_year():
    tradable = WORLD.snapshot[WORLD.snapshot.tradability_status == "OK"]
    rsi = tradable.pivot(index="session", columns="ticker", values="rsi_14")
    for text, expected in {
        "mean(rank(rsi_14), 4)": rsi.rank(axis=1, pct=True).rolling(4).mean(),
        "zscore(rsi_14)": rsi.sub(rsi.mean(axis=1), axis=0).div(rsi.std(axis=1), axis=0),
    }.items():
        np.testing.assert_allclose(WORLD.values(text).unstack(), expected.loc[YEAR], atol=1e-12)


@pytest.mark.parametrize(
    "text",
    ["close / 0", "log(-close)", "mean(close, 250) > 0", "where(1 / 0, 1, 2)", "(1 / 0) ** 0", "zscore(0.1)", "other"],
)
def test_what_cannot_be_computed_is_null(text):
    assert WORLD.values(text).isna().all()


def test_a_signal_counts_from_when_it_was_known_until_it_is_too_old():
    def row(day, value, known):
        return {"ticker": "AAA", "name": "score", "date": date(2024, 1, day), "value": value, "available_at": known}

    a_second_late = as_of(date(2024, 1, 4)) + timedelta(seconds=1)
    rows = [row(2, 1, as_of(date(2024, 1, 3))), row(3, 2, a_second_late), row(2, 9, as_of(date(2024, 1, 8)))]
    found = World(WORLD.raw | {tables.SIGNALS: rows}, WORLD.snapshot).values("score").unstack()["AAA"]
    np.testing.assert_array_equal(found[:7], [np.nan, 1, 1, 2, 2, 2, np.nan])
