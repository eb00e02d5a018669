"""Damaged input gives a clear error or a row that is set aside: never a traceback, or a value that cannot be."""

import csv
import hashlib
import html
import io
import json
import math
import shutil
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cache
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests
import yaml

from agency_assets.core.broker import BrokerUnavailableError
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Operations
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.shadow import CioProfile
from agency_assets.core.watchlists import ResearchSettings, Watchlist
from agency_assets.ingest.assemble import assemble
from agency_assets.ingest.kinds import KINDS
from agency_assets.ingest.options import Basis, ImportOptions
from agency_assets.ingest.recognise import InputFile, parse_file
from agency_assets.ingest.source import Source
from agency_assets.ingest.source_store import _as_arrow
from agency_assets.ingest.sync.downloads import Downloads
from agency_assets.ingest.sync.steps import STEPS, _updated
from agency_assets.llm.citations import is_supported
from agency_assets.llm.replies import Vote
from agency_assets.operations import telegram_commands
from resources.brokers.alpaca import AlpacaBroker, AlpacaQuotes
from resources.messaging.telegram import Telegram, TelegramError
from resources.models.catalog import Price
from resources.models.gateway import _answered
from resources.models.litellm_client import Completion
from resources.providers.clients import Providers
from resources.providers.http import ProviderSession
from resources.providers.settings import ProviderSettings
from resources.runtime import clock
from resources.runtime.secrets import Secrets
from resources.storage import archive, policy_files
from resources.storage.home import Home
from resources.storage.kill_switch import KILL_SWITCH_FILE
from resources.tools.settings import ToolSettings, _examples
from tests.support import fuzzing
from tests.support.fake_providers import ARK_HEADER, KEYS, OPTIONAL_KEYS, FakeProviders, RefusalError
from tests.support.filings import EIGHT_K
from tests.support.fuzzing import damaged_bytes, damaged_grid, damaged_tree, fuzz
from tests.support.homes import DATA

NOW, FRIDAY = datetime(2026, 9, 1, 15, tzinfo=UTC), date(2024, 3, 1)
LOCAL = "http://127.0.0.1"
TABLES = {
    "bars": "ticker,date,open,high,low,close,volume\nA,2024-01-02,10,11,9,10.5,100\nA,2024-01-03,10,11,9,10,200",
    "splits": "ticker,date,ratio,kind\nA,2024-01-02,4:1,split\nB,2024-01-03,1.07,spinoff",
    "dividends": "ticker,ex_date,amount\nA,2024-01-02,0.25\nB,2024-01-03,1",
    "companies": "ticker,name,sic,cik,market_cap,last_sale,delisted\nA,Aa,7372,1,1e9,9,\nB,Bb,3674,13,2B,5,2024-01-03",
    "fundamentals": "ticker,period,period_end,filed,revenue,shares\nA,Q1,2023-03-31,2023-05-01,5,7",
    "earnings": "ticker,date,announced,reported_at,status\nA,2024-01-02,2023-12-01,2024-01-02T21:00Z,reported",
    "news": "ticker,published,headline,updated\nA,2024-01-02 10:00,Up,2024-01-02 11:00\nB,2024-01-03,Down,",
    "vix": "date,close\n01/22/2024,13.2\n01/23/2024,14",
    "holdings": f"{ARK_HEADER}01/30/2024,ARKK,Aa,A,1,1,1,60%\n01/30/2024,ARKK,Bb,B UQ,2,1,1,40%",
    "filings": "ticker,accession,form,filed,accepted\nA,1-2,8-K,2024-01-02,2024-01-02T21:00Z",
    "segments": "ticker,period_end,filed,dimension,label,revenue\nA,2023-12-31,2024-02-01,product,Chips,5",
    "fx": "date,usd_per_eur\n2024-01-02,1.1\n2024-01-03,1.09",
    "macro_events": "date,event,time\n2024-01-31,FOMC,14:00\n2024-02-02,Payrolls,08:30",
    "ticker_changes": "old_ticker,new_ticker,date\nA,B,2024-01-02\nB,C,2024-01-03",
}


@cache
def grids():
    """One table of each kind, and the two ends of each real file, where those are at hand."""
    found = {f"{name}.csv": list(csv.reader(io.StringIO(text))) for name, text in TABLES.items()}
    for path in sorted((DATA / "samples").glob("*/*.csv")):
        rows = list(csv.reader(io.StringIO(path.read_text("utf-8-sig", "replace"))))
        found[path.name] = rows[:16] + rows[-5:]
    return sorted(found.items())


