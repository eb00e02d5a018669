"""The ethics gate. The universe, sizing, the order gate and the exits all ask this one class."""

import re
from datetime import date
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.universe import Answers

_FUND_NAME = re.compile(r"\b(ETF|ETN|ProShares|Direxion|iShares|SPDR)\b", re.IGNORECASE)
_FUND_SIC_CODES = (6722, 6726)


class Objection(NamedTuple):
    reason: str
    detail: str
    outcome: Literal["fail", "not_evaluated"] = "fail"


def _letters(text: str) -> str:
    return re.sub(r"\band\b|[^a-z0-9]", "", text.lower()).replace("defence", "defense")


class EthicsScreen:
    def __init__(self, policy: Policy, companies: pa.Table, ticker_changes: pa.Table) -> None:
        rules = policy.universe
        self._candidates, self._funds = policy.candidates, {*rules.funds, *rules.reference_funds}
        self._companies: dict[str, dict[str, Any]] = {company["ticker"]: company for company in companies.to_pylist()}
        self._listed = {ticker: cause for cause, names in reversed(rules.excluded_tickers.items()) for ticker in names}
        self._sic = {code: cause for cause, codes in rules.excluded_sic_codes.items() for code in codes}
        self._gics = {
            _letters(spelling): name for code, name in rules.excluded_gics.items() for spelling in (code, name)
        }
        self.changes = {change["ticker"]: change for change in ticker_changes.sort_by("date").to_pylist()}
        self._former = {change["new_ticker"]: old for old, change in self.changes.items()}
        self._standing: dict[str, Objection | None] = {}

    def company(self, ticker: str) -> dict[str, Any]:
        return self._companies.get(ticker, {})

    def names(self) -> dict[str, str | None]:
        return {ticker: company["name"] for ticker, company in self._companies.items()}

    def former_tickers(self, ticker: str) -> list[str]:
        former = [ticker]
        while (earlier := self._former.get(former[-1])) and earlier not in former:
            former.append(earlier)
        return former[1:]

    def objection(self, ticker: str, session: date) -> Objection | None:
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
        if ticker in self._funds or sic in _FUND_SIC_CODES or _FUND_NAME.search(company.get("name") or ""):
            return Objection("fund_look_through", "a fund whose holdings are not known to be clean", "not_evaluated")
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
