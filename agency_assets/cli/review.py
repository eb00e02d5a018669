"""`agency universe review`: the queue, and the operator's answers."""

import sys
from collections.abc import Sequence

import typer

from agency_assets.cli.options import BY
from agency_assets.cli.terminal import heading, plain, say, show_table
from agency_assets.cli.universe import asking_before_a_sale
from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import listed_tickers
from agency_assets.core.policy.universe import Answers, Review
from agency_assets.reporting.universe import newest_drift
from agency_assets.universe.candidates import NO_THEME, checked_themes, confirm_together, current_universe, save_reviews
from agency_assets.universe.reviewing import (
    ANSWERS,
    QUESTIONS,
    Proposals,
    Waiting,
    answers_of,
    open_proposals,
    own_review,
    queue_of,
    routine_reviews,
    segments_of,
    themes_of,
)
from agency_assets.universe.trail import changes_of
from resources.storage.home import Home

_NEW_NAMES_SHOWN = 25


def _show_proposals(proposals: Proposals, ticker: str) -> None:
    for one in proposals.get(ticker, {}).values():
        if one["quote"]:
            say(f'  {one["model"]} proposes {one["topic"]}={one["answer"]}: "{one["quote"]}" ({one["filing"]})')


def _show_flag(waiting: Waiting | None) -> None:
    if waiting and waiting.flag:
        say(f"The ethics flag on {waiting.ticker} of {waiting.flag.raised_on}, in a model's words:")
        say("\n".join(f"  {line}" for line in waiting.flag.words))


def _show_segments(home: Home, ticker: str, themes: Sequence[str]) -> None:
    if segments := segments_of(home.lake, ticker):
        say(f"{segments.title}:")
        rows = [
            [one.dimension, one.label, f"{one.revenue_usd:,.0f}", f"{one.share * 100:.0f} %"] for one in segments.parts
        ]
        show_table(["By", "Label", "Revenue, USD", "Share"], rows)
        say(segments.estimate_in_words(themes or home.policy().universe.themes))


def review_all(home: Home, confirm: bool) -> None:
    proposals = open_proposals(home.lake, home.policy())
    queue = queue_of(*current_universe(home, None), proposals)
    routine = routine_reviews(queue)
    single = [waiting for waiting in queue if not waiting.is_routine]
    _show_drift(home)
    if not queue:
        say("Nobody waits for a review.")
        return
    is_asking = sys.stdin.isatty() and not confirm
    if routine:
        heading(f"{len(routine)} reviews with only clean answers")
        show_table(
            ["Ticker", "Themes", "Why it waits", "Business"],
            [
                [one.ticker, " ".join(themes_of(one.draft, one)), one.why, routine[one.ticker].reason]
                for one in queue
                if one.ticker in routine
            ],
        )
        say(
            "Each says that its theme, if it has one, is its core business, and no to:\n"
            + "\n".join(f"  {field.description}" for field in Answers.model_fields.values())
        )
        if confirm or (is_asking and typer.confirm("Confirm them together?")):
            say(confirm_together(home, routine, BY))
        elif not is_asking:
            say("To confirm them together: agency universe review --confirm")
    if single:
        _show_single(single)
    if single and is_asking and typer.confirm("Go through them now? Each answer is saved, and Ctrl-C stops."):
        for waiting in single:
            _ask(home, waiting, proposals)


def _show_drift(home: Home) -> None:
    if changes := newest_drift(home.lake):
        heading(f"Drift in the reference funds, as of {changes[0].session}")
        columns = ("ticker", "change", "fund", "status", "reason")
        show_table(
            [name.title() for name in columns], [[getattr(change, name) for name in columns] for change in changes]
        )


