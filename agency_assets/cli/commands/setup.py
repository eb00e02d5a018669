"""`agency init` and `agency setup`, which take the same answers."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

import typer

from agency_assets.cli.help import examples
from agency_assets.cli.options import HomeOption, open_home

app = typer.Typer()


class NewMode(StrEnum):
    REPLAY = "replay"
    PAPER = "paper"


class BrokerKind(StrEnum):
    ALPACA = "alpaca"
    SIMULATED = "simulated"


class CouncilKind(StrEnum):
    RULES = "rules"
    LLM = "llm"


class Exits(StrEnum):
    AUTOMATIC = "automatic"
    ASK = "ask"


def _option(metavar: str | None, text: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, case_sensitive=False, **more)


@dataclass
class Answers:
    """Each is an option. At a terminal, a paper set-up asks for those that are left out."""

    llm_base_url: Annotated[str | None, _option("URL", "An OpenAI-compatible server for every seat.")] = None
    llm_model: Annotated[str | None, _option("NAME", "The model on that server.")] = None
    council: Annotated[
        CouncilKind | None, _option(None, "Who screens and debates. llm proposes models for your keys.")
    ] = None
    daily_budget: Annotated[float | None, _option("USD", "The most that models may cost in a day.")] = None
    allow_single_family: Annotated[
        bool | None, _option(None, "Let a paper home plan with debaters of fewer than three families.")
    ] = None
    broker: Annotated[BrokerKind | None, _option(None, "Default: alpaca if its keys are known.")] = None
    dry_run: Annotated[
        bool | None, _option(None, "Approve each buy automatically, on the simulated broker. It never earns a GO.")
    ] = None
    alpaca_key: Annotated[str | None, _option("KEY", "Or set ALPACA_API_KEY.")] = None
    alpaca_secret: Annotated[
        str | None, _option("SECRET", "Or set ALPACA_SECRET_KEY, which no process list shows.")
    ] = None
    telegram_token: Annotated[str | None, _option("TOKEN", "From @BotFather. Or set TELEGRAM_BOT_TOKEN.")] = None
    telegram_chat_id: Annotated[int | None, _option("ID", "The chat for cards. Default: pair with a code.")] = None
    telegram_user_id: Annotated[int | None, _option("ID", "Who may answer. Default: the private chat's owner.")] = None
    alert_address: Annotated[list[str] | None, _option("URL", "An Apprise address. May be repeated.")] = None
    heartbeat_url: Annotated[str | None, _option("URL", "Fetched each minute while the health is good.")] = None
    time_zone: Annotated[str | None, _option("ZONE", "Yours, such as Europe/Vienna.")] = None
    free_hours: Annotated[
        str | None, _option("FROM-TO", "When you can answer cards, in your time zone, such as 18:00-22:00.")
    ] = None
    finnhub_key: Annotated[str | None, _option("KEY", "For the earnings calendar. Or set FINNHUB_API_KEY.")] = None
    exits: Annotated[Exits | None, _option(None, "automatic: approving an entry approves its exits.")] = None
    sec_contact: Annotated[str | None, _option("TEXT", "Your name and e-mail address, for the SEC and the BLS.")] = None
    alpaca_url: Annotated[str | None, _option("URL", "A stand-in for Alpaca on this machine.")] = None
    telegram_url: Annotated[str | None, _option("URL", "A Bot API server of your own.")] = None


def _with_answers(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of `Answers` in place of `**answers`."""
    *own, _ = inspect.signature(command).parameters.values()
    answers = inspect.signature(Answers).parameters.values()
    command.__signature__ = inspect.Signature([*own, *answers])  # type: ignore[attr-defined]
    return command


@app.command(epilog=examples("init --mode replay", "init --mode paper --home ~/agency-paper"))
@_with_answers
def init(
    mode: Annotated[NewMode, typer.Option(case_sensitive=False, help="A home keeps its mode for life.")],
    home: HomeOption = None,
    **answers: Any,
) -> None:
    """Write a new home, with commented policy files and the starter list. For paper, guide the set-up."""
    from agency_assets.cli.setup import init_home

    init_home(home, "paper" if mode is NewMode.PAPER else "replay", Answers(**answers))


@app.command(epilog=examples("setup --time-zone Europe/Vienna", "setup --council llm"))
@_with_answers
def setup(home: HomeOption = None, **answers: Any) -> None:
    """Change a home's council. In paper, also finish or change keys, account, Telegram and alerts."""
    from agency_assets.cli.setup import change_home

    change_home(open_home(home), Answers(**answers))
