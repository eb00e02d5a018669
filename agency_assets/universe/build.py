"""Runs each candidate through the ethics, theme and liquidity gates, in that order."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import Array, all_labels, constant, first_label, labels, lists, values
from agency_assets.core.calendar import LAST_TRADES
from agency_assets.core.gates import blocks_when_unknown
from agency_assets.core.policy.bundle import Conditions
from agency_assets.core.policy.universe import Review, UniversePolicy
from agency_assets.market.fundamentals import Fundamentals
from agency_assets.market.indicators import liquidity_figures, market_cap_floor
from agency_assets.market.market import QUIET_SESSIONS, Cells, Market
from agency_assets.universe.ethics import EthicsScreen, Objection
from agency_assets.universe.funds import ReferenceFunds, period_starts
from agency_assets.universe.membership import Membership

_PASSED = Objection("all_gates_passed", "passed the ethics, theme and liquidity gates")
_PASSED_BY_TURNOVER = _PASSED._replace(detail=f"{_PASSED.detail}; its size is a lower bound from turnover")
_FEATURE_BARS = 252


class _Findings(NamedTuple):
    """One gate's objection to each cell, as an index into `objections`; -1 is none."""

    codes: Array
    objections: list[Objection]

    def verdicts(self) -> pa.Array:
        return labels(self.codes + 1, ["pass", *(objection.outcome for objection in self.objections)])


def build_universe(
    market: Market, fundamentals: Fundamentals, ethics: EthicsScreen, funds: ReferenceFunds, conditions: Conditions
) -> pa.Table:
    """The candidates are the reviewed and the excluded tickers, the reference funds' and any with recent bars."""
    candidates = conditions.policy.candidates
    is_named = np.isin(market.tickers, [*candidates.reviews, *candidates.exclusions])
    holders = funds.holders(market.as_ofs, market.tickers)
    cells = market.cells(*np.nonzero(np.logical_or.reduce([market.has_price | is_named, *holders.values()])))
    has_consensus, had_consensus = (
        cells.of(funds.has_consensus(moments, market.tickers))
        for moments in (market.as_ofs, period_starts(market.days, months=3))
    )
    figures = liquidity_figures(market, fundamentals, cells)
    floor = np.where(np.isnan(figures["market_cap_usd"]), market_cap_floor(market, cells), np.nan)
    profile = _profile(market, cells, ethics, conditions)
    is_large = (floor >= conditions.policy.universe.min_market_cap_usd) & ~profile["is_fund"]

    ethical = _ethics_gate(market, cells, ethics, conditions, profile["next_review"])
    thematic = _theme_gate(market, cells, conditions, has_consensus, had_consensus)
    # A fund's price follows its holdings, however small it is, so its price and volume are all that is asked.
    sized = figures | {"market_cap_usd": np.where(profile["is_fund"], np.inf, figures["market_cap_usd"])}
    liquid = _first_of(
        _listing_gate(market, cells, ethics, conditions),
        *_index_gate(market, cells, conditions),
        _liquidity_gate(sized, is_large, conditions),
    )
    first = _first_of(ethical, thematic, liquid)
    reasons = [_PASSED_BY_TURNOVER, _PASSED, *first.objections]
    reason = np.where((first.codes < 0) & is_large, 0, first.codes + 2)

    unknown = {name: np.isnan(figure) for name, figure in figures.items()} | {
        "sic": np.isnan(profile["sic"]),
        "gics_sub_industry": profile["gics_sub_industry"].is_null().to_numpy(zero_copy_only=False),
    }
    return tables.UNIVERSE.from_columns(
        market.key_columns(cells)
        | figures
        | profile
        | {
            "status": first_label({"EXCLUDED": first.codes >= 0}, "APPROVED"),
            "reason": labels(reason, [objection.reason for objection in reasons]),
            "detail": labels(reason, [objection.detail for objection in reasons]),
            "etf_sources": all_labels(
                {"": np.zeros(len(cells), bool)} | {fund: cells.of(holds) for fund, holds in holders.items()}
            ),
            "in_etf_consensus_core": has_consensus,
            "ethics_verdict": ethical.verdicts(),
            "theme_verdict": thematic.verdicts(),
            "liquidity_verdict": liquid.verdicts(),
            "market_cap_floor_usd": floor,
            "not_evaluated": all_labels(unknown),
            "policy_hash": constant(conditions.policy_hash, len(cells)),
        }
    )


def _dates(days: list[date | None]) -> Array:
    return np.array(days, dtype="datetime64[D]")


