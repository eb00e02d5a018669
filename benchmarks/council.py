"""Five tickers with a release and eight headlines each, through screen and debate. The server answers in 200 ms.

Targets: 5,000 and 14,000 prompt tokens per ticker, 2.5 s, and no call in a rerun.
Then a month of the starter list is replayed, for the prompt and reply tokens that each order cost.
"""

import json
import time
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from agency_assets.core.policy.bundle import Policy
from agency_assets.features.assets import SNAPSHOT
from agency_assets.ingest.importer import import_files
from agency_assets.ingest.options import ImportOptions
from agency_assets.llm import prompts
from agency_assets.llm.assets import DEBATE, SCREEN, SENTIMENT
from agency_assets.pipeline.batches import new_batch
from agency_assets.portfolio.assets import PORTFOLIO
from agency_assets.universe.assets import UNIVERSE
from agency_assets.universe.starter import starter_list
from benchmarks.measure import data_folder
from resources.models import litellm_client
from resources.storage.home import Home
from tests.support.fake_models import FakeModels, Request, good_reply
from tests.support.homes import load, replay, review, set_reviews, sql

SESSION, TICKERS = date(2023, 6, 15), ("AMD", "AVGO", "MSFT", "NVDA", "QCOM")
MONTH = date(2023, 6, 1), date(2023, 6, 30)
SEATS = {seat: seat for seat in ("screen", "bull", "bear", "risk")}
HEADLINE = "{} expands its data centre line-up as customers ask for more capacity, analysts say in note number {}"
RELEASE = """Revenue for the quarter was $7.19 billion, up 19% from the previous quarter, on demand from data centres.

Revenue for the next quarter is expected to be $11.00 billion, plus or minus 2%."""
FILING = {"form": "8-K", "section": "release", "text": RELEASE}
PADDING = " The rest of the snapshot points the same way, and nothing in it argues for waiting." * 6


def tokens(text: str) -> int:
    return len(litellm_client.load().encoding.encode(text))  # cl100k, which LiteLLM ships.


def prompt_tokens(requests: list[Request], kind: str) -> int:
    bodies = [request.body for request in requests if request.kind == kind]
    return sum(tokens(json.dumps([body["messages"], body["response_format"]])) for body in bodies)


def full_length_reply(request: Request) -> dict:
    reply = good_reply(request)
    return reply | {"claim": reply["claim"] + PADDING} if request.kind == "Vote" else reply


def prepared_home(root: Path) -> Home:
    home = Home.create(root, "replay", Policy())
    files = [path for path in data_folder().iterdir() if path.suffix in (".csv", ".parquet") and path.stem != "news"]
    import_files(home, files, ImportOptions(), datetime.now(UTC), lambda _: None)
    news = [(ticker, f"2023-06-14T1{n}:00:00Z", HEADLINE.format(ticker, n)) for ticker in TICKERS for n in range(8)]
    load(home, "news.csv", pd.DataFrame(news, columns=["ticker", "published_at", "headline"]))
    load(home, "texts.csv", pd.DataFrame({"ticker": TICKERS, "filed": "2023-05-24"} | FILING), kind="filing_texts")
    set_reviews(home, **dict.fromkeys(TICKERS, review()))
    return home


def council_seconds(home: Home) -> float:
    batch = new_batch(home, [SESSION], home.conditions())
    for stage in (UNIVERSE, SNAPSHOT, PORTFOLIO):
        batch.build(stage)
        batch.judge(stage)
    started = time.perf_counter()
    for stage in (SCREEN, SENTIMENT, DEBATE):
        batch.build(stage)
        batch.judge(stage)
    return time.perf_counter() - started


def month_figures(home: Home) -> dict[str, int]:
    set_reviews(home, **starter_list().reviews)
    with FakeModels() as server:
        server.reply = full_length_reply
        server.configure(home, seats=SEATS, daily_budget_usd=100, monthly_budget_usd=1000)
        assert replay(home, *MONTH) == []
    assert sql(home, "from llm_calls where status <> 'ok'") == []
    [(orders,)] = sql(home, "select count(submitted_at) from execution_result")
    used = sum(prompt_tokens([one], one.kind) + tokens(json.dumps(full_length_reply(one))) for one in server.requests)
    return {"month_calls": len(server.requests), "month_orders": orders, "tokens_per_order": used // orders}


def main() -> None:
    with TemporaryDirectory() as folder, FakeModels(delay_seconds=0.2) as server:
        home, server.reply = prepared_home(Path(folder) / "home"), full_length_reply
        server.configure(home, seats=SEATS)
        assert litellm_client.load().encoding.name == "cl100k_base"
        seconds, requests = council_seconds(home), list(server.requests)
        assert len(requests) == len(TICKERS) * (5 + 9)
        assert all("$11.00" in request.prompt for request in requests if prompts.OPENING in request.prompt)
        council_seconds(home)
        figures = {
            "screen_tokens_per_ticker": prompt_tokens(requests, "Vote") // len(TICKERS),
            "debate_tokens_per_ticker": prompt_tokens(requests, "Stance") // len(TICKERS),
            "seconds": round(seconds, 2),
            "rerun_calls": len(server.requests) - len(requests),
            "reply_tokens": sum(tokens(json.dumps(full_length_reply(one))) for one in requests) // len(requests),
        }
        figures |= month_figures(home)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
