"""Addresses that are only told: Apprise's for alerts, and an outside monitor's for the heartbeat."""

from contextlib import suppress

import requests


class AlertAddress:
    def __init__(self, address: str) -> None:
        import apprise

        self._service, self._format = apprise.Apprise(), apprise.NotifyFormat.TEXT
        self.is_known = self._service.add(address)

    def send(self, text: str) -> bool:
        return bool(self._service.notify(text, "Agency", body_format=self._format))


def ping(url: str) -> None:
    """A ping that is lost is for the monitor to notice."""
    with suppress(requests.RequestException):
        requests.get(url, timeout=10)
