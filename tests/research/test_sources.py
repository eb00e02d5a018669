"""The addresses of a report's sources, and the words quoted from them."""

import json
from datetime import UTC, datetime

import pytest

from agency_assets.research.documents import fetched
from agency_assets.research.quotations import quotation

WIKI, QUERY = "https://example.com/wiki/Mercury_(planet)", "https://example.com/a?ids[]=1&name=O'Neil"
NOW = datetime(2024, 3, 11, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "links"),
    [
        (
            "See https://example.com/a. Or https://example.com/b, too!",
            ["https://example.com/a", "https://example.com/b"],
        ),
        (f"It is known (see {WIKI}).", [WIKI]),
        (f"[{WIKI}]({WIKI}), **{QUERY}**", [WIKI, QUERY]),
        (f"url='{QUERY}'", [QUERY]),
        ("[Acme](https://example.com/Acme_Inc.)", ["https://example.com/Acme_Inc."]),
        (json.dumps([{"url": QUERY + "."}]).replace("&", r"\u0026").replace("/", r"\/"), [QUERY + "."]),
        ("https://. and https://) are none", []),
    ],
)
def test_an_address_in_a_search_result_neither_loses_nor_gains_punctuation(text, links):
    assert fetched("web_search", {"query": "x"}, text, NOW).links == links


@pytest.mark.parametrize("arguments", [{"url": WIKI + ".", "max_length": 5}, {"urls": [WIKI + "."]}])
def test_a_fetched_address_is_kept_as_it_was_asked_for(arguments):
    assert fetched("fetch", arguments, "Text.", NOW).links == [WIKI + "."]


def test_code_quotes_the_sentence_of_a_long_document_that_the_claim_rests_on():
    text = "Staff rose 31% in a year. " + "Some filler. " * 100 + "The backlog rose 12%. More filler."
    assert quotation("Backlog grew 12%.", text) == "The backlog rose 12%."
    assert quotation("Regulators approved everything.", text) is None