def stored(sources):
    """The tables as they would be written, with nothing in them that their contracts refuse."""
    for source in sources:
        _as_arrow(source.rows)
    raw = assemble(sources, NOW.date())
    for table in {source.kind.table for source in sources}:
        fields = [field for field in table.schema if field.name != "arrived_at"]
        rows = pa.table({field.name: pa.array(raw[table.name][field.name]).cast(field.type) for field in fields})
        for row in rows.to_pylist():
            table.model.model_validate(row | dict.fromkeys({"arrived_at"} & set(table.schema.names)))


def parsed(name, content):
    return parse_file(InputFile(name, content), ImportOptions(), NOW, {})


def read(name, content):
    with suppress(AgencyError):
        tables = [one for one in parsed(name, content) if len(one.rows)]
        if tables:
            stored([Source(name, one.kind, one.rows, Basis.AS_TRADED, rejected=one.rejected) for one in tables])


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def parquet(table):
    pq.write_table(table, content := io.BytesIO())
    return content.getvalue()


def test_damaged_csv_and_html():
    def case(rng):
        name, grid = rng.choice(grids())
        rows = damaged_grid(rng, grid)
        content = fuzzing.as_csv(rows, rng.choice(",,;\t"))
        if rng.random() < 0.2:
            cells = ("".join(f"<td>{html.escape(cell)}</td>" for cell in row) for row in rows)
            content = f"<html><table><tr>{'</tr><tr>'.join(cells)}</tr></table></html>".encode()
        read(name, damaged_bytes(rng, content) if rng.random() < 0.2 else content)

    fuzz(25, case)


def test_one_damaged_cell_changes_no_other_bar():
    files = [(name, grid, parsed(name, fuzzing.as_csv(grid))[0]) for name, grid in grids() if len(grid[0]) in (6, 7)]

    def case(rng):
        name, grid, whole = rng.choice([file for file in files if file[2].kind.name == "bars"])
        rows, line = [list(row) for row in grid], rng.choice(list(whole.rows.index))
        rows[line - 1][rng.randrange(len(rows[line - 1]))] = rng.choice(fuzzing.TEXTS).replace("\n", " ")
        with suppress(AgencyError):
            others = parsed(name, fuzzing.as_csv(rows))[0].rows.drop(line, errors="ignore")
            assert others.equals(whole.rows.drop(line)), f"{name}: {rows[line - 1]}"

    fuzz(10, case)


def test_damaged_workbooks():
    books = {"holdings.xlsx": workbook(dict(grids())["holdings.csv"])}
    books |= {path.name: path.read_bytes() for path in (DATA / "samples").glob("*/*.xlsx")}

    def case(rng):
        name, content = rng.choice(sorted(books.items()))
        parts = fuzzing.members(content)
        part = rng.choice([one for one in parts if "sheet" in one or "workbook" in one or "Strings" in one])
        parts[part] = rng.choice([damaged_bytes, fuzzing.damaged_markup])(rng, parts[part])
        read(name, fuzzing.zipped(parts) if rng.random() < 0.5 else damaged_bytes(rng, content))

    fuzz(8, case)


def test_damaged_parquet():
    columns = [
        *(pa.array([one]) for one in (None, True, b"\xff", [1], {"a": 1}, math.inf, 2**62, Decimal("1.5"), date.max)),
        *(pa.array([2**62], kind) for kind in (pa.timestamp("ms"), pa.timestamp("ns", "UTC"), pa.duration("s"))),
        *(pa.array([0], kind) for kind in (pa.timestamp("us", "No/Where"), pa.time64("us"), pa.uint8())),
        *(pa.array(["A"]).dictionary_encode(), pa.array([None], pa.int64()), pa.array([b"\xff"]).view(pa.string())),
        pa.array([datetime.min]),
    ]

    def case(rng):
        name, text = rng.choice(sorted(TABLES.items()))
        table = pa.Table.from_pandas(pd.read_csv(io.StringIO(text)))
        if rng.random() < 0.3:
            return read(f"{name}.parquet", damaged_bytes(rng, parquet(table)))
        place = rng.randrange(table.num_columns)
        table = table.set_column(place, table.column_names[place], rng.choice(columns).take([0] * len(table)))
        return read(f"{name}.parquet", parquet(table))

    fuzz(20, case)


