"""What is misconfigured, and what would block every trade."""

import shutil
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Literal

from agency_assets.core import tables
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.records import Opening
from agency_assets.ingest import macro_calendars, replies
from agency_assets.ingest.options import ImportOptions
from agency_assets.ingest.recognise import InputFile, parse_file
from agency_assets.ingest.sync.downloads import MISUNDERSTANDINGS
from agency_assets.ingest.sync.steps import last_closed_session
from agency_assets.operations.background_threads import bot_of
from agency_assets.operations.model_checks import check_models
from agency_assets.operations.problems import Health
from agency_assets.operations.rehearsal import FIXES, Diagnosis, rehearse
from agency_assets.pipeline.batches import new_batch, plannable_span
from agency_assets.universe.funds import ReferenceFunds
from resources.messaging.telegram import TelegramError
from resources.providers.clients import Providers
from resources.providers.http import ProviderError
from resources.providers.settings import ALPACA_KEYS
from resources.storage.home import Home
from resources.tools.settings import TOOLS_FILE, read_tool_settings

_MIN_FREE_GB = 1
_MAX_CLOCK_ERROR = timedelta(seconds=60)
_MAX_FUND_LIST_AGE = timedelta(days=45)
_NEEDED_IN_PAPER = ("alpaca", "sec")
_SET_SEC_CONTACT = "set sec_contact in providers.yaml"


def diagnoses_of(health: Health) -> Iterator[Diagnosis]:
    """Only a part that keeps failing is a FAIL here: the doctor is also asked before the first start."""
    if health.is_good:
        yield Diagnosis("health", "ok", health.headline)
    for problem in health.problems:
        is_failing = problem.stops and problem.key.startswith(("failing/", "models/"))
        yield Diagnosis("health", "FAIL" if is_failing else "WARN", health.dated(problem), problem.advice)


def examine(home: Home, now: datetime) -> Iterator[Diagnosis]:
    free_gb = shutil.disk_usage(home.root).free / 1e9
    yield _judged(
        "disk", free_gb >= _MIN_FREE_GB, "FAIL", f"{free_gb:,.1f} GB free", f"free at least {_MIN_FREE_GB} GB"
    )
    try:
        home.require_known_names(policy := home.conditions().policy)
        providers = (
            None
            if home.mode == "demo"
            else Providers(home.provider_settings().model_copy(update={"retries": 0}), home.secrets, None)
        )
    except AgencyError as error:
        yield Diagnosis("policy", "FAIL", str(error), "correct that file")
        return
    yield Diagnosis("policy", "ok", f"valid, with {len(policy.candidates.reviews)} reviews")
    yield from check_models(home, policy)
    yield _outside_tools(home)
    is_halted = home.is_halted()
    yield _judged("kill switch", not is_halted, "FAIL", "set" if is_halted else "not set", FIXES["kill_switch"])
    if providers and (home.mode == "paper" or home.secrets.has(*ALPACA_KEYS)):
        yield from _providers(providers, policy, home.mode == "paper", now)
    else:
        yield Diagnosis("providers", "off", "not asked, as this home works offline")
    if home.mode == "paper":
        yield from _trading(home)
    if not home.lake.files(tables.BARS):
        yield Diagnosis("prices", "FAIL", "there are none", FIXES["no_price_data"])
        return
    yield from _freshness(home, now)
    yield from _fund_lists(home, policy)
    session = nyse().shift(last_closed_session(now), 1) if home.mode == "paper" else plannable_span(home.lake)[1]
    yield from rehearse(new_batch(home, [session], home.conditions()), home.lake.everything(tables.QUOTES))


def _trading(home: Home) -> Iterator[Diagnosis]:
    from resources.brokers.factory import alpaca_broker

    has_secret = home.secrets.has("signing_secret")
    yield _judged("approvals", has_secret, "FAIL", "can be signed" if has_secret else "no secret", "agency setup")
    try:
        if notice := home.operations().dry_run_notice:
            yield _judged("dry run", home.operations().is_dry_run, "FAIL", notice, "agency setup --no-dry-run")
        if home.operations().broker == "alpaca":
            opening = home.ledger.last(Opening)
            is_pinned = (
                opening is not None
                and alpaca_broker(home.provider_settings(), home.secrets).account().id == opening.account_id
            )
            yield _judged(
                "broker", is_pinned, "FAIL", f"{'the' if is_pinned else 'not the'} pinned account", "agency setup"
            )
        bot = bot_of(home)
        yield Diagnosis("telegram", "ok", f"@{bot.bot_name()}") if bot else Diagnosis("telegram", "off", "not paired")
    except AgencyError as error:
        yield Diagnosis("broker", "FAIL", str(error), "agency setup")
    except TelegramError as error:
        yield Diagnosis("telegram", "WARN", str(error), "agency setup")


def _judged(topic: str, is_fine: bool, otherwise: Literal["WARN", "FAIL"], text: str, fix: str) -> Diagnosis:
    return Diagnosis(topic, "ok", text) if is_fine else Diagnosis(topic, otherwise, text, fix)


def _outside_tools(home: Home) -> Diagnosis:
    """Starts no server, since that may download one. Trading needs none, so nothing here is a FAIL."""
    try:
        settings = read_tool_settings(home.root)
    except AgencyError as error:
        return Diagnosis(TOOLS_FILE, "WARN", str(error), "correct that file")
    enabled = [*settings.enabled, *["Jina"] * bool(settings.jina_url), *["parse_pdf"] * settings.read_pdfs]
    if not enabled:
        return Diagnosis(TOOLS_FILE, "off", "no outside tool is enabled")
    from resources.tools.mcp_client import setup_problems

    problems = "; ".join(setup_problems(home.secrets, settings))
    text = problems or f"{', '.join(enabled)} configured; not started"
    return _judged(TOOLS_FILE, not problems, "WARN", text, "see docs/tools.md")


