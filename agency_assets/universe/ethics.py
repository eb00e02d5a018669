"""The ethics gate. The universe, sizing, the order gate and the exits all ask this one class."""

import re
from bisect import bisect_right
from datetime import date, timedelta
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.gates import Mode
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.universe import Answers
from agency_assets.universe.look_through import FundLists, named
from agency_assets.universe.names import are_unlike, has_foreign_form, is_fund_name, is_geared_name

_FUND_SIC_CODES = (6722, 6726)
FUND_IN_DOUBT = "fund_look_through"


class Objection(NamedTuple):
    reason: str
    detail: str
    outcome: Literal["fail", "not_evaluated"] = "fail"

    @property
    def sells(self) -> bool:
        """A missing review, or a doubt about what a fund holds, blocks an entry but is no reason to sell."""
        return self.reason not in ("no_review", FUND_IN_DOUBT)


def _letters(text: str) -> str:
    return re.sub(r"\band\b|[^a-z0-9]", "", text.lower()).replace("defence", "defense")


class EthicsScreen:
    def __init__(
        self,
        policy: Policy,
        companies: pa.Table,
        ticker_changes: pa.Table,
        holdings: pa.Table | None = None,
        mode: Mode = "paper",
    ) -> None:
        """Without the holdings, no fund is clean."""
        rules = policy.universe
        self._candidates, self._mode = policy.candidates, mode
        self._companies: dict[str, dict[str, Any]] = {company["ticker"]: company for company in companies.to_pylist()}
        self._listed = {ticker: cause for cause, names in reversed(rules.excluded_tickers.items()) for ticker in names}
        self._sic = {code: cause for cause, codes in rules.excluded_sic_codes.items() for code in codes}
        self._gics = {
            _letters(spelling): name for code, name in rules.excluded_gics.items() for spelling in (code, name)
        }
        self.changes = {change["ticker"]: change for change in ticker_changes.sort_by("date").to_pylist()}
        self._former = {change["new_ticker"]: old for old, change in self.changes.items()}
        self._standing: dict[str, Objection | None] = {}
        self._review_lasts = timedelta(days=rules.review_valid_days)
        self._evident_funds = {*rules.funds, *rules.reference_funds} | {
            ticker
            for ticker, company in self._companies.items()
            if company["sic"] in _FUND_SIC_CODES or is_fund_name(company["name"])
        }
        self._lists = FundLists(
            tables.HOLDINGS.schema.empty_table() if holdings is None else holdings, rules.look_through_valid_days
        )
        # A foreign fund may have the ticker of a US company.
        self._held_funds = {
            ticker: row
            for ticker, row in self._lists.held_funds.items()
            if row["is_surely_us"] or not are_unlike(ticker, row["name"], self.company(ticker).get("name"))
        }
        self.funds = self._evident_funds | self._lists.funds | set(self._held_funds)
        """Those that are funds in any session."""
        self._turning_days = sorted(
            self._lists.turning_days()
            | {exclusion.since for exclusion in self._candidates.exclusions.values()}
            | {one.reviewed_on + self._review_lasts + timedelta(days=1) for one in self._candidates.reviews.values()}
        )
        self._looked_through: dict[tuple[str, int], Objection | None] = {}

    def company(self, ticker: str) -> dict[str, Any]:
        return self._companies.get(ticker, {})

    def names(self) -> dict[str, str | None]:
        return {ticker: company["name"] for ticker, company in self._companies.items()}

    def former_tickers(self, ticker: str) -> list[str]:
        former = [ticker]
        while (earlier := self._former.get(former[-1])) and earlier not in former:
            former.append(earlier)
        return former[1:]

    def is_fund(self, ticker: str, session: date) -> bool:
        if ticker in self._held_funds and self._held_funds[ticker]["as_of"] < session:
            return True
        return ticker in self._evident_funds or (ticker in self.funds and bool(self._lists.in_force(ticker, session)))

    def objection(self, ticker: str, session: date) -> Objection | None:
        if ticker not in self.funds:
            return self.own_objection(ticker, session)
        # The answer changes only on a turning day, so a replay seldom has to look through a fund.
        if (key := (ticker, bisect_right(self._turning_days, session))) not in self._looked_through:
            self._looked_through[key] = self._look_through(ticker, session, ())
        return self._looked_through[key]

    def unreviewed_holdings(self, session: date) -> dict[str, list[str]]:
        """With the reviewed funds that wait for each."""
        waiting: dict[str, list[str]] = {}
        for fund in sorted(self.funds.intersection(self._candidates.reviews)):
            if (found := self.objection(fund, session)) and not found.sells:
                for ticker in self._lists.held(fund, session):
                    if ticker not in self._candidates.reviews:
                        waiting.setdefault(ticker, []).append(fund)
        return waiting

    def _look_through(self, fund: str, session: date, within: tuple[str, ...]) -> Objection | None:
        """`within` are the funds through which this one is held."""
        own = self.own_objection(fund, session)
        if (own and own.outcome == "fail") or not self.is_fund(fund, session):
            return own
        within = (*within, fund)
        strangers = self._strangers(fund, session)
        found = {
            ticker: self._look_through(ticker, session, within)
            for ticker in self._lists.held(fund, session)
            if ticker not in within and not self._is_foreign_namesake(ticker, strangers.get(ticker))
        }
        if excluded := [f"{ticker} ({one.reason})" for ticker, one in found.items() if one and one.outcome == "fail"]:
            return Objection("fund_holding_excluded", f"a fund that holds {named(excluded)}")
        if own and own.sells:
            return own
        doubts = list(
            self._lists.doubts(
                fund, session, lambda one: None if one in strangers else self._lack(one, found.get(one), session)
            )
        )
        if strangers:
            pairs = [f"{name} ({ticker} is {self.company(ticker)['name']})" for ticker, name in strangers.items()]
            doubts.append(f"holdings that may be other companies than their US tickers say: {named(pairs)}")
        detail = f"a fund not known to be clean: {'; '.join(doubts)}"
        return Objection(FUND_IN_DOUBT, detail, "not_evaluated") if doubts else own

    def _strangers(self, fund: str, session: date) -> dict[str, str]:
        """The holdings whose names are plainly not those of the companies that have their tickers."""
        return {
            ticker: " ".join(name.split())[:40]
            for ticker, name in self._lists.unproven_names(fund, session).items()
            if are_unlike(ticker, name, self.company(ticker).get("name"))
        }

    def _is_foreign_namesake(self, ticker: str, strange_name: str | None) -> bool:
        """Another name may be a former one, as Raytheon is of RTX, so it alone does not lift an exclusion."""
        return has_foreign_form(strange_name) and not has_foreign_form(self.company(ticker).get("name"))

    def _lack(self, holding: str, objection: Objection | None, session: date) -> str | None:
        review = self._candidates.reviews.get(holding)
        if objection and objection.reason == FUND_IN_DOUBT:
            return "that are funds not known to be clean"
        if review is None:
            return "without a review"
        if objection:
            return "with an unknown answer"
        if self._mode == "paper" and review.reviewed_by != "operator":
            return "with an unconfirmed review"
        is_overdue = self._mode == "paper" and session > review.reviewed_on + self._review_lasts
        return "with an overdue review" if is_overdue else None

    def own_objection(self, ticker: str, session: date) -> Objection | None:
        """Whatever it may hold."""
        exclusion = self._candidates.exclusions.get(ticker)
        if exclusion and exclusion.since <= session:
            return self.list_or_code(ticker) or Objection("operator_exclusion", exclusion.reason)
        if ticker not in self._standing:
            self._standing[ticker] = self.list_or_code(ticker) or self._review_objection(ticker)
        return self._standing[ticker]

    def list_or_code(self, ticker: str) -> Objection | None:
        """What no review can override, and no new ticker can shake off."""
        if own := self._own_list_or_code(ticker):
            return own
        for former in self.former_tickers(ticker):
            excluded = self._candidates.exclusions.get(former)
            if found := self._own_list_or_code(former) or (
                excluded and Objection("operator_exclusion", excluded.reason)
            ):
                return found._replace(detail=f"formerly {former}, {found.detail}")
        return None

    def _own_list_or_code(self, ticker: str) -> Objection | None:
        company = self.company(ticker)
        sic, gics = company.get("sic"), _letters(company.get("gics_sub_industry") or "")
        if ticker in self._listed:
            return Objection("exclusion_list", f"on the exclusion list: {self._listed[ticker]}")
        if sic is not None and sic in self._sic:
            return Objection("excluded_sic", f"SIC code {sic} is excluded: {self._sic[sic]}")
        if gics in self._gics:
            return Objection("excluded_gics", f"GICS sub-industry {self._gics[gics]} is excluded")
        name = company.get("name") or self._held_funds.get(ticker, {}).get("name")
        if ticker in self.funds and is_geared_name(name):
            return Objection("leveraged_or_inverse_fund", "its name shows a leveraged or inverse fund")
        return None

    def _review_objection(self, ticker: str) -> Objection | None:
        review = self._candidates.reviews.get(ticker)
        if review is None:
            return Objection("no_review", "waits for a review: agency universe review", "not_evaluated")
        for worrying in ("yes", "unknown"):
            for topic, answer in review.answers:
                if answer == worrying:
                    detail = f"{Answers.model_fields[topic].description} The review says {answer}."
                    return Objection(f"{topic}_{answer}", detail, "fail" if answer == "yes" else "not_evaluated")
        return None