def _profile(market: Market, cells: Cells, ethics: EthicsScreen, conditions: Conditions) -> dict[str, Any]:
    policy = conditions.policy
    reviews = [policy.candidates.reviews.get(name) for name in market.tickers]
    companies = [ethics.company(name) for name in market.tickers]
    themes = [review.themes if review else [] for review in reviews]
    all_themes = pa.array([theme for own in themes for theme in own], pa.string()).dictionary_encode()
    reviewed_on = _dates([review.reviewed_on if review else None for review in reviews])[cells.ticker]
    return {
        "is_fund": _are_funds(market, cells, ethics),
        "themes": lists(np.array([len(own) for own in themes]), all_themes).take(cells.ticker),
        "sic": np.array([company.get("sic") for company in companies], dtype=float)[cells.ticker],
        "gics_sub_industry": labels(cells.ticker, [company.get("gics_sub_industry") for company in companies]),
        "reviewed_by": labels(cells.ticker, [review.reviewed_by if review else None for review in reviews]),
        "last_reviewed": reviewed_on,
        "next_review": reviewed_on + np.timedelta64(timedelta(days=policy.universe.review_valid_days), "D"),
    }


def _per_ticker(objections: list[Objection | None], cells: Cells) -> _Findings:
    distinct = sorted({objection for objection in objections if objection})
    place = {objection: index for index, objection in enumerate(distinct)}
    return _Findings(np.array([place[found] if found else -1 for found in objections])[cells.ticker], distinct)


def _where(conditions: dict[Objection, Array]) -> _Findings:
    return _Findings(np.select(list(conditions.values()), list(range(len(conditions))), -1), list(conditions))


def _first_of(*gates: _Findings) -> _Findings:
    index, objections = np.full(len(gates[0].codes), -1), list[Objection]()
    for gate in gates:
        index = np.where((index < 0) & (gate.codes >= 0), gate.codes + len(objections), index)
        objections += gate.objections
    return _Findings(index, objections)


def _fund_cells(market: Market, cells: Cells, ethics: EthicsScreen) -> Iterator[tuple[int, str, date]]:
    for cell in np.flatnonzero(np.isin(market.tickers, list(ethics.funds))[cells.ticker]).tolist():
        yield cell, market.tickers[cells.ticker[cell]], market.sessions[cells.session[cell]]


def _are_funds(market: Market, cells: Cells, ethics: EthicsScreen) -> Array:
    is_fund = np.zeros(len(cells), bool)
    for cell, ticker, session in _fund_cells(market, cells, ethics):
        is_fund[cell] = ethics.is_fund(ticker, session)
    return is_fund


def _fund_gate(market: Market, cells: Cells, ethics: EthicsScreen) -> _Findings:
    """A fund's standing changes with its lists, so it is asked for each session."""
    codes, place = np.full(len(cells), -1), dict[Objection, int]()
    for cell, ticker, session in _fund_cells(market, cells, ethics):
        if found := ethics.objection(ticker, session):
            codes[cell] = place.setdefault(found, len(place))
    return _Findings(codes, list(place))


def _ethics_gate(
    market: Market, cells: Cells, ethics: EthicsScreen, conditions: Conditions, review_due: Array
) -> _Findings:
    candidates, sessions = conditions.policy.candidates, market.days[cells.session]
    since = _dates([getattr(candidates.exclusions.get(name), "since", None) for name in market.tickers])
    excluded, standing = (
        _per_ticker([ethics.own_objection(name, day) for name in market.tickers], cells) for day in (date.max, date.min)
    )
    excluded = excluded._replace(codes=np.where(sessions >= since[cells.ticker], excluded.codes, -1))
    gates = [_fund_gate(market, cells, ethics), excluded, standing]
    if conditions.mode == "paper":
        confirmed = [name for name, review in candidates.reviews.items() if review.reviewed_by == "operator"]
        unconfirmed = Objection("review_unconfirmed", "confirm its review: agency universe review", "not_evaluated")
        overdue = Objection("review_overdue", "renew its review: agency universe review", "not_evaluated")
        is_unconfirmed = ~np.isin(market.tickers, confirmed)[cells.ticker]
        gates.append(_where({unconfirmed: is_unconfirmed, overdue: sessions > review_due}))
    return _first_of(*gates)


