"""Whatever a model asks to fetch must be a public http(s) address.

Only one plain spelling of an address is accepted, since the parser at the other end may read any other differently.
"""

import re
import socket
from collections.abc import Callable, Collection, Iterator, Mapping
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

from agency_assets.core.tools import ToolError

Resolver = Callable[[str], list[str]]

_MAX_ADDRESSES = 20
_ADDRESS = re.compile(
    r"(?P<scheme>https?)://(?P<host>[a-z0-9.-]+|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?"
    r"(?:[/?#][^\x00-\x1f\x7f\\]*)?",
    re.IGNORECASE | re.ASCII,
)
_NAME = re.compile(r"(?:[a-z0-9][a-z0-9-]{0,62}\.)+[a-z][a-z0-9-]{1,62}")
"""The last label starts with a letter, which rules out 127.1, 0x7f.0.0.1 and 2130706433."""
_LOCAL_ENDINGS = (".localhost", ".local", ".localdomain", ".internal", ".lan", ".home.arpa")
_GLOBAL_IPV6 = ip_network("2000::/3")
"""Mapped, compatible and NAT64 forms of IPv4 addresses all lie outside it."""
_SPECIAL = [
    ip_network(network)
    # Ranges that `is_global` passes in some Python releases, IPv4 tunnels, and Azure's platform address.
    for network in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16", "3fff::/20")
]
_ADDRESS_KEY = re.compile(r"(url|uri|href|link|endpoint)s?$", re.IGNORECASE)
_SCHEME = r"(?:[a-z][a-z0-9+.-]{0,30}://|\b(?:https?|file|ftp):(?=\S))"
_IN_TEXT = re.compile(_SCHEME + r"[^\s\"<>]*", re.IGNORECASE)
_STARTS_AS_ADDRESS = re.compile(_SCHEME + r"|[/\\]{2}", re.IGNORECASE)
_BARE_HOST = re.compile(
    r"(?:localhost|\d+(?:\.\d+){3}|\[[0-9a-f.]*:[0-9a-f:.]*\])(?:[:/]\S*)?|[\w-]+(?:\.[\w-]+)+(?::\d+|/)\S*",
    re.IGNORECASE,
)


class RefusedAddressError(ToolError):
    def __init__(self, address: str, reason: str) -> None:
        super().__init__(f"Refused {address[:200]!r}: {reason}. Only public http(s) addresses can be fetched.")


def system_resolver(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def _is_public(ip: IPv4Address | IPv6Address) -> bool:
    if ip.version == 6 and ip not in _GLOBAL_IPV6:
        return False
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _SPECIAL)


def _addresses_in(value: Any, is_address: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _addresses_in(key)
            yield from _addresses_in(item, is_address or bool(_ADDRESS_KEY.search(str(key))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _addresses_in(item, is_address)
    elif is_address and value is not None and not isinstance(value, bool):
        yield str(value)
    elif isinstance(value, str):
        # Parsers of addresses drop spaces at the ends and line breaks anywhere.
        if _STARTS_AS_ADDRESS.match(re.sub(r"[\x00-\x1f]", "", value).strip()):
            yield value
        elif _BARE_HOST.fullmatch(value.strip()):
            yield f"http://{value.strip()}"
        yield from (found.rstrip(".,;)'") for found in _IN_TEXT.findall(value))


class Guard:
    def __init__(self, resolve: Resolver, allowed_hosts: Collection[str] = ()) -> None:
        self._resolve, self._allowed = resolve, allowed_hosts

    def check_arguments(self, arguments: Mapping[str, Any]) -> list[str]:
        """The addresses found at any depth, all of which passed."""
        addresses = list(dict.fromkeys(_addresses_in(arguments)))
        if len(addresses) > _MAX_ADDRESSES:
            raise ToolError(f"One call may name at most {_MAX_ADDRESSES} addresses.")
        for address in addresses:
            self.check(address)
        return addresses

    def check(self, address: str) -> list[str]:
        """The IP addresses that were judged. Connecting to these leaves DNS no second say."""
        if not (parts := _ADDRESS.fullmatch(address)):
            raise RefusedAddressError(address, "it is not of the form https://host/path, without credentials")
        host = parts["host"].lower()
        port = int(parts["port"] or (443 if parts["scheme"].lower() == "https" else 80))
        if not 0 < port < 2**16:
            raise RefusedAddressError(address, "there is no such port")
        is_allowed = host in self._allowed or f"{host}:{port}" in self._allowed
        try:
            ips = [IPv6Address(host[1:-1]) if host.startswith("[") else IPv4Address(host)]
        except ValueError:
            if not is_allowed and (not _NAME.fullmatch(host) or host.endswith(_LOCAL_ENDINGS)):
                raise RefusedAddressError(address, "its host is not a public name") from None
            ips = self._resolved(host)
        if not ips:
            raise RefusedAddressError(address, "its host cannot be found")
        if not is_allowed and not all(map(_is_public, ips)):
            raise RefusedAddressError(address, "its host is not public")
        return [str(ip) for ip in ips]

    def _resolved(self, host: str) -> list[IPv4Address | IPv6Address]:
        try:
            return [ip_address(found) for found in self._resolve(host)]
        except (OSError, ValueError):
            return []
