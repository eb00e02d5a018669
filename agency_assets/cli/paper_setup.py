"""Sets up a paper home. Each step can be repeated, and a key is stored only once it has worked."""

import secrets
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import typer

from agency_assets.cli.commands.setup import Answers, BrokerKind, CouncilKind, Exits
from agency_assets.cli.council_setup import set_up_council
from agency_assets.cli.terminal import is_at_terminal, say
from agency_assets.compliance.notices import AI_NOTICE, last_control
from agency_assets.core import free_hours
from agency_assets.core.broker import BrokerRejectedError, BrokerUnavailableError
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import DRY_RUN, Operations
from agency_assets.core.records import Mark, Opening
from agency_assets.core.schema import Model
from agency_assets.execution.day.paper import pin_account, require_paper
from agency_assets.ingest.sync.downloads import MISUNDERSTANDINGS
from agency_assets.operations import controls
from agency_assets.operations.telegram_commands import TEST_PRESS
from resources.brokers.factory import alpaca_broker
from resources.messaging.addresses import AlertAddress
from resources.messaging.telegram import Json, Telegram, TelegramError
from resources.providers.clients import Providers
from resources.providers.http import ProviderError
from resources.providers.settings import ALPACA_KEYS
from resources.runtime import clock
from resources.runtime.secrets import Secrets
from resources.storage.home import Home
from resources.storage.layout import OPERATIONS_FILE, PROVIDERS_FILE
from resources.storage.policy_files import validated, write_section

M = TypeVar("M", bound=Model)
PAIRING_SECONDS = 300
_RISKS = {
    "finnhub": "Without an earnings calendar, dates are estimated from past releases, and a position may be caught "
    "by an early one.",
    "alert_addresses": "Without a second alert channel, no alert reaches you while Telegram is down or not paired.",
    "heartbeat_url": "Without an outside heartbeat, nobody tells you if this machine stops, and only the broker's "
    "stops then protect your positions.",
}
"""By the secret that removes each."""
_OFFERS = {
    "finnhub": ("finnhub_key", "Finnhub key, which is free"),
    "alert_addresses": ("alert_address", "Second alert address, such as ntfy://TOPIC"),
    "heartbeat_url": ("heartbeat_url", "Heartbeat address, from a service that warns you when it is not fetched"),
}


def set_up(home: Home, answers: Answers) -> None:
    require_paper(home)
    if home.secrets.folder.resolve().is_relative_to(home.root):
        raise AgencyError("AGENCY_SECRETS_DIR lies inside the home. Name a folder outside it.")
    if not home.secrets.has("signing_secret"):
        home.secrets.put("signing_secret", secrets.token_hex(32))
    # Options are for changing one thing, so a finished home then asks for no more.
    asks = is_at_terminal() and (answers == Answers() or not last_control(home.ledger, "exit_consent"))
    if asks:
        answers = _ask(home, answers)
    _entry_time(home, answers, _wanted_operations(home, answers))  # Refuses a slip before any file changes.
    for step in (_settings, _council, _alerts, _broker, _exits, _cards, _telegram, _earnings_calendar):
        step(home, answers)
    for secret, (option, _) in _OFFERS.items():
        if not asks and not home.secrets.has(secret):  # The questions have said it already.
            say(f"{_RISKS[secret]} Add one with agency setup --{option.replace('_', '-')}.", "yellow")
    say(f"Keys are in {home.secrets.folder}, outside the home and its backups.")
    say("Next: agency sync (or agency import FOLDER), agency universe review, agency doctor, and then agency up.")