def _theme_gate(
    market: Market, cells: Cells, conditions: Conditions, has_consensus: Array, had_consensus: Array
) -> _Findings:
    """The funds' consensus admits only at a quarter's start, but its loss counts at once."""
    reviews = conditions.policy.candidates.reviews
    by_review = _per_ticker([_theme_objection(reviews.get(name)) for name in market.tickers], cells)
    # A ticker without a theme would be under no theme's cap, so the funds cannot admit it.
    is_themeless = np.isin(market.tickers, [name for name, review in reviews.items() if not review.themes])
    has_consensus = has_consensus & ~is_themeless[cells.ticker]
    waits = Objection("awaits_admission", "the funds agree on it; it joins next quarter, or by agency universe add")
    waiting = _where({waits: (by_review.codes >= 0) & has_consensus & ~had_consensus})
    return _first_of(waiting, by_review._replace(codes=np.where(has_consensus, -1, by_review.codes)))


def _listing_gate(market: Market, cells: Cells, ethics: EthicsScreen, conditions: Conditions) -> _Findings:
    reviews, sessions = conditions.policy.candidates.reviews, market.days[cells.session]

    def renamed_on(ticker: str) -> date | None:
        """A later review by the operator is of the company that has the ticker now."""
        day, review = ethics.changes.get(ticker, {}).get("date"), reviews.get(ticker)
        return None if day and review and review.reviewed_by == "operator" and review.reviewed_on > day else day

    delisted = _dates([ethics.company(name).get("delisted") for name in market.tickers])[cells.ticker]
    renamed = _dates([renamed_on(name) for name in market.tickers])[cells.ticker]
    listings = market.known_for_tickers(tables.LISTINGS)
    is_tradable = np.append(values(listings, "is_tradable"), True)[cells.of(market.newest_known(listings))]
    return _where(
        {
            Objection("delisted", "no longer listed"): (sessions >= delisted) & ~_trades_again(market, cells, delisted),
            Objection("ticker_changed", "it trades under another ticker: see agency universe review"): sessions
            >= renamed,
            Objection("not_tradable", "the broker does not trade it"): ~is_tradable.astype(bool),
        }
    )


def _index_gate(market: Market, cells: Cells, conditions: Conditions) -> list[_Findings]:
    if not (name := conditions.policy.universe.member_of):
        return []
    index = Membership(market.lake, name)
    outside = Objection("not_in_index", f"not a member of {index.name} on this day")
    return [_where({outside: ~cells.of(index.on(market.days, market.tickers))})]


def _trades_again(market: Market, cells: Cells, delisted: Array) -> Array:
    """Not while the features span a pause in trading, since they would mix two companies' prices."""
    bar_number = np.arange(market.bar_row.shape[1])
    follows_pause = np.diff(market.bar_row, prepend=market.bar_row[:, :1]) > QUIET_SESSIONS
    last_pause = np.maximum.accumulate(np.where(follows_pause, bar_number, -_FEATURE_BARS), axis=1)
    has_later_bar = cells.has_price & (
        market.window[cells.latest(market.bar_row)] > delisted + np.timedelta64(LAST_TRADES)
    )
    return np.asarray(has_later_bar & (cells.latest(bar_number - last_pause) >= _FEATURE_BARS))


def _theme_objection(review: Review | None) -> Objection | None:
    if review and not review.themes:
        return Objection("no_theme", "its review places it in none of the themes")
    if review and review.theme_is_core == "yes":
        return None
    if review and review.theme_is_core == "no":
        return Objection("theme_threshold", "under 20 % of its revenue comes from a theme")
    return Objection("theme_unknown", "no review says that a theme is its core business", "not_evaluated")


def _liquidity_gate(figures: dict[str, Array], is_large: Array, conditions: Conditions) -> _Findings:
    """`is_large` is where a lower bound already reaches the least market cap."""
    rules: UniversePolicy = conditions.policy.universe
    no_bars = Objection("no_price_data", f"no bar in the last {QUIET_SESSIONS} sessions", "not_evaluated")
    found = {no_bars: np.isnan(figures["last_price"])}
    for name, reason, minimum in (
        ("last_price", "price_too_low", rules.min_price_usd),
        ("adv_usd_20d", "volume_too_low", rules.min_adv_usd),
        ("market_cap_usd", "market_cap_too_low", rules.min_market_cap_usd),
    ):
        found[Objection(reason, f"{name} is below {minimum:,.2f}")] = figures[name] < minimum
        if blocks_when_unknown(conditions.mode):
            is_unknown = np.isnan(figures[name]) & ~(is_large & (name == "market_cap_usd"))
            found[Objection(f"{name}_unknown", f"{name} is not known", "not_evaluated")] = is_unknown
    return _where(found)
