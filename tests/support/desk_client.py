"""The desk on a loopback port, and someone who uses it over HTTP."""

import html
import re
from contextlib import contextmanager

import requests

from agency_assets.desk.server import serving

PAGES = ("/", "/day", "/performance", "/performance/validation", "/universe", "/research", "/audit", "/tax")


class DeskClient:
    def __init__(self, login):
        self.login, self.origin = login, login.partition("/login")[0]
        self.base, self.token, self.http = self.origin, "", requests.Session()
        self.http.trust_env = False

    def log_in(self):
        page = self.http.get(self.login)
        self.base, self.token = page.url.rstrip("/"), re.search(r'name="token" value="([^"]+)"', page.text)[1]
        return self

    def get(self, path, **query):
        return self.http.get(self.base + path, params=query)

    def text(self, path, **query):
        page = self.get(path, **query)
        assert page.status_code == 200, words_of(page)
        return page.text

    def words(self, path, **query):
        return words_of(self.get(path, **query))

    def post(self, path, headers=None, **form):
        return self.http.post(
            self.base + path, {"token": self.token} | form, headers={"Origin": self.origin} | (headers or {})
        )

    def act(self, path, **form):
        return words_of(self.post(path, **form))


def words_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page.text.partition("<main>")[2])).split())


@contextmanager
def desk_of(home):
    with serving(home, "127.0.0.1", 0, 3000, warm=False) as login:
        client = DeskClient(login)
        with client.http:
            yield client.log_in()