def _ask(home: Home, given: Answers) -> Answers:
    found: dict[str, Any] = {}

    def ask(
        name: str, question: str, default: object = "", read: Callable[[str], Any] = str, secret: bool = False
    ) -> Any:
        def parsed(text: object) -> Any:
            try:
                return read(str(text).strip()) if str(text).strip() else None
            except ValueError:
                raise typer.BadParameter(f"{text!r} is not one of the answers.") from None
            except AgencyError as error:
                raise typer.BadParameter(str(error)) from None

        if getattr(given, name) is None:
            found[name] = typer.prompt(question, default, secret, value_proc=parsed, show_default=bool(default))
        return found.get(name) or getattr(given, name)

    operations, policy = home.operations(), home.policy()
    if not home.ledger.last(Mark) and not given.dry_run:
        usual = "simulated" if operations.is_dry_run else "alpaca"
        ask("broker", "Broker: alpaca (a free paper account) or simulated", usual, BrokerKind)
    if (found.get("broker") or given.broker or operations.broker) == "simulated" and given.dry_run is None:
        say("A dry run approves each buy itself, so it trades with nobody there. It never counts toward a GO.")
        found["dry_run"] = typer.confirm("Make this a dry run?", default=operations.dry_run)
    kept = " (empty keeps the known one)"
    is_known = home.secrets.has(*ALPACA_KEYS)
    use = "also for prices" if (found.get("broker") or given.broker) == "alpaca" else "for prices"
    if ask("alpaca_key", f"Alpaca paper key, {use}" + (kept if is_known else " (empty for none)"), secret=True):
        ask("alpaca_secret", "Its secret", secret=True)
    is_known = home.secrets.has("telegram_token")
    ask(
        "telegram_token",
        "Telegram bot token" + (kept if is_known else ", from @BotFather (empty for none)"),
        secret=True,
    )
    council = "llm" if given.llm_model else policy.models.council
    if ask("council", "Council: rules (free) or llm", council, CouncilKind) is CouncilKind.LLM:
        ask("daily_budget", "Daily model budget in USD", policy.models.daily_budget_usd, float)
    ask("time_zone", "Your time zone", operations.time_zone, lambda zone: type(operations)(time_zone=zone).time_zone)
    wanted = _wanted_operations(home, replace(given, **found))

    def usable_hours(text: str) -> str:
        _entry_time(home, Answers(free_hours=text), wanted)
        return text

    if not wanted.is_dry_run and given.free_hours is None:
        say(free_hours.when_cards_come(wanted, clock.today())[0])
        say(free_hours.what_is_possible(wanted, clock.today()))
        ask("free_hours", "When are you free to answer, such as 18:00-22:00 (empty changes nothing)", read=usable_hours)
    for secret, (option, question) in _OFFERS.items():
        if not home.secrets.has(secret) and getattr(given, option) is None:
            say(_RISKS[secret])
            ask(
                option,
                f"{question} (empty for none)",
                read=str.split if option == "alert_address" else str,
                secret=True,
            )
    ask(
        "sec_contact",
        "Your name and e-mail address, which the SEC and the BLS ask for",
        home.provider_settings().sec_contact,
    )
    if wanted.broker == "alpaca":
        say("Each card states its exit plan. If approving the entry approves those exits, they run unattended.")
        ask(
            "exits",
            "Exits: automatic (recommended) or ask",
            "ask" if policy.exits.ask_before_exits else "automatic",
            Exits,
        )
    return replace(given, **found)


def _change(path: Path, current: M, **changes: object) -> None:
    wanted = validated(
        path, type(current), dict(current) | {name: one for name, one in changes.items() if one is not None}
    )
    if wanted != current:
        write_section(path, wanted)


def _settings(home: Home, answers: Answers) -> None:
    alpaca = dict.fromkeys(("alpaca_trading_url", "alpaca_data_url"), answers.alpaca_url)
    others = {"sec_contact": answers.sec_contact, "telegram_url": answers.telegram_url}
    _change(home.root / PROVIDERS_FILE, home.provider_settings(), **alpaca, **others)
    _change(home.root / OPERATIONS_FILE, home.operations(), time_zone=answers.time_zone)


def _council(home: Home, answers: Answers) -> None:
    set_up_council(home, answers, may_ask=is_at_terminal())


def _alerts(home: Home, answers: Answers) -> None:
    if answers.alert_address:
        for number, address in enumerate(answers.alert_address, 1):
            if len(address.split()) != 1 or not AlertAddress(address).is_known:
                raise AgencyError(f"Alert address {number} is not one that Apprise knows, such as ntfy://TOPIC.")
        home.secrets.put("alert_addresses", " ".join(answers.alert_address))
    if answers.heartbeat_url:
        if not answers.heartbeat_url.startswith(("https://", "http://")):
            raise AgencyError("--heartbeat-url should start with https://.")
        home.secrets.put("heartbeat_url", answers.heartbeat_url)