@pytest.fixture
def providers(monkeypatch):
    """The fake providers, answering in this process."""
    for name, secret in (KEYS | OPTIONAL_KEYS).items():
        monkeypatch.setenv(name, secret)
    with FakeProviders(["AAA"], FRIDAY) as world:
        world.funds = {"ARKK": {"AAA": 100}}
        dates = {"ex_date": "2024-02-28", "process_date": "2024-02-28"}
        world.actions = {
            "forward_splits": [{"symbol": "AAA", "new_rate": 2, "old_rate": 1, **dates}],
            "cash_dividends": [{"symbol": "AAA", "rate": 0.2, **dates}],
            "name_changes": [{"old_symbol": "OLD", "new_symbol": "AAA", **dates}],
        }
        world.calendar = [("AAA", date(2024, 3, 6))]
        yield world


def test_damaged_sec_files(providers):
    documents = [providers._facts("CIK0000000001", {}), providers._submissions("CIK0000000001", {})]
    if (real := DATA / "samples" / "sec" / "submissions_TSLA.json").exists():
        documents.append(document := json.loads(real.read_bytes()))
        document["filings"]["recent"] = {name: one[:30] for name, one in document["filings"]["recent"].items()}
        documents.append(document := json.loads(real.with_name("companyfacts_LPA.json").read_bytes()))
        kept = ("Revenue", "ProfitLoss", "Assets", "Equity", "Borrowings")
        document["facts"]["ifrs-full"] = {
            tag: one for tag, one in document["facts"]["ifrs-full"].items() if tag in kept
        }
    fuzz(8, lambda rng: read("AAA.json", json.dumps(damaged_tree(rng, rng.choice(documents))).encode()))


def harvested(world, monkeypatch, step, damage):
    """One step of a sync, with `damage` done to each reply."""

    def download(_session, _method, _address, url, options):
        parts = urlsplit(requests.Request("GET", url, params=options.get("params")).prepare().url)
        query = dict(parse_qsl(parts.query))
        try:
            body = world._answer(parts.path, query, options.get("headers") or {})
        except (RefusalError, LookupError, ValueError):  # A damaged reply has led to a request for nothing.
            return b"{}"
        return damage(body.encode() if isinstance(body, str) else body)

    monkeypatch.setattr(ProviderSession, "_download", download)
    urls = {name: world.url for name in ProviderSettings.model_fields if name.endswith("_url")}
    urls |= {"vix_url": f"{world.url}/vix.csv", "second_price_url": world.url + "/second?s={ticker}&apikey={key}"}
    settings = ProviderSettings(**urls, history_years=2, holdings_urls={"ARKK": f"{world.url}/funds/ARKK"})
    clients, replies = Providers(settings, Secrets("fuzz"), None), SimpleNamespace(distrust_last=lambda: None)
    progress = {"bars/2y/AAA": "2024-02-29"}
    downloads = Downloads(clients, replies, progress, FRIDAY, NOW, ["ARKK"], ["AAA"], ["AAA"], lambda _: None)
    if step.dataset == "filing_texts":
        world.documents["8-K"] = EIGHT_K
        listed = {"ticker": "AAA", "cik": 1, "accession": "1-8-K", "form": "8-K", "filed": FRIDAY, "items": "2.02"}
        downloads.stored = lambda table: pa.Table.from_pylist([listed | {"available_at": NOW}], table.schema)
    step.fetch(downloads)
    return downloads


def as_body(reply):
    return reply if isinstance(reply, bytes) else json.dumps(reply).encode()


def test_damaged_provider_replies(providers, monkeypatch):
    def case(rng):
        def damage(body):
            if rng.random() < 0.3:
                return as_body(body)
            return damaged_bytes(rng, body) if isinstance(body, bytes) else as_body(damaged_tree(rng, body))

        downloads = harvested(providers, monkeypatch, rng.choice(STEPS), damage)
        delivered = {KINDS[name]: _updated(KINDS[name], None, one) for (_, name), one in downloads.deliveries.items()}
        if sources := [Source("x", kind, rows, Basis.AS_TRADED) for kind, rows in delivered.items() if len(rows)]:
            stored(sources)
        (downloads.outcome.problem or "").encode()
        # The next sync reads these, so a bad one would outlast the reply.
        for key in (key for key in downloads.progress if not key.startswith(("listed/", "texts/"))):
            assert downloads.reached(key) <= NOW.date(), key

    fuzz(12, case)


