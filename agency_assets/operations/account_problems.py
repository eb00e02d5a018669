"""Problems of the account: the kill switch, holdings that lack protection, and whatever stops buying."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta

from agency_assets.compliance.notices import last_control
from agency_assets.core.calendar import nyse
from agency_assets.core.operations import Level, day_ends
from agency_assets.core.records import Entry, Note, Notice, Opening, Position
from agency_assets.execution.account.book import Book
from agency_assets.operations.problems import Area, Problem, listed, sentence
from agency_assets.portfolio import drawdown
from resources.runtime import clock
from resources.storage.home import Home

_AN_ANSWER_TAKES = timedelta(minutes=2)
_STOPPED_FROM: dict[Area, Level] = {"plans": Level.HALTED, "entries": Level.NO_ENTRIES, "exits": Level.FROZEN}


def trades_in_real_time(home: Home) -> bool:
    return (opening := home.ledger.last(Opening)) is not None and opening.broker != "simulated"


def kill_switch(home: Home) -> Iterator[Problem]:
    if level := home.kill_switch.level():
        cause = home.kill_switch.cause().partition(" Lift it with")[0]
        why = re.sub(r"^L\d, because", "It was set because", cause)
        yield Problem(
            f"switch/set#{level:d}",
            tuple(area for area, lowest in _STOPPED_FROM.items() if level >= lowest),
            f"Kill switch: {level.meaning}." + f" {sentence(why)}" * bool(cause),
            "Lift it with agency resume.",
            _set_at(home, cause),
        )


def _set_at(home: Home, cause: str) -> datetime | None:
    actions = "no_entries", "halt", "freeze", "flatten", "resume"
    order = last_control(home.ledger, *actions) if " ordered " in cause else None
    if order and order.action != "resume":
        return order.at
    path = home.kill_switch.path
    written = datetime.fromtimestamp(path.stat().st_mtime, UTC) if path.exists() else None
    return written if written and written <= clock.now() else None


def holdings(home: Home) -> Iterator[Problem]:
    for position in home.ledger.still_open(Position):
        yield from _troubles_of(position, home)
    if problem := missed_close(home):
        yield problem


def _troubles_of(position: Position, home: Home) -> Iterator[Problem]:
    """A lost stop lasts until there is another. A refused sale lasts until one fills, or is no longer tried."""
    no_stop = refusal = stop_id = None
    recent = nyse().shift(nyse().last_opened(clock.now()), -1)
    for row in home.ledger.rows_of_trace(position.trace_id or ""):
        at = datetime.fromisoformat(row.at)
        if row.kind == "Position" and (now_id := Position.model_validate_json(row.body).stop_order_id) != stop_id:
            no_stop, stop_id = None if now_id else no_stop, now_id
        elif row.kind == "Notice" and Notice.model_validate_json(row.body).key.startswith("no_stop/"):
            no_stop = no_stop or at
        elif row.kind == "Note" and "sale refused" in (note := Note.model_validate_json(row.body)).text:
            refusal = (at, note.text) if note.session >= recent else None
        elif row.kind == "Posting":
            refusal = None
    if no_stop:
        text = f"{position.qty} {position.ticker} have no stop at the broker."
        advice = "They are sold once the market is open, unless the home is frozen. You can also sell them at Alpaca."
        yield Problem(f"holdings/no_stop/{position.trace_id}", ("exits",), text, advice, no_stop, is_told=True)
    if refusal:
        text = f"The broker rejected an order. {sentence(refusal[1])}"
        advice = "It is tried again while its reason holds. Look at the account at Alpaca."
        yield Problem(f"holdings/refused/{position.trace_id}", ("exits",), text, advice, refusal[0])


def missed_close(home: Home, *, even_if_made_up: bool = False) -> Problem | None:
    """The next open makes up for a closing round, all but its weekend cut."""
    ledger, session = home.ledger, nyse().last_closed(clock.now())
    if not trades_in_real_time(home):
        return None  # The simulator plays each day whole.
    on_time = {one.trace_id for one in ledger.between(Position, session, session) if one.closing_reviewed_on == session}
    held = [one for one in ledger.still_open(Position) if (one.closing_reviewed_on or date.min) < session]
    held += ledger.between(Position, nyse().shift(session, 1), date.max) if even_if_made_up else []
    if not (
        missed := sorted({one.ticker for one in held if one.entry_session <= session and one.trace_id not in on_time})
    ):
        return None
    cut = ", so no weekend cut was made" * nyse().precedes_break(session)
    return Problem(
        f"holdings/missed_close/{session}",
        (),
        f"The closing exits of {session} did not run for {listed(missed)}{cut}.",
        "The first round after the next open makes overdue sales and raises the stops"
        + (", but it does not make up for the cut." if cut else "."),
        nyse().close_of(session),
    )


def buying(home: Home) -> Iterator[Problem]:
    book, stops = Book(home.ledger, clock, 0), tuple[Area, ...](["entries"])
    if book.last_mark and not book.is_reconciled:
        text = "The ledger and the broker disagree, so nothing is bought."
        since = day_ends(book.last_mark.session)
        yield Problem("buying/books", stops, text, "Compare them, then run agency resume.", since, is_told=True)
    if book.risk.latched_on:
        text = f"Drawdown: holdings are being {book.risk.tier}, and nothing is bought."
        yield Problem(f"buying/drawdown#{book.risk.tier}", stops, text, "Look into it, then run agency resume.")
    if drawdown.is_halted(book.risk, book.session):
        text = f"The daily loss limit was reached. Nothing is bought through {book.risk.halted_through}."
        yield Problem("buying/daily_loss", stops, text, "It ends by itself.")
    if book.last_mark and book.last_mark.session > nyse().last_closed(clock.now()):
        text = f"The account is marked for {book.last_mark.session}, which has not closed, so a clock was wrong."
        yield Problem("buying/clock", ("entries", "exits"), text, "Check this machine's time with agency doctor.")
    for entry in (one for one in book.open_entries.values() if one.status == "UNKNOWN"):
        if entry.submitted_at and clock.now() - entry.submitted_at > _AN_ANSWER_TAKES:
            text = f"The broker has not taken today's order to buy {entry.order.ticker}, nor refused it."
            advice = "It is not sent again, and its cash stays reserved until tomorrow. Check Alpaca's status page."
            yield Problem(f"buying/unknown/{entry.trace_id}", stops, text, advice, entry.submitted_at)
    today = clock.today()
    sent = {one.trace_id: one for one in home.ledger.between(Entry, today, today) if one.submitted_at}
    for entry in (one for one in sent.values() if one.status == "REJECTED"):
        why = sentence(entry.block_detail or "it gave no reason")
        text = f"The broker rejected today's order to buy {entry.order.ticker}: {why}"
        advice = "That order is not sent again. Look at the account at Alpaca."
        yield Problem(f"buying/rejected/{entry.trace_id}", stops, text, advice, entry.submitted_at)