def _wanted_operations(home: Home, answers: Answers) -> Operations:
    """With the broker, the dry run and the time zone that the answers ask for."""
    current, is_fixed = home.operations(), home.ledger.last(Mark) is not None
    has_keys = _alpaca_keys(home, answers).has(*ALPACA_KEYS)
    dry_run = current.dry_run if answers.dry_run is None else answers.dry_run
    keeps_broker = is_fixed or not has_keys or current.is_dry_run
    broker = answers.broker or (current.broker if keeps_broker else "simulated" if dry_run else "alpaca")
    if is_fixed and broker != current.broker:
        raise AgencyError(f"This home has a history at the {current.broker} broker. Use a new home for another.")
    if dry_run and broker != "simulated":
        raise AgencyError(
            "A dry run needs the simulated broker: at Alpaca, a person approves each buy. "
            "Use --no-dry-run here, or make another home with: agency init --mode paper --dry-run"
        )
    changes = {"broker": str(broker), "dry_run": dry_run, "time_zone": answers.time_zone or current.time_zone}
    return validated(home.root / OPERATIONS_FILE, Operations, dict(current) | changes)


def _entry_time(home: Home, answers: Answers, operations: Operations) -> Operations:
    if answers.free_hours is None:
        return operations
    hours, minutes = free_hours.FreeHours.parse(answers.free_hours), home.policy().risk.approval_valid_minutes
    return free_hours.fitted(operations, hours, minutes, clock.today())


def _cards(home: Home, answers: Answers) -> None:
    operations, today = _entry_time(home, answers, home.operations()), clock.today()
    _change(home.root / OPERATIONS_FILE, home.operations(), **dict(operations))
    if operations.is_dry_run:
        say(f"{DRY_RUN} No cards are sent. A paper record begins, or begins again, only after it.")
        return
    say("\n".join(free_hours.when_cards_come(operations, today)))
    if operations.broker == "simulated" and operations.simulator_waits:
        say("On the simulator, a buy that you approve after the open meets only that day's closing price.")
    if answers.free_hours is None:
        say("If you cannot answer then, say when you can: agency setup --free-hours 18:00-22:00")
        return
    hours, minutes = free_hours.FreeHours.parse(answers.free_hours), home.policy().risk.approval_valid_minutes
    if missed := free_hours.missed_sessions(operations, hours, minutes, today):
        say(f"Sessions of the next year with cards outside your hours: {len(missed)}, first on {missed[0]}.", "yellow")


def _earnings_calendar(home: Home, answers: Answers) -> None:
    if not answers.finnhub_key:
        return
    settings = home.provider_settings().model_copy(update={"retries": 0})
    providers, today = Providers(settings, home.secrets.trying(finnhub=answers.finnhub_key), None), clock.today()
    if why := providers.why_off("finnhub"):
        raise AgencyError(f"The earnings calendar is switched off: {why}.")
    try:
        providers.earnings_calendar(today, today)
    except (ProviderError, *MISUNDERSTANDINGS) as error:
        cause = error if isinstance(error, ProviderError) else "Finnhub's reply is not what was expected"
        raise AgencyError(f"{cause}. Check the Finnhub key, and finish the home with agency setup.") from None
    home.secrets.put("finnhub", answers.finnhub_key)
    say("The earnings calendar answers.")


def _alpaca_keys(home: Home, answers: Answers) -> Secrets:
    return home.secrets.trying(alpaca_key=answers.alpaca_key, alpaca_secret=answers.alpaca_secret)


def _broker(home: Home, answers: Answers) -> None:
    keys, wanted = _alpaca_keys(home, answers), _wanted_operations(home, answers)
    broker, has_keys = wanted.broker, keys.has(*ALPACA_KEYS)
    if not has_keys and (broker == "alpaca" or answers.alpaca_key or answers.alpaca_secret):
        raise AgencyError("Alpaca needs both its key and its secret. Run agency setup again with them.")
    _change(home.root / OPERATIONS_FILE, home.operations(), broker=broker, dry_run=wanted.dry_run)
    if broker == "alpaca":
        _pin(home, keys)
    else:
        say("Broker: the simulator. It plays each day through once that day's bars have arrived.")
        if not has_keys:
            say("Without Alpaca's keys no prices arrive by themselves. Load each day's with agency import FOLDER.")
    for name in ALPACA_KEYS if has_keys else ():
        home.secrets.put(name, keys.get(name) or "")


