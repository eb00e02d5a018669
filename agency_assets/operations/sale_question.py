"""The question that /sell asks. Only the newest can be answered: once, for a few minutes, and about one position."""

import secrets
from datetime import timedelta

from pydantic import AwareDatetime

from agency_assets.core.schema import Model
from agency_assets.operations import controls
from resources.runtime import clock
from resources.storage.home import Home

_KEY, _MINUTES = "telegram/sale_question", 5


class _Question(Model):
    id: str
    ticker: str
    trace_id: str | None
    expires_at: AwareDatetime


def ask(home: Home, ticker: str) -> tuple[str, str]:
    """The question's id, and its text."""
    position, expires_at = controls.position_to_sell(home, ticker), clock.now() + timedelta(minutes=_MINUTES)
    asked = _Question(
        id=secrets.token_hex(8), ticker=position.ticker, trace_id=position.trace_id, expires_at=expires_at
    )
    home.ledger.remember(_KEY, asked.model_dump_json())
    text = f"Sell all {position.qty} {position.ticker} {controls.when_sold(home)}?"
    return asked.id, f"{text}\nThis cannot be undone. Without an answer in {_MINUTES} minutes, the position is kept."


def answer(home: Home, question_id: str, by: str, *, sells: bool) -> str | None:
    """None if it was answered before, or a newer question has replaced it."""
    with home.ledger.transaction():
        stored = home.ledger.recall(_KEY)
        if not stored or (asked := _Question.model_validate_json(stored)).id != question_id:
            return None
        home.ledger.remember(_KEY, "")
    if not sells:
        return f"No sale of {asked.ticker} was ordered."
    if clock.now() >= asked.expires_at:
        return f"That question has expired, so nothing was sold. To be asked again, send /sell {asked.ticker}"
    return controls.sell(home, asked.ticker, by, asked.trace_id)