def test_undamaged_input_is_read(providers, monkeypatch, alpaca):
    """Or the other tests would pass on a reader that refuses everything."""
    for name, text in TABLES.items():
        [table] = parsed(f"{name}.csv", text.encode())
        assert (table.kind.name, len(table.rows)) == (name, text.count("\n"))
    for step in STEPS:
        outcome = harvested(providers, monkeypatch, step, as_body).outcome
        assert (outcome.problem, outcome.rows > 0) == (None, True), step.dataset
    assert all(alpaca(name, reply) for name, (reply, _) in CALLS.items())


class Answering(requests.Session):
    def __init__(self, answer, status=200):
        super().__init__()
        self.answer, self.status = answer, status

    def request(self, _method, url, **_):
        response = requests.Response()
        response.status_code, response._content = self.status, as_body(self.answer(url))
        return response


ORDER = {"id": "0b6dd9d0-8b9b-48a9-ba46-b9d54906e415", "client_order_id": "c", "symbol": "A", "side": "buy"}
ORDER |= {"type": "limit", "status": "filled", "qty": "5", "limit_price": "10", "filled_qty": "5"}
ORDER |= {"filled_avg_price": "10", "replaced_by": None}
POSITION = {"symbol": "A", "qty": "5", "qty_available": "0", "current_price": "10", "avg_entry_price": "9"}
FILL = {"id": "1", "activity_type": "FILL", "symbol": "A", "qty": "5", "price": "10", "side": "buy", "order_id": "o"}
FILL |= {"transaction_time": "2026-09-01T14:00:00Z"}
ACCOUNT = {"id": "a", "account_number": "PA1", "cash": "5.50", "equity": "9"}
STAMP = {"t": "2026-09-01T14:59:00Z"}
QUOTES = {"A": {"latestTrade": STAMP | {"p": 10}, "dailyBar": STAMP | {"h": 11}}}
QUOTES |= {"quotes": {"A": STAMP | {"bp": 9.9, "ap": 10.1}}}
CALLS = {
    "account": (ACCOUNT, ()),
    "nav_usd": (ACCOUNT, ()),
    "positions": ([POSITION], ()),
    "is_tradable": ({"tradable": True, "status": "active"}, ("A",)),
    "order": (ORDER | {"legs": [ORDER | {"type": "stop", "side": "sell", "stop_price": "9"}]}, (ORDER["id"],)),
    "order_by_client_id": (ORDER, ("c",)),
    "open_orders": ([ORDER], ()),
    "activities": ([FILL, {"id": "2", "activity_type": "DIV", "net_amount": "1", "date": "2026-09-01"}], (FRIDAY,)),
    "quote": (QUOTES, ("A",)),
}


@pytest.fixture
def alpaca(monkeypatch):
    for name, secret in KEYS.items():
        monkeypatch.setenv(name, secret)
    monkeypatch.setattr(clock, "now", lambda: NOW)
    settings, secrets = ProviderSettings(alpaca_trading_url=LOCAL, alpaca_data_url=LOCAL), Secrets("fuzz")

    def call(name, reply, status=200):
        session = Answering(lambda _: reply, status)
        if name == "quote":
            return AlpacaQuotes(settings, secrets, timedelta(minutes=5), session).quote("A")
        return getattr(AlpacaBroker(settings, secrets, session), name)(*CALLS[name][1])

    return call


def assert_possible(value, name):
    if hasattr(value, "_asdict"):
        for field, part in value._asdict().items():
            assert_possible(part, field)
    elif isinstance(value, dict | list | tuple) and name in ("legs", *CALLS):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            assert_possible(part, key if name == "legs" and isinstance(key, str) else name)
    elif name in ("id", "client_order_id", "status"):
        assert isinstance(value, str), f"{name} is {value!r}"
        assert value.encode(), f"{name} is empty"
    elif name in ("price", "avg_fill_price", "session_high", "filled_qty", "bid", "ask"):
        assert value is None or (type(value) in (int, float) and 0 <= value < 1e15), f"{name} is {value!r}"
    elif isinstance(value, float | Decimal):
        assert math.isfinite(value), f"{name} is {value!r}"