def _show_single(single: list[Waiting]) -> None:
    heading(f"{len(single)} to review one by one")
    new = [one for one in single if not one.draft and not one.flag and "proposes" not in one.why]
    shown = [one for one in single if one not in new] + new[:_NEW_NAMES_SHOWN]
    rows = [
        [one.ticker, " ".join(themes_of(one.draft, one)), one.why, " ".join(one.draft.concerns) if one.draft else ""]
        for one in shown
    ]
    show_table(["Ticker", "Themes", "Why it waits", "Concerns"], rows)
    if len(shown) < len(single):
        say(f"And {len(single) - len(shown)} more new names; agency universe list has them all.")
    for waiting in single:
        _show_flag(waiting)
    say("To answer: agency universe review TICKER --answer fossil_fuel=no, or agency universe add if all are clean.")


def _ask(home: Home, waiting: Waiting, proposals: Proposals) -> None:
    heading(f"{waiting.ticker}: {waiting.why}")
    _show_segments(home, waiting.ticker, waiting.draft.themes if waiting.draft else [])
    _show_proposals(proposals, waiting.ticker)
    _show_flag(waiting)
    if not typer.confirm("Review it?", default=True):
        return
    reason = typer.prompt("What does it do?", plain(waiting.draft.reason) if waiting.draft else None)
    usual = ",".join(themes_of(waiting.draft, waiting)) or None
    themes = checked_themes([typer.prompt(f"Themes, or {NO_THEME}", usual)], home.policy())
    answers = answers_of(waiting.draft)
    for topic, field in (QUESTIONS if themes else Answers.model_fields).items():
        while (given := typer.prompt(f"{field.description} (yes, no, unknown)", answers[topic]).lower()) not in ANSWERS:
            say("Answer yes, no or unknown.")
        answers[topic] = given
    _save(home, {waiting.ticker: own_review(themes, reason, answers)}, yes=False)


def _save(home: Home, reviews: dict[str, Review], yes: bool) -> None:
    asking_before_a_sale(lambda may_sell: save_reviews(home, reviews, BY, may_sell=may_sell), yes)


def review_tickers(
    home: Home,
    given: Sequence[str],
    answers: Sequence[str],
    themes: Sequence[str],
    reason: str | None,
    confirm: bool,
    yes: bool,
) -> None:
    policy, proposals = home.policy(), open_proposals(home.lake, home.policy())
    waiting_by_ticker = {waiting.ticker: waiting for waiting in queue_of(*current_universe(home, None), proposals)}
    changes = dict(_parsed(answer) for answer in answers)
    reviews = {}
    for ticker in listed_tickers(given):
        waiting = waiting_by_ticker.get(ticker)
        draft = waiting.draft if waiting else policy.candidates.reviews.get(ticker)
        current = answers_of(draft) | changes
        is_saved = changes or themes or reason or confirm
        if is_saved:
            own_themes = checked_themes(themes or themes_of(draft, waiting), policy)
            reviews[ticker] = draft = own_review(own_themes, reason or (draft.reason if draft else ""), current)
            current = answers_of(draft)
        heading(f"{ticker}: {f'{draft.reason} ({draft.theme_words})' if draft else 'no review yet'}")
        say("\n".join(f"  {current[topic]:<8}{topic}: {field.description}" for topic, field in QUESTIONS.items()))
        _show_segments(home, ticker, draft.themes if draft else [])
        _show_proposals(proposals, ticker)
        _show_flag(waiting)
        for change in [] if is_saved else changes_of(home.ledger, ticker):
            say(f"  {change.at:%Y-%m-%d %H:%M %Z}, by {change.by}: {change.text}")
    if reviews:
        _save(home, reviews, yes)
    say(
        "Recorded as your review."
        if reviews
        else "To make this your review, add --confirm or --answer TOPIC=yes|no|unknown."
    )


def _parsed(answer: str) -> tuple[str, str]:
    topic, _, value = (part.strip() for part in answer.lower().partition("="))
    if topic not in QUESTIONS or value not in ANSWERS:
        raise AgencyError(f"{answer!r} is not TOPIC=yes, no or unknown. The topics are {', '.join(QUESTIONS)}.")
    return topic, value
