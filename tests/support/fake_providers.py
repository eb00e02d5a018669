"""Every outside data service on one loopback server, with the habits that their documentation describes."""

import io
import json
import re
import threading
import zipfile
import zlib
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from email.utils import format_datetime
from functools import cached_property
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd

from agency_assets.core.calendar import NEW_YORK, nyse
from resources.providers.settings import ProviderSettings
from resources.storage.policy_files import write_section
from tests.support.loopback import Loopback

KEYS = {"ALPACA_API_KEY": "alpaca-key-123", "ALPACA_SECRET_KEY": "alpaca-secret-456"}
OPTIONAL_KEYS = {
    "FINNHUB_API_KEY": "finnhub-789",
    "FINANCIAL_DATASETS_API_KEY": "fd-012",
    "SECOND_PRICE_API_KEY": "2nd/345",
}
CONTACT = "Test test@example.com"
ARK_HEADER = 'date,fund,company,ticker,cusip,shares,"market value ($)","weight (%)"\n'


class RefusalError(Exception):
    def __init__(self, status, message=None):
        self.status, self.message = status, message


class FakeProviders(Loopback):
    """`session` is the last one that has closed. `faults` maps a part of a path to what goes wrong there."""

    names_invalid_symbol = True

    def __init__(self, tickers, session):
        self.tickers, self.session = list(tickers), session
        self.files_only_in_sessions = False
        """Otherwise a report may be dated on a weekend, and is then served only after the next close."""
        self.faults, self.requests, self.clock_error = {}, [], timedelta()
        self.closes, self.second_closes, self.actions, self.unlisted, self.restated = {}, {}, {}, set(), set()
        self.funds, self.calendar, self.page_size = {}, [], 10_000
        self.foreign, self.six_ks = set(), {}
        """The foreign filers, and by day the exhibit of each 6-K that they all file."""
        self.macro = {"FOMC": [date(2020, 1, 29)], "CPI": [date(2020, 1, 14)], "PAYROLLS": [date(2020, 1, 10)]}
        self.is_hanging = threading.Event()
        super().__init__()

    @cached_property
    def whole_bars(self):
        """Open, high, low and close by ticker and day, where a test needs more than a close."""
        return {}

    @cached_property
    def documents(self):
        """By form, every filer's main document, or for an 8-K its whole submission. The others are not found."""
        return {}

    def configure(self, home, **changes):
        urls = {name: self.url for name in ProviderSettings.model_fields if name.endswith("_url")}
        urls |= {"vix_url": f"{self.url}/vix.csv", "second_price_url": ""}
        quick = {"timeout_seconds": 5, "retries": 1, "backoff_seconds": 0, "history_years": 2, "sec_contact": CONTACT}
        rates = dict.fromkeys(ProviderSettings().requests_per_minute, 100_000)
        funds = {fund: f"{self.url}/funds/{fund}" for fund in self.funds}
        settings = ProviderSettings(**urls | quick | {"requests_per_minute": rates, "holdings_urls": funds} | changes)
        write_section(home.root / "providers.yaml", settings)

    def counts(self):
        return Counter(path.split("/CIK")[0] for path, _ in self.requests)

    def _serve(self, handler):
        address = urlsplit(handler.path)
        query = dict(parse_qsl(address.query))
        self.requests.append((address.path, query))
        try:
            if address.path.startswith("/schedule/") and "@" not in handler.headers.get("User-Agent", ""):
                raise RefusalError(403, "Access Denied")
            status, body = 200, self._answer(address.path, query, handler.headers)
        except RefusalError as refusal:
            status, body = (
                refusal.status,
                {"message": refusal.message or f"refused {handler.path} {dict(handler.headers)}"},
            )
        body = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
        try:
            handler.send_response_only(status)
            handler.send_header("Date", format_datetime(datetime.now(UTC) + self.clock_error, usegmt=True))
            handler.send_header("Content-Length", str(len(body)))
            handler.end_headers()
            handler.wfile.write(body)
        except OSError:
            pass  # The client has given up, as it should on a hang.

    def _answer(self, path, query, headers):
        for part, fault in self.faults.items():
            if part not in path:
                continue
            # A list is used up one request at a time; then the service is well again.
            fault = (fault.pop(0) if fault else None) if isinstance(fault, list) else fault
            if fault == "hang":
                self.is_hanging.set()
                self._released.wait(60)
            elif isinstance(fault, int):
                raise RefusalError(fault)
            elif fault is not None:
                return fault
        needed = {
            "/v": ("APCA-API-SECRET-KEY", KEYS["ALPACA_SECRET_KEY"]),
            "/calendar": ("X-Finnhub-Token", OPTIONAL_KEYS["FINNHUB_API_KEY"]),
            "/financials": ("X-API-KEY", OPTIONAL_KEYS["FINANCIAL_DATASETS_API_KEY"]),
        }
        for prefix, (header, secret) in needed.items():
            if path.startswith(prefix) and path != "/vix.csv" and headers[header] != secret:
                raise RefusalError(403)
        for symbol in query["symbols"].split(",") if "symbols" in query else ():
            if not re.fullmatch(r"[A-Z]+(\.[A-Z]+)?", symbol):
                raise RefusalError(400, "invalid symbol" + f": {symbol}" * self.names_invalid_symbol)
        routes = {
            "/v2/stocks/bars": self._bars,
            "/v2/stocks/quotes/latest": self._quotes,
            "/v2/assets": self._assets,
            "/v2/clock": lambda *_: {"timestamp": "2024-01-02T09:00:00-05:00"},
            "/v1/corporate-actions": self._actions,
            "/v1beta1/news": self._news,
            "/files/company_tickers.json": self._ticker_map,
            "/submissions/": self._submissions,
            "/api/xbrl/companyfacts/": self._facts,
            "/financials/segments": self._segments,
            "/financials": self._financials,
            "/calendar/earnings": self._calendar,
            "/eurofxref": self._euro,
            "/vix.csv": lambda *_: (
                "DATE,OPEN,HIGH,LOW,CLOSE\n" + "".join(f"{day:%m/%d/%Y},15,16,14,15.5\n" for day in self._days(40))
            ),
            "/json/calendar.json": self._fed_calendar,
            "/schedule/news_release/bls.ics": self._bls_calendar,
            "/Archives/edgar/data/": self._filing,
            "/funds/": self._holdings,
            "/second": self._second_prices,
        }
        for prefix, route in routes.items():
            if path.startswith(prefix):
                return route(path, query)
        raise RefusalError(404)

    def _days(self, count):
        return nyse().between(nyse().shift(self.session, 1 - count), self.session)

    def close(self, ticker, day):
        """A gentle climb with a wobble of the ticker's own, the same whenever it is asked for."""
        number = nyse().position[day] - nyse().position[date(2020, 1, 2)]
        wobble = zlib.crc32(f"{ticker}{day}".encode()) / 2**32 - 0.5
        return self.closes.get((ticker, day)) or round(float(20 * np.exp(0.001 * number + 0.02 * wobble)), 2)

    def _page(self, items, query, limit):
        start, size = int(query.get("page_token", 0)), min(int(query["limit"]), limit, self.page_size)
        return items[start : start + size], str(start + size) if start + size < len(items) else None

    def _bars(self, _, query):
        end = datetime.fromisoformat(query["end"])
        if (query["feed"], query["adjustment"]) != ("sip", "raw") or end > datetime.now(UTC) - timedelta(minutes=15):
            raise RefusalError(403)
        days = nyse().between(
            datetime.fromisoformat(query["start"]).astimezone(NEW_YORK).date(),
            min(end.astimezone(NEW_YORK).date(), self.session),
        )
        symbols = sorted(symbol for symbol in query["symbols"].split(",") if symbol.replace(".", "-") in self.tickers)
        rows, token = self._page([(symbol, day) for symbol in symbols for day in days], query, 10_000)
        bars = {}
        for symbol, day in rows:
            close, stamp = (
                self.close(symbol.replace(".", "-"), day),
                datetime.combine(day, time(), NEW_YORK).astimezone(UTC),
            )
            usual = close, round(close * 1.01, 2), round(close * 0.99, 2), close
            prices = dict(zip("ohlc", self.whole_bars.get((symbol, day), usual), strict=True))
            bars.setdefault(symbol, []).append({"t": f"{stamp:%Y-%m-%dT%H:%M:%SZ}", "v": 2_000_000, **prices})
        return {"bars": bars or None, "next_page_token": token}

    def _quotes(self, _, query):
        sides = {"bp": 0, "ap": 50.3} if query["feed"] == "iex" else {"bp": 50, "ap": 50.01}
        return {
            "quotes": {
                symbol: {"t": f"{self.session}T19:59:59.123456789Z", **sides} for symbol in query["symbols"].split(",")
            }
        }

    def _assets(self, *_):
        listed = [ticker for ticker in self.tickers if ticker not in self.unlisted]
        return [
            {"symbol": ticker.replace("-", "."), "name": f"{ticker} Inc.", "exchange": "NYSE", "tradable": True}
            for ticker in listed
        ]

    def _actions(self, _, query):
        symbols = set(query["symbols"].split(","))
        found = [
            (group, action)
            for group, actions in self.actions.items()
            for action in actions
            if symbols & {value for name, value in action.items() if name.endswith("symbol")}
            and query["start"] <= action["process_date"] <= query["end"]
        ]
        page, token = self._page(found, query, 1000)
        return {
            "corporate_actions": {group: [one for own, one in page if own == group] for group, _ in page},
            "next_page_token": token,
        }

    def _news(self, _, query):
        stamps = {"created_at": f"{self.session}T15:00:00Z", "updated_at": f"{self.session}T16:00:00Z"}
        stories = [
            {"headline": f"News of {symbol}", "symbols": [symbol, "BTCUSD"], "source": "wire", **stamps}
            | {"summary": "It&#39;s opening a plant.", "url": f"https://wire.example/{symbol}"}
            for symbol in query["symbols"].split(",")[::2]
        ]
        page, token = self._page(stories, query, 50)
        return {"news": page, "next_page_token": token}

    def _ticker_map(self, *_):
        return {
            str(place): {"cik_str": place + 1, "ticker": ticker}
            for place, ticker in enumerate(self.tickers)
            if ticker != "SPY"
        }

    def _reports(self, cik):
        """Period end and filing day of the last twelve quarters. Each filer has its own rhythm."""
        ends = [date(2020, 1, 3) + timedelta(days=91 * quarter + cik * 37 % 91) for quarter in range(120)]
        due = [(end, end + timedelta(days=35)) for end in ends if end + timedelta(days=35) <= self.session][-12:]
        return [(end, nyse().on_or_after(day)) for end, day in due] if self.files_only_in_sessions else due

    def _submissions(self, path, _):
        cik = int(path.split("CIK")[1][:10])
        ticker, filed = self.tickers[cik - 1], [day for _, day in self._reports(cik)]
        rows = [(day, form, items) for day in filed for form, items in (("8-K", "2.02,9.01"), ("10-Q", ""), ("4", ""))]
        rows += [(self.session, "10-Q/A", "")] * (ticker in self.restated)
        if ticker in self.foreign:
            reports = [(day, "6-K", "") for day in self.six_ks if day <= self.session]
            rows = sorted(reports + [(day, "20-F", "") for day in filed[::4]])

        def page(part):
            return {
                "accessionNumber": [f"{cik}-{day}-{form}" for day, form, _ in part],
                "filingDate": [str(day) for day, _, _ in part],
                "acceptanceDateTime": [f"{day}T16:30:00.000Z" for day, _, _ in part],
                "form": [form for _, form, _ in part],
                "items": [items for _, _, items in part],
                "primaryDocument": [f"{form}.htm" * (form in self.documents) for _, form, _ in part],
            }

        if "-submissions-" in path:
            return page(rows[:12])
        older = [{"name": f"CIK{cik:010d}-submissions-001.json", "filingTo": str(rows[:12][-1][0])}]
        sic = "3760" if ticker == "ARMS" else "7372"
        return {
            "cik": str(cik),
            "name": ticker,
            "sic": sic,
            "tickers": [ticker],
            "filings": {"recent": page(rows[12:]), "files": older},
        }

    def _facts(self, path, _):
        cik = int(path.split("CIK")[1][:10])
        rows = [
            {
                "start": str(end - timedelta(days=90)),
                "end": str(end),
                "filed": str(filed),
                "form": "10-Q",
                "val": 1e9 + end.toordinal(),
            }
            for end, filed in self._reports(cik)
        ]
        counts = [{"end": row["end"], "filed": row["filed"], "form": "10-Q", "val": 1e8} for row in rows]
        if self.tickers[cik - 1] in self.foreign:
            years, counts = ([row | {"form": "20-F"} for row in part[::4]] for part in (rows, counts))
            shares = {"EntityCommonStockSharesOutstanding": {"units": {"shares": counts}}}
            return {"cik": cik, "facts": {"ifrs-full": {"Revenue": {"units": {"TWD": years}}}, "dei": shares}}
        if self.tickers[cik - 1] in self.restated:
            rows.append(rows[-1] | {"filed": str(self.session), "form": "10-Q/A", "val": 5e8})
        return {
            "cik": cik,
            "facts": {
                "us-gaap": {"Revenues": {"units": {"USD": rows}}},
                "dei": {"EntityCommonStockSharesOutstanding": {"units": {"shares": counts}}},
            },
        }

    def _filing(self, path, _):
        for form, document in self.documents.items():
            if path.endswith((f"/{form}.htm", f"-{form}.txt")):
                return document
        day = re.search(r"/\d+-([\d-]+)-6-K\.txt$", path)
        if not day or not (exhibit := self.six_ks[date.fromisoformat(day[1])]):
            raise RefusalError(404)
        cover = "<p>FORM 6-K</p><p>Indicate whether the registrant files annual reports under Form 20-F.</p>"
        documents = {"6-K": cover, "EX-99.1": f"<p style='margin:0'>{exhibit}</p>", "GRAPHIC": "M_]C_X" * 100_000}
        return "<SEC-DOCUMENT>\n" + "".join(
            f"<DOCUMENT>\n<TYPE>{kind}\n<SEQUENCE>1\n<TEXT>\n{text}\n</TEXT>\n</DOCUMENT>\n"
            for kind, text in documents.items()
        )

    def _fed_calendar(self, *_):
        def entry(day, title, time):
            return {"title": title, "time": time, "month": f"{day:%Y-%m}", "days": str(day.day), "type": "FOMC"}

        events = [
            entry(day + timedelta(days=later), title, time)
            for day in self.macro["FOMC"]
            for later, title, time in (
                (0, "FOMC Meeting", "2:00 p.m."),
                (0, "FOMC Press Conference", "2:30 p.m."),
                (21, "FOMC Minutes", "2:00 p.m."),
            )
        ]
        return "\ufeff" + json.dumps({"events": [*events, {}], "announcement": []})

    def _bls_calendar(self, *_):
        releases = [(day, "Consumer Price \r\n Index") for day in self.macro["CPI"]]
        releases += [(day, "Employment Situation") for day in self.macro["PAYROLLS"]]
        releases += [(self.session + timedelta(days=4), "Employment Situation of Veterans")]
        zone = "BEGIN:VTIMEZONE\r\nTZID:US-Eastern\r\nDTSTART:20070311T020000\r\nEND:VTIMEZONE\r\n"
        events = "".join(
            f"BEGIN:VEVENT\r\nDTSTART;TZID=US-Eastern:{day:%Y%m%d}T083000\r\nSUMMARY:{title}\r\nEND:VEVENT\r\n"
            for day, title in releases
        )
        return f"BEGIN:VCALENDAR\r\n{zone}{events}END:VCALENDAR\r\n"

    def _financials(self, _, query):
        end = str(self.session - timedelta(days=400 if "cursor" in query else 500))
        following = None if "cursor" in query else f"{self.url}/financials?cursor=2&ticker={query['ticker']}"
        statements = {
            "income_statements": [{"report_period": end, "filing_date": str(self.session), "revenue": 7e8}],
            "balance_sheets": [{"report_period": end, "total_debt": 5}],
        }
        return {"financials": statements, "next_page_url": following}

    def _segments(self, *_):
        revenue = {"product": [{"label": "Chips", "value": 3e8}], "segment": None}
        return {
            "segmented_financials": [
                {"report_period": str(self.session - timedelta(days=400)), "income_statement": {"revenue": revenue}}
            ]
        }

    def _calendar(self, _, query):
        entries = [("OTHER", date.fromisoformat(query["from"])), *self.calendar]
        return {
            "earningsCalendar": [
                {"symbol": symbol, "date": str(day), "hour": "amc"}
                for symbol, day in entries
                if query["from"] <= str(day) <= query["to"]
            ]
        }

    def _euro(self, path, _):
        if path.endswith(".xml"):
            rates = "<Cube currency='USD' rate='1.1'/><Cube currency='JPY' rate='160'/>"
            cube = f"<Cube><Cube time='{self.session}'>{rates}</Cube></Cube>"
            return f'<?xml version="1.0"?><g:Envelope xmlns:g="urn:g" xmlns="urn:ecb">{cube}</g:Envelope>'
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as files:
            rows = "".join(f"{day},1.1,N/A,\n" for day in reversed(self._days(30)))
            files.writestr(zipfile.ZipInfo("eurofxref-hist.csv"), f"Date,USD,JPY,\n{rows}")
        return archive.getvalue()

    def _holdings(self, path, _):
        fund = path.rpartition("/")[2]
        rows = [
            f'{self.session:%m/%d/%Y},{fund},"{ticker} INC",{ticker},123456789,"1,000","$1,000.00",{weight}%\n'
            for ticker, weight in self.funds[fund].items()
        ]
        return ARK_HEADER + "".join(rows) + '"Holdings are subject to change."\n'

    def _second_prices(self, _, query):
        if query["apikey"] != OPTIONAL_KEYS["SECOND_PRICE_API_KEY"]:
            raise RefusalError(403)
        days = self._days(3)
        closes = [self.second_closes.get(query["s"]) or self.close(query["s"], day) for day in days]
        return pd.DataFrame(
            {"Date": days, **dict.fromkeys(("Open", "High", "Low", "Close"), closes), "Volume": 9}
        ).to_csv(index=False)