def test_damaged_broker_replies(alpaca):
    def case(rng):
        name = rng.choice(sorted(CALLS))
        reply = damaged_tree(rng, CALLS[name][0]) if rng.random() < 0.9 else damaged_bytes(rng, as_body(CALLS[name][0]))
        with suppress(AgencyError):
            assert_possible(alpaca(name, reply, rng.choice([200] * 9 + [404, 422, 500])), name)

    fuzz(300, case)


def bot_answering(reply):
    bot = Telegram(LOCAL, "token")
    bot._session = Answering(lambda _: reply)
    return bot


MESSAGE = {"message_id": 1, "from": {"id": 7}, "chat": {"id": 8}, "text": "/halt now"}
PRESS = {"id": "p", "from": {"id": 7}, "message": MESSAGE, "data": "reject:abc"}
PAIRED = Operations(telegram_user_id=7, telegram_chat_id=8)


@pytest.fixture(scope="module")
def paper_home(tmp_path_factory):
    return Home.create(tmp_path_factory.mktemp("fuzz") / "home", "paper", Policy())


def test_damaged_telegram_replies(paper_home):
    updates = [{"update_id": 1, "message": MESSAGE}, {"update_id": 2, "callback_query": PRESS}]
    refusal = {"ok": False, "description": "slow down", "parameters": {"retry_after": 3}}

    def case(rng):
        bot = bot_answering(damaged_tree(rng, rng.choice([{"ok": True, "result": updates}] * 4 + [refusal])))
        other = bot_answering(damaged_tree(rng, {"ok": True, "result": {"message_id": 1, "username": "b"}}))
        try:
            for update in bot.updates(after=bot.updates(after=[])):
                telegram_commands.handle(paper_home, other, PAIRED, update)
            other.send(8, other.bot_name())
        except TelegramError as error:
            assert 0 <= error.retry_after < math.inf  # noqa: PT017

    fuzz(60, case)


def test_damaged_model_replies():
    vote = {"signal": "buy", "confidence": 0.8, "claim": "RSI is 55.", "source": "rsi", "value": 55}

    def case(rng):
        text = json.dumps(damaged_tree(rng, vote), ensure_ascii=rng.random() < 0.5)
        text = rng.choice(["{}", "```json\n{}\n```", "```{}"]).format(text)
        outcome = answered(text, rng.choice([None, 500, 500, -100, 10**30]))
        assert 0 <= outcome.get("cost_usd", 0) < 1, "the cost"
        assert outcome["status"] == "ok" or outcome["problem"].encode()
        claim = " ".join(rng.choices(fuzzing.TEXTS, k=2))
        assert not is_supported(f"{claim} 77", "rsi", 55, None, {"rsi": 55}, {}), claim

    fuzz(300, case)


def test_damaged_settings(tmp_path):
    lists = ResearchSettings(watchlists={"chips": Watchlist(tickers=["NVDA", "ON"], schedule="weekly")})
    sections = [Operations(), ProviderSettings(), CioProfile(), lists, ToolSettings(servers=_examples())]
    sections += [section for _, section in Policy() if len(section.model_dump_json()) < 10_000]
    path = tmp_path / "settings.yaml"

    def case(rng):
        section = rng.choice(sections)
        if rng.random() < 0.3:
            path.write_bytes(damaged_bytes(rng, policy_files.render(section).encode()))
        else:
            path.write_text(yaml.safe_dump(damaged_tree(rng, section.model_dump(mode="json"))))
        with suppress(AgencyError):
            found = policy_files.validated(path, type(section), policy_files.read_yaml(path))
            json.dumps(found.model_dump(), default=str, allow_nan=False)
            policy_files.write_section(path, found)
            assert policy_files.validated(path, type(section), policy_files.read_yaml(path)) == found

    fuzz(60, case)


def with_checksums(parts):
    checksums = {name: hashlib.sha256(part).hexdigest() for name, part in parts.items()}
    return parts | {archive.MANIFEST: json.dumps(checksums).encode()}


