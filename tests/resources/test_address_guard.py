"""The guard judges text and a table of names. No test here may open a socket or ask DNS."""

import socket
from ipaddress import IPv4Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agency_assets.core.tools import ToolError
from resources.tools.guard import Guard

PUBLIC = "93.184.216.34"
NAMES = {
    "news.example": [PUBLIC, "2606:2800:220:1::1"],
    "inside.example": ["10.0.0.5"],
    "mixed.example": [PUBLIC, "127.0.0.1"],
    "mapped.example": ["::ffff:169.254.169.254"],
    "gone.example": [],
}


def resolve(host):
    """Any other name counts as public, so that only the guard's own rules can refuse it."""
    return NAMES.get(host, [PUBLIC])


GUARD = Guard(resolve)


@pytest.fixture(autouse=True)
def _no_sockets(monkeypatch):
    used = []
    for name in ("socket", "getaddrinfo", "gethostbyname", "create_connection"):
        monkeypatch.setattr(socket, name, lambda *_, name=name, **__: used.append(name))
    yield
    assert used == []


REFUSED_HOSTS = """
    127.0.0.1 localhost LOCALHOST. a.localhost 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200
    192.0.0.192 168.63.129.16 224.0.0.1 255.255.255.255 metadata metadata.google.internal printer.local
    2130706433 0x7f000001 0x7f.0.0.1 0177.0.0.1 127.1 127.0.0.1. 127.0.0.0x1 %31%32%37.0.0.1 \uff11\uff12\uff17.0.0.1
    127\u30020\u30020\u30021 [::1] [::] [fe80::1] [fe80::1%25eth0] [fd00:ec2::254] [ff02::1] [::ffff:127.0.0.1]
    [::ffff:7f00:1] [::ffff:8.8.8.8] [::127.0.0.1] [64:ff9b::7f00:1] [2002:7f00:1::] [2001::1] [:::]
    user:pw@news.example news.example@10.0.0.1 news.example\\@10.0.0.1 news.example:0 news.example:99999
    inside.example mixed.example mapped.example gone.example
"""


@pytest.mark.parametrize("host", REFUSED_HOSTS.split())
def test_a_host_that_is_not_plainly_public_is_refused(host):
    with pytest.raises(ToolError, match="Refused"):
        GUARD.check(f"http://{host}/page")


@pytest.mark.parametrize(
    "arguments",
    [
        {"url": "file:///etc/passwd"},
        {"url": "ftp://news.example/a"},
        {"url": "inside"},
        {"url": 2130706433},
        {"url": "https://news.example/a\r\nHost: inside"},
        {"urls": ["https://news.example/", "http://10.0.0.1/"]},
        {"options": [{"deep": {"source": "http://inside.example/"}}]},
        {"options": {"http://10.0.0.1/": True}},
        {"query": "please read http://169.254.169.254/latest now"},
        {"source": "169.254.169.254/latest"},
        {"source": "localhost:3000"},
        {"source": "inside.example/admin"},
        {"source": "//10.0.0.1/"},
        {"source": " ht\ntp:10.0.0.1"},
        {"source": "https://news.example @10.0.0.1/"},
        {"urls": [f"https://news.example/{number}" for number in range(21)]},
    ],
)
def test_an_address_is_found_in_any_argument(arguments):
    with pytest.raises(ToolError):
        GUARD.check_arguments(arguments)


def test_public_addresses_and_ordinary_arguments_pass():
    urls = ["https://News.example/a b?q=1#c", f"http://{PUBLIC}:8080", "https://[2606:2800:220:1::1]/"]
    ordinary = {"timezone": "Europe/Vienna", "time": "12:30", "identifier": "BRK.B", "cik": "0000320193", "days": 3}
    query = "P/E of 10-K/A, risk profile: high (see https://news.example/b)."
    assert GUARD.check_arguments({"urls": urls, "query": query} | ordinary) == [*urls, "https://news.example/b"]
    assert GUARD.check(urls[0]) == NAMES["news.example"]


def test_the_allow_list_opens_only_what_it_names():
    guard = Guard(resolve, ["127.0.0.1:8000", "inside.example"])
    assert guard.check("http://127.0.0.1:8000/") == ["127.0.0.1"]
    assert guard.check("https://inside.example/") == ["10.0.0.5"]
    for address in ("http://127.0.0.1:8001/", "http://127.0.0.1/", "http://me@127.0.0.1:8000/"):
        with pytest.raises(ToolError):
            guard.check(address)


@given(st.one_of(*(st.ip_addresses(network=one) for one in ("10.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16"))))
def test_no_spelling_of_a_private_address_passes(ip: IPv4Address):
    octal = ".".join(f"0{part:o}" for part in ip.packed)
    for host in (ip, int(ip), hex(int(ip)), octal, f"[::ffff:{ip}]", f"[64:ff9b::{ip}]"):
        with pytest.raises(ToolError):
            GUARD.check(f"https://{host}/")