def _probes(providers: Providers, policy: Policy, now: datetime) -> dict[str, tuple[str, Callable[[], object]]]:
    session, benchmark = last_closed_session(now), policy.data.benchmark

    def reads(kind: str, fetch: Callable[[], bytes]) -> Callable[[], object]:
        return lambda: parse_file(InputFile("reply", fetch()), ImportOptions(kind, benchmark, benchmark), now, {})

    def holdings(fund: str) -> tuple[str, Callable[[], object]]:
        return "issuers", reads("holdings", lambda: providers.holdings(fund, session))

    return {
        "Alpaca data": (
            "alpaca",
            lambda: providers.alpaca.bars([benchmark], as_of(session) - timedelta(days=1), nyse().close_of(session)),
        ),
        "Alpaca paper account": ("alpaca", lambda: providers.alpaca.clock()["timestamp"]),
        "SEC": ("sec", providers.sec_ticker_map),
        "financialdatasets.ai": (
            "financialdatasets",
            lambda: next(providers.financial_datasets("/financials", "AAPL", "quarterly", 1))["financials"],
        ),
        "earnings calendar": ("finnhub", lambda: providers.earnings_calendar(session, session)),
        "second price source": ("second_source", reads("bars", lambda: providers.second_prices(benchmark))),
        "Cboe": ("cboe", reads("vix", providers.vix_history)),
        "Fed calendar": ("fed", lambda: macro_calendars.fomc_decisions(providers.fed_calendar())),
        "BLS calendar": ("bls", lambda: macro_calendars.bls_releases(providers.bls_calendar())),
        "ECB": ("ecb", lambda: replies.newest_euro_rate(providers.newest_euro_rates())),
    } | {f"{fund} holdings": holdings(fund) for fund, url in providers.settings.holdings_urls.items() if url}


def _providers(providers: Providers, policy: Policy, is_paper: bool, now: datetime) -> Iterator[Diagnosis]:
    for topic, (provider, probe) in _probes(providers, policy, now).items():
        if not (why := providers.why_off(provider)):
            yield _probed(topic, provider, probe)
        elif is_paper and provider in _NEEDED_IN_PAPER:
            yield Diagnosis(topic, "WARN", "not configured; its data must be imported", why)
        else:
            yield Diagnosis(topic, "off", "not configured", why)
    if not providers.settings.sec_contact and not providers.why_off("sec"):
        yield Diagnosis("SEC contact", "WARN", "none is given, and the SEC may refuse", _SET_SEC_CONTACT)
    if errors := [
        abs(session.clock_error) for session in providers.sessions.values() if session.clock_error is not None
    ]:
        text = f"{min(errors).total_seconds():,.0f} s from the providers' clocks"
        yield _judged("clock", min(errors) <= _MAX_CLOCK_ERROR, "FAIL", text, "switch on time synchronisation")
    else:
        yield Diagnosis("clock", "WARN", "no provider answered to compare with")


def _probed(topic: str, provider: str, probe: Callable[[], object]) -> Diagnosis:
    level: Literal["WARN", "FAIL"] = "WARN" if provider in ("issuers", "cboe", "ecb", "fed", "bls") else "FAIL"
    try:
        probe()
    except ProviderError as error:
        refused = _SET_SEC_CONTACT if provider in ("sec", "bls") else "check its key"
        fix = refused if error.status in (401, 403) else "check the network, and its address in providers.yaml"
        return Diagnosis(topic, level, str(error), fix)
    except (AgencyError, *MISUNDERSTANDINGS):
        return Diagnosis(topic, level, "its reply is not what was expected", "check its address in providers.yaml")
    return Diagnosis(topic, "ok", "answers")


def _freshness(home: Home, now: datetime) -> Iterator[Diagnosis]:
    newest, expected = home.lake.bar_span()[1], last_closed_session(now)
    is_fresh = home.mode != "paper" or newest >= expected
    yield _judged("prices", is_fresh, "FAIL", f"through {newest}" + f", not {expected}" * (not is_fresh), "agency sync")
    for table, lag_days, fix in (
        (tables.VIX, 7, "agency sync, or agency import"),
        (tables.MACRO_EVENTS, 0, "agency sync, or agency import a calendar of events"),
    ):
        last = max(home.lake.everything(table)["date"].to_pylist(), default=None)
        is_fresh = last is not None and (newest - last).days <= lag_days
        yield _judged(table.name, is_fresh, "WARN", f"through {last}" if last else "none", fix)
    for status in home.lake.everything(tables.SYNC_STATUS).to_pylist():
        if status["date"] >= newest and status["status"] == "FAILED":
            text = f"{status['detail']}; blocks {len(status['held_tickers'])} tickers"
            yield Diagnosis(f"sync of {status['dataset']}", "WARN", text, "agency sync")


def _fund_lists(home: Home, policy: Policy) -> Iterator[Diagnosis]:
    rules, newest, fix = policy.universe, home.lake.bar_span()[1], "agency sync, or agency import"
    lists = ReferenceFunds(home.lake.everything(tables.HOLDINGS), rules).newest_lists
    for fund, day in lists.items():
        has_expired = (newest - day).days >= rules.fund_list_valid_days
        is_fresh = newest - day <= _MAX_FUND_LIST_AGE and not has_expired
        yield _judged(f"{fund} list", is_fresh, "WARN", f"of {day}" + ", too old to count" * has_expired, fix)
    if lacking := sorted(set(rules.reference_funds) - set(lists)):
        yield Diagnosis("holdings", "WARN", f"no whole list of {' '.join(lacking)}", fix)