def test_a_damaged_backup_is_restored_whole_or_not_at_all(paper_home, tmp_path):
    archive.write_archive(paper_home.root, source := tmp_path / "backup.zip")
    root, files = tmp_path / "restored", fuzzing.members(source.read_bytes())
    files = {name: files[name] for name in ("home.yaml", "ledger.sqlite", "audit.jsonl", "operations.yaml")}

    def case(rng):
        shutil.rmtree(root, ignore_errors=True)
        parts = dict(files)
        if rng.random() < 0.3:
            name = rng.choice(["policy", "policy/", "home.yaml/a", "lake/" + "x" * 300, "ledger.sqlite", "home.yaml"])
            parts[name] = damaged_bytes(rng, files.get(name, b"text"))
            source.write_bytes(fuzzing.zipped(with_checksums(parts)))
        else:
            source.write_bytes(damaged_bytes(rng, fuzzing.zipped(with_checksums(parts))))
        try:
            with archive.unpacked(source, root):
                pass
        except AgencyError:
            assert not root.exists()
        else:
            assert all((root / name).read_bytes() == parts[name] for name in ("home.yaml", "operations.yaml"))

    fuzz(30, case)


def test_the_fuzzer_reports_a_planted_fault():
    with pytest.raises(pytest.fail.Exception, match="ZeroDivisionError"):
        fuzz(20, lambda rng: 1 / rng.randrange(2))


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        ({"amount": ["1", "\u0663"]}, "amount is not a number"),
        ({"amount": [True, True]}, "amount is not a number"),
        ({"date": [FRIDAY, date.max]}, "date is not a date"),
        ({"date": pa.array([1709251200000, 2**62], pa.timestamp("ms"))}, "date is not a date"),
        ({"ticker": [b"A", b"\xff"]}, "ticker column is not UTF-8"),
        ({"ticker": pa.array([b"A", b"\xff"]).view(pa.string())}, "not a complete Parquet file"),
        ({"date": pa.array([0, 0], pa.timestamp("us", "No/Where"))}, "not a complete Parquet file"),
    ],
)
def test_a_typed_value_that_cannot_be_is_named(column, reason):
    content = parquet(pa.table({"ticker": ["A", "B"], "date": [FRIDAY] * 2, "amount": [1, 2]} | column))
    try:
        [table] = parsed("dividends.parquet", content)
        said = table.rejected.set_aside[0].reason
        assert table.rows["ticker"].tolist() == ["A"]
    except AgencyError as error:
        said = str(error)
    assert reason in said


def test_broken_pandas_metadata_does_not_hide_a_parquet_file():
    table = pa.table({"date": [FRIDAY], "vix": [13.5]}).replace_schema_metadata({"pandas": "{"})
    assert parsed("vix.parquet", parquet(table))[0].rows["close"].tolist() == [13.5]


def test_a_filing_accepted_in_the_year_9999_is_known_from_the_next_day():
    recent = {"accessionNumber": ["1"], "filingDate": ["2024-01-02"], "form": ["10-Q"], "items": [""]}
    recent["acceptanceDateTime"] = ["9999-12-31T23:00:00"]
    _, filings, _ = parsed("A.json", as_body({"cik": 1, "name": "A", "filings": {"recent": recent}}))
    assert filings.rows["available_at"].tolist() == [pd.Timestamp("2024-01-03 05:00")]


def test_a_macro_time_in_another_zone_is_not_taken_for_new_yorks():
    text = "date,event,time\n2024-01-31,FOMC,2:00 PM ET\n2024-02-02,CPI,14:30+01:00\n2024-02-05,CPI,08:30:00\n"
    [table] = parsed("macro.csv", text.encode())
    assert table.rows["starts_at"].tolist() == [pd.Timestamp("2024-01-31 19:00"), pd.Timestamp("2024-02-05 13:30")]
    assert table.rejected.set_aside[0].first_line == 3


@pytest.mark.parametrize("day", ["5%", "2199-12-31"])
@pytest.mark.parametrize(("dataset", "field"), [("filings", "filingDate"), ("statements", "report_period")])
def test_a_sync_remembers_no_day_that_would_stop_later_syncs(providers, monkeypatch, dataset, field, day):
    def damage(body):
        if recent := body.get("filings", {}).get("recent"):
            recent[field][1] = day
        if statements := body.get("financials"):
            statements["income_statements"].append({field: day, "filing_date": "2024-02-01"})
        if years := body.get("segmented_financials"):
            years.append(years[0] | {field: day})
        return as_body(body)

    downloads = harvested(providers, monkeypatch, next(one for one in STEPS if one.dataset == dataset), damage)
    assert max(map(downloads.reached, downloads.progress)) <= FRIDAY


