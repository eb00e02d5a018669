"""The text of filings, and the summaries of news, as files and a sync bring them."""

import os
import subprocess
import sys
from datetime import UTC, datetime

import pandas as pd
import pytest

from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.ingest.filing_text import current_sections, report_sections
from tests.support.filings import EIGHT_K, RELEASE, TEN_K, TEN_Q
from tests.support.homes import load


def texts(home):
    return {row["section"]: row for row in home.lake.everything(tables.FILING_TEXTS).to_pylist()}


def test_news_keeps_its_summary_and_only_a_web_address(empty_home):
    rows = "AAA,2024-03-01,One,It grew.,https://wire.example/a?b=1&c=2\nAAA,2024-03-02,Two,,javascript:alert(1)\n"
    load(empty_home, "news.csv", f"ticker,published,title,description,link\n{rows}")
    stored = empty_home.lake.everything(tables.NEWS).select(["summary", "url"]).to_pydict()
    assert stored == {"summary": ["It grew.", None], "url": ["https://wire.example/a?b=1&c=2", None]}


def test_a_saved_submission_gives_its_release_and_its_other_items_from_their_acceptance(empty_home):
    load(empty_home, "0000000001-24-000007.txt", EIGHT_K, ticker="AAA")
    release, event = (texts(empty_home)[section] for section in ("release", "event"))
    assert release["available_at"] == datetime(2024, 3, 1, 21, 5, tzinfo=UTC)
    assert release["url"] == "https://www.sec.gov/Archives/edgar/data/1/000000000124000007/ex991.htm"
    assert "\n\n• Revenue was $120.5 million, up 14% from a year ago.\n\n" in release["text"]
    assert "88,123" not in release["text"]
    assert "alert" not in release["text"]
    assert event["text"].endswith("Jo Doe resigned as Chief Financial Officer of the company.")
    assert "furnished" not in event["text"]


def test_a_saved_page_is_never_dated_by_the_period_in_its_name(empty_home):
    with pytest.raises(AgencyError, match=r"when it was filed\. Pass that day with --as-of"):
        load(empty_home, "aaa-20231231.htm", TEN_K)
    load(empty_home, "aaa-20231231.htm", TEN_K, as_of="2024-02-20")
    stored = texts(empty_home)
    assert {(row["ticker"], row["available_at"]) for row in stored.values()} == {
        ("AAA", datetime(2024, 2, 21, 5, tzinfo=UTC))
    }
    for section, words in {"business": "We design pumps", "risks": "One customer", "mdna": "Net sales rose"}.items():
        assert [name for name, row in stored.items() if words in row["text"]] == [section]


def test_a_saved_exhibit_is_a_release(empty_home):
    load(empty_home, "ex991.htm", RELEASE, as_of="2024-03-01", ticker="AAA")
    assert list(texts(empty_home)) == ["release"]


@pytest.mark.parametrize("content", [TEN_K[:-500], EIGHT_K[:-700], EIGHT_K.replace("Net income", "\0" * 512)])
def test_a_saved_filing_that_is_cut_off_or_damaged_is_refused(empty_home, content):
    with pytest.raises(AgencyError, match=r"cut off or damaged\. Download it again"):
        load(empty_home, "filing.txt", content, as_of="2024-03-01", ticker="AAA")


def test_the_start_of_a_long_filing_does_not_end_in_half_a_figure():
    text, _ = current_sections(EIGHT_K.partition("25 million and")[0], has_results=True)["release"]
    assert text.endswith("For the first quarter of 2024:")


def test_a_quarterly_reports_share_sales_are_not_its_discussion():
    sections = report_sections(TEN_Q, "10-Q")
    assert sections.keys() == {"mdna", "risks"}
    assert "Net sales rose" in sections["mdna"]
    assert "bought back" not in sections["mdna"]


def test_a_table_of_texts_is_cut_at_a_sentence_and_needs_a_reports_section(empty_home):
    long = "Sales rose, as we said.\n\n" * 2000
    rows = {"form": ["10-K", "10-K", "8-k"], "section": ["Item 1A", None, None], "text": [long, "Hm.", "We merged."]}
    load(empty_home, "export.csv", pd.DataFrame({"ticker": "AAA", "filed": "2024-02-20"} | rows))
    stored = texts(empty_home)
    assert stored.keys() == {"risks", "event"}
    assert 29_000 < len(stored["risks"]["text"]) <= 30_000
    assert stored["risks"]["text"].strip().endswith("said.")


def test_the_parser_leaves_nothing_in_the_users_folder(tmp_path):
    code = "from resources.providers.filing_parser import report_items as f; assert f(open(0).read(), '10-K')"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("EDGAR")}
    environment |= dict.fromkeys(("HOME", "TMPDIR"), str(tmp_path))
    subprocess.run([sys.executable, "-c", code], input=TEN_K, text=True, env=environment, check=True)
    assert not list(tmp_path.iterdir())