def _pin(home: Home, keys: Secrets) -> None:
    try:
        broker = alpaca_broker(home.provider_settings(), keys)
        account, opening = broker.account(), home.ledger.last(Opening)
        if account.kind != "paper":
            raise AgencyError("Those keys are not of a paper account.")
        if opening and opening.account_id != account.id:
            raise AgencyError("Those keys belong to another account than this home's. Use a new home for it.")
        broker.forbid_shorts_and_margin()
        if opening is None:
            pin_account(home, broker)
    except (BrokerUnavailableError, BrokerRejectedError) as error:
        raise AgencyError(f"{error}. The home is there; finish it with agency setup.") from None
    say(f"Broker: Alpaca paper account {account.id}, with ${account.cash_usd:,} in cash. Shorts and margin are off.")


def _exits(home: Home, answers: Answers) -> None:
    if answers.exits is None and last_control(home.ledger, "exit_consent"):
        return
    asks = answers.exits is Exits.ASK
    if asks and home.operations().broker == "simulated":
        raise AgencyError("The simulator plays a day through after its close, so it cannot ask before an exit.")
    _change(home.policy_folder / "exits.yaml", home.policy().exits, ask_before_exits=asks)
    text = "each exit but a stop needs approval" if asks else "approving an entry approves its exits"
    controls.record(home, "exit_consent", "the operator", detail=text + " (the default)" * (answers.exits is None))
    say(f"Exits: {text}.")


def _telegram(home: Home, answers: Answers) -> None:
    operations = home.operations()
    token = home.secrets.trying(telegram_token=answers.telegram_token).get("telegram_token")
    if token is None:
        how = "Follow the dry run on the desk, or with agency status."
        cards = "Answer cards on the desk, or with agency approvals, approve and reject."
        say(f"Telegram is not paired. {how if operations.is_dry_run else cards}")
        return
    if operations.telegram_chat_id and not (
        answers.telegram_token or answers.telegram_chat_id or answers.telegram_user_id
    ):
        return
    bot, chat = Telegram(home.provider_settings().telegram_url, token), answers.telegram_chat_id
    if chat and chat < 0 and not answers.telegram_user_id:
        raise AgencyError("That chat is a group. Name who may answer with --telegram-user-id.")
    coming = "The dry run's trades and reports" if operations.is_dry_run else "Approval cards"
    try:
        chat, user = (chat, answers.telegram_user_id or chat) if chat else _pair(bot)
        bot.send(
            chat,
            f"TEST CARD. {coming} will arrive here. This one orders nothing.\n\n{AI_NOTICE}",
            [("Try me", TEST_PRESS)],
        )
    except TelegramError as error:
        raise AgencyError(f"{error}. The home is there; finish it with agency setup.") from None
    home.secrets.put("telegram_token", token)
    _change(home.root / OPERATIONS_FILE, operations, telegram_chat_id=chat, telegram_user_id=user)
    say("Telegram is paired, and a test card is in your chat. Its button answers once agency up runs.")


def _pair(bot: Telegram) -> tuple[int, int]:
    """Anyone can write to a bot, so the operator proves it with a code that only this terminal shows."""
    code, deadline, updates = secrets.token_hex(4), time.monotonic() + PAIRING_SECONDS, list[Json]()
    say(f"Open https://t.me/{bot.bot_name()}?start={code} and press Start, or send the bot: /start {code}")
    while time.monotonic() < deadline:
        for update in (updates := bot.updates(after=updates)):
            if code in (message := update.get("message") or {}).get("text", "").split() and "from" in message:
                bot.updates(after=[update], wait_seconds=0)
                return message["chat"]["id"], message["from"]["id"]
    raise AgencyError("The code did not arrive. The home is there; finish it with agency setup.")