@pytest.mark.parametrize(
    ("dataset", "damage"),
    [
        ("news", lambda _: b"[" * 100_000),
        ("euro_rates", lambda body: body.replace(b"\x14\0\0\0\0\0", b"\x14\0\0\0\x08\0")),
    ],
)
def test_a_reply_that_cannot_be_unpacked_fails_only_its_step(providers, monkeypatch, dataset, damage):
    step = next(one for one in STEPS if one.dataset == dataset)
    assert harvested(providers, monkeypatch, step, damage).outcome.problem.startswith(("the reply", "AAA: the reply"))


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("nav_usd", ACCOUNT | {"equity": "NaN"}),
        ("account", ACCOUNT | {"id": None}),
        ("positions", {}),
        ("open_orders", {}),
        ("activities", {}),
        ("positions", [POSITION | {"current_price": "inf"}]),
        ("order", ORDER | {"filled_avg_price": "-1"}),
        ("order", ORDER | {"side": None}),
        ("order", ORDER | {"type": "other"}),
        ("activities", [FILL | {"side": "bought"}]),
        ("quote", QUOTES | {"quotes": {"A": STAMP | {"bp": math.nan, "ap": 10}}}),
    ],
)
def test_a_broker_reply_that_cannot_be_is_no_answer(alpaca, name, reply):
    with pytest.raises(BrokerUnavailableError, match="not understood"):
        alpaca(name, reply)


def test_only_true_means_tradable(alpaca, providers, monkeypatch):
    assert not alpaca("is_tradable", {"tradable": "false", "status": "active"})
    step = next(one for one in STEPS if one.dataset == "assets")
    downloads = harvested(providers, monkeypatch, step, lambda body: as_body([body[0] | {"tradable": "false"}]))
    assert downloads.progress["listed/AAA"] == "False"


def test_an_unreadable_update_is_confirmed_and_does_not_hide_a_halt(paper_home):
    (paper_home.root / KILL_SWITCH_FILE).unlink(missing_ok=True)
    assert not paper_home.is_halted()
    updates = [{"update_id": 1, "message": MESSAGE | {"text": 5}}, {"update_id": 2, "message": MESSAGE}]
    found = bot_answering({"ok": True, "result": updates}).updates(after=[])
    for update in found:
        telegram_commands.handle(paper_home, bot_answering({"ok": True, "result": {}}), PAIRED, update)
    assert (found[0], paper_home.is_halted()) == ({"update_id": 1}, True)


def answered(text, input_tokens=500):
    return _answered(SimpleNamespace(schema=Vote), Completion(text, None, input_tokens, 5), Price(1, 5, False))


def test_a_model_that_trails_off_into_blanks_is_refused():
    """A pattern that backtracks would take an hour over this."""
    assert answered("```json" + " " * 19_000 + "{")["problem"] == "not JSON"


@pytest.mark.parametrize("tokens", [-(10**6), 10**30])
def test_an_impossible_token_count_leaves_the_estimated_cost(tokens):
    assert {"cost_usd", "input_tokens"}.isdisjoint(answered("{}", tokens))
    assert answered("{}")["cost_usd"] == pytest.approx(525e-6)


def test_an_archive_whose_entries_collide_is_called_damaged(tmp_path):
    parts = dict.fromkeys(("home.yaml", "ledger.sqlite", "audit.jsonl", "home.yaml/a"), b"")
    (source := tmp_path / "backup.zip").write_bytes(fuzzing.zipped(with_checksums(parts)))
    with pytest.raises(AgencyError, match="is damaged"), archive.unpacked(source, tmp_path / "restored"):
        pass


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("\n", "is empty"),
        ("watchlists: {chips: {tickers: [A], schedule: often}}", "watchlists.chips.schedule is 'often'"),
        ("watchlists: {chips: {tickers: [A], shedule: daily}}", "watchlists.chips.shedule is not a setting"),
        ("watchlists: {chips: {schedule: daily}}", "watchlists.chips.tickers. Field required"),
    ],
)
def test_a_settings_error_names_its_place(tmp_path, text, said):
    (path := tmp_path / "research.yaml").write_text(text)
    with pytest.raises(AgencyError, match=said):
        policy_files.validated(path, ResearchSettings, policy_files.read_yaml(path))
