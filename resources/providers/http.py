"""One HTTP session for every provider: time limits, a request rate, back-off, and a record of replies."""

import logging
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from resources.providers.replies import ReplyStore
from resources.providers.settings import ProviderSettings
from resources.runtime.pacing import Pace
from resources.runtime.secrets import redacted

MAX_REPLY_BYTES = 200_000_000
_LONGEST_RETRY_AFTER_SECONDS = 120
_TIMEOUTS_PER_REPLY = 6
_USUAL_PER_MINUTE = 60
_RETRIED_STATUSES = (429, 500, 502, 503, 504)
_ADVICE = {
    401: "check its key",
    402: "its plan does not cover this",
    403: "check its key",
    429: "its rate limit is used up",
}
_REFUSALS = (401, 403)
_ADVICE_WITHOUT_KEY = {
    **dict.fromkeys(("sec", "bls"), "set sec_contact to your name and email address in the home's providers.yaml"),
    "public_files": "check its address in the home's providers.yaml",
}


class ProviderError(Exception):
    def __init__(self, message: str, status: int | None = None, *, is_outage: bool = False) -> None:
        """An outage is the provider's, so a request for another ticker would fail too."""
        super().__init__(redacted(message))
        self.status, self.is_outage = status, is_outage
        self.complaint = ""
        """How a 400's reply begins. It is the provider's text, for a client to recognise and never to show."""


class InvalidSymbolError(ProviderError):
    def __init__(self, tickers: list[str]) -> None:
        """The tickers are those of the request that the reply names, which may be none."""
        super().__init__(f"Alpaca does not accept the symbol {', '.join(tickers)}".strip(), 400)
        self.tickers = tickers


class ProviderSession(requests.Session):
    def __init__(self, provider: str, settings: ProviderSettings, replies: ReplyStore | None) -> None:
        super().__init__()
        self._provider, self._replies, self._timeout = provider, replies, settings.timeout_seconds
        self._interval, self._next_request = 60 / settings.requests_per_minute.get(provider, _USUAL_PER_MINUTE), 0.0
        self.clock_error: timedelta | None = None
        self.pace: Pace | None = None
        """For a provider whose limit the home's other processes share."""
        # urllib3 logs each retry with its address, which may hold a key.
        logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)
        retry = urllib3.Retry(
            settings.retries,
            backoff_factor=settings.backoff_seconds,
            status_forcelist=_RETRIED_STATUSES,
            raise_on_status=False,
            retry_after_max=_LONGEST_RETRY_AFTER_SECONDS,
        )
        for scheme in ("http://", "https://"):
            self.mount(scheme, HTTPAdapter(max_retries=retry))

    def fetch(
        self, url: str, params: dict[str, Any] | None = None, headers: dict[str, str] | None = None
    ) -> requests.Response:
        """A redirect would carry a key in a header along to another host, so only plain requests follow one."""
        return self.get(url, params=params, headers=headers, allow_redirects=headers is None)

    def request(self, method: str | bytes, url: str | bytes, *_: Any, **options: Any) -> requests.Response:
        """Raises `ProviderError` for anything but a whole 200."""
        address = redacted(requests.Request("GET", url, params=options.get("params")).prepare().url or "")
        body = self._replies.recall(address) if self._replies else None
        if body is None:
            body = self._download(method, address, url, options)
            if self._replies:
                self._replies.keep(self._provider, address, body)
        response = requests.Response()
        response.status_code, response._content, response.url = 200, body, address
        return response

    def _download(self, method: str | bytes, address: str, url: str | bytes, options: dict[str, Any]) -> bytes:
        time.sleep(max(self._next_request - time.monotonic(), 0))
        if self.pace:
            self.pace.take()
        self._next_request = time.monotonic() + self._interval
        host, first_bytes = urlsplit(address).netloc, options.pop("first_bytes", None)
        try:
            with super().request(method, url, timeout=self._timeout, stream=True, **options) as response:
                with suppress(ValueError, TypeError):
                    self.clock_error = datetime.now(UTC) - parsedate_to_datetime(response.headers.get("Date", ""))
                if (status := response.status_code) != 200:
                    refusal = self._error(host, status)
                    if status == 400:
                        refusal.complaint = response.raw.read1(4096, decode_content=True).decode(errors="replace")
                    raise refusal
                return self._read(response, host, first_bytes)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            problem = "did not answer in time" if "timed out" in str(error).lower() else "could not be reached"
            raise ProviderError(f"{host} {problem}", is_outage=True) from None

    def _error(self, host: str, status: int) -> ProviderError:
        advice = (status in _REFUSALS and _ADVICE_WITHOUT_KEY.get(self._provider)) or _ADVICE.get(status)
        is_outage = status in (*_REFUSALS, 408, 429) or status >= 500
        return ProviderError(f"{host} answered {status}" + f": {advice}" * bool(advice), status, is_outage=is_outage)

    def _read(self, response: requests.Response, host: str, first_bytes: int | None) -> bytes:
        body, deadline = bytearray(), time.monotonic() + self._timeout * _TIMEOUTS_PER_REPLY
        while chunk := response.raw.read1(1 << 20, decode_content=True):
            body += chunk
            if first_bytes and len(body) >= first_bytes:
                return bytes(body[:first_bytes])
            if len(body) > MAX_REPLY_BYTES or time.monotonic() > deadline:
                raise ProviderError(f"{host} sent a reply that does not end", is_outage=True)
        return bytes(body)
