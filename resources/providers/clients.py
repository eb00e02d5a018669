"""The providers that need no SDK, and the bundle that a sync or a check-up works with."""

from collections.abc import Iterator
from datetime import date
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from resources.providers.http import ProviderError, ProviderSession
from resources.providers.replies import ReplyStore
from resources.providers.settings import ALPACA_KEYS, ProviderSettings
from resources.runtime.pacing import FETCHING, Pace
from resources.runtime.secrets import VARIABLES, Secrets

if TYPE_CHECKING:
    from resources.providers.alpaca import Alpaca

_MAX_PAGES = 20
_SUBMISSION_BYTES, _DOCUMENT_BYTES = 500_000, 15_000_000
_NEEDED_KEYS = {"alpaca": ALPACA_KEYS, "financialdatasets": ("financialdatasets",), "finnhub": ("finnhub",)}


class Providers:
    def __init__(
        self, settings: ProviderSettings, secrets: Secrets, replies: ReplyStore | None, root: Path | None = None
    ) -> None:
        self.settings, self._secrets = settings, secrets
        names = ("alpaca", "sec", "bls", "financialdatasets", "finnhub", "public_files", "second_source")
        self.sessions = {name: ProviderSession(name, settings, replies) for name in names}
        self.sessions["alpaca"].pace = Pace(root, FETCHING) if root else None
        for name, session in self.sessions.items():
            contact = settings.sec_contact if name in ("sec", "bls") else ""
            session.headers["User-Agent"] = f"Agency/{metadata.version('agency')} {contact}".strip()

    def why_off(self, provider: str) -> str | None:
        """None for a provider that is configured."""
        settings = self.settings
        addresses = {
            "alpaca": [settings.alpaca_data_url, settings.alpaca_trading_url],
            "sec": [settings.sec_url, settings.sec_data_url],
            "financialdatasets": [settings.financialdatasets_url],
            "finnhub": [settings.finnhub_url],
            "second_source": [settings.second_price_url],
            "ecb": [settings.ecb_url],
            "cboe": [settings.vix_url],
            "fed": [settings.fed_url],
            "bls": [settings.bls_url],
            "issuers": ["".join(settings.holdings_urls.values())],
        }[provider]
        if not all(addresses):
            return "no address in providers.yaml"
        if provider == "bls" and "@" not in settings.sec_contact:
            return "set sec_contact in providers.yaml to your name and email address"
        keys = _NEEDED_KEYS.get(provider, ())
        return None if self._secrets.has(*keys) else f"set {' and '.join(VARIABLES[key][0] for key in keys)}"

    @cached_property
    def alpaca(self) -> "Alpaca":
        from resources.providers.alpaca import Alpaca

        return Alpaca(self.sessions["alpaca"], self.settings, self._secrets)

    def sec_ticker_map(self) -> dict[str, int]:
        listed = self.sessions["sec"].fetch(f"{self.settings.sec_url}/files/company_tickers.json").json()
        return {company["ticker"]: int(company["cik_str"]) for company in listed.values()}

    def sec_submissions(self, page: str) -> Any:
        return self.sessions["sec"].fetch(f"{self.settings.sec_data_url}/submissions/{quote(page, safe='')}").json()

    def sec_facts(self, cik: int) -> Any:
        return (
            self.sessions["sec"].fetch(f"{self.settings.sec_data_url}/api/xbrl/companyfacts/CIK{cik:010d}.json").json()
        )

    def sec_document(self, cik: int, accession: str, name: str) -> bytes:
        path = f"{cik}/{quote(accession.replace('-', ''), safe='')}/{quote(name, safe='')}"
        url = f"{self.settings.sec_url}/Archives/edgar/data/{path}"
        return self.sessions["sec"].request("GET", url, first_bytes=_DOCUMENT_BYTES).content

    def sec_submission_start(self, cik: int, accession: str) -> bytes:
        """The form and its first exhibits. Megabytes of pictures may follow."""
        url = f"{self.settings.sec_url}/Archives/edgar/data/{cik}/{quote(accession, safe='')}.txt"
        return self.sessions["sec"].request("GET", url, first_bytes=_SUBMISSION_BYTES).content

    def financial_datasets(self, path: str, ticker: str, period: str, limit: int) -> Iterator[Any]:
        base, headers = self.settings.financialdatasets_url, {"X-API-KEY": self._secrets.get("financialdatasets") or ""}
        url, params = base + path, {"ticker": ticker.replace("-", "."), "period": period, "limit": limit}
        for _ in range(_MAX_PAGES):
            yield (page := self.sessions["financialdatasets"].fetch(url, params, headers).json())
            if not (url := page.get("next_page_url")):
                return
            if not url.startswith(f"{base}/"):
                raise ProviderError("financialdatasets.ai's next page is on another host")
            params = {}
        raise ProviderError("financialdatasets.ai's pages do not end")

    def earnings_calendar(self, first: date, last: date) -> list[dict[str, Any]]:
        url, headers = (
            f"{self.settings.finnhub_url}/calendar/earnings",
            {"X-Finnhub-Token": self._secrets.get("finnhub") or ""},
        )
        return list(
            self.sessions["finnhub"].fetch(url, {"from": first, "to": last}, headers).json()["earningsCalendar"] or []
        )

    def euro_rate_history(self) -> bytes:
        return self.sessions["public_files"].fetch(f"{self.settings.ecb_url}/eurofxref-hist.zip").content

    def newest_euro_rates(self) -> bytes:
        return self.sessions["public_files"].fetch(f"{self.settings.ecb_url}/eurofxref-daily.xml").content

    def vix_history(self) -> bytes:
        return self.sessions["public_files"].fetch(self.settings.vix_url).content

    def fed_calendar(self) -> bytes:
        return self.sessions["public_files"].fetch(f"{self.settings.fed_url}/json/calendar.json").content

    def bls_calendar(self) -> bytes:
        return self.sessions["bls"].fetch(f"{self.settings.bls_url}/schedule/news_release/bls.ics").content

    def holdings(self, fund: str, session: date) -> bytes:
        url = self.settings.holdings_urls[fund].replace("{date}", f"{session:%Y%m%d}")
        return self.sessions["public_files"].fetch(url).content

    def second_prices(self, ticker: str) -> bytes:
        url = self.settings.second_price_url.replace("{ticker}", ticker)
        return (
            self.sessions["second_source"]
            .fetch(url.replace("{key}", quote(self._secrets.get("second_source") or "", safe="")))
            .content
        )
