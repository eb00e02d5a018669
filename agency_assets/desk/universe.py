"""Universe: who is in, who is out and why, and whose review waits."""

import re
from collections.abc import Callable

from fastapi import APIRouter, Response

from agency_assets.core import ids, tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.universe import MAX_REASON_LENGTH
from agency_assets.desk.cache import policy_of, standing_of
from agency_assets.desk.forms import ask_first, is_agreed
from agency_assets.desk.paging import page_of
from agency_assets.desk.request import BY, FIXABLE, CurrentRequest, DeskRequest, explain
from agency_assets.universe import candidates, reviewing
from agency_assets.universe.checks import size_alarm
from agency_assets.universe.forced_sales import WouldSellError
from agency_assets.universe.trail import change_to_undo, changes_of
from agency_assets.universe.wording import concerns_in_words, detail_in_words

routes = APIRouter()
_FIELDS = ("ticker", "reason", "theme", "changes_seen", *reviewing.QUESTIONS)
_STATUS = {"in": "APPROVED", "out": "EXCLUDED"}


@routes.get("/universe")
def universe(request: CurrentRequest, find: str = "", show: str = "", page: int = 1) -> Response:
    home, standing, ticker = request.home, standing_of(request.home), ids.canonical_ticker(find)
    approved = sum(entry["status"] == "APPROVED" for entry in standing.entries)
    found = [entry for entry in standing.find(find) if entry["status"] == _STATUS.get(show, entry["status"])]
    alarm = size_alarm(approved, policy_of(home).universe, "Review more of the candidates below.")
    if not home.lake.files(tables.BARS):
        alarm = "Nothing is approved without prices. Load some with agency import FOLDER, or agency sync."
    return request.page(
        "desk/universe.html",
        standing=standing,
        approved=approved,
        alarm=alarm,
        find=find,
        show=show,
        found=page_of(found, page),
        new_ticker=ticker if re.fullmatch(ids.TICKER_PATTERN, ticker) and not standing.entry(ticker) else "",
        in_words=detail_in_words,
        routine=reviewing.routine_reviews(standing.queue),
        single=[
            (one, concerns_in_words(one.draft) if one.draft else "") for one in standing.queue if not one.is_routine
        ],
        questions=reviewing.QUESTIONS,
    )


@routes.get("/universe/review")
def review_form(request: CurrentRequest, ticker: str = "") -> Response:
    return _review_page(request, ids.checked_tickers([ticker])[0])


def _review_page(request: DeskRequest, ticker: str, is_refused: bool = False) -> Response:
    standing, policy = standing_of(request.home), policy_of(request.home)
    waiting = next((one for one in standing.queue if one.ticker == ticker), None)
    draft = waiting.draft if waiting else policy.candidates.reviews.get(ticker)
    return request.page(
        "desk/review.html",
        400 if is_refused else 200,
        name=standing.names.get(ticker),
        in_words=detail_in_words,
        reason=request.field("reason") if is_refused else draft.reason if draft else "",
        ticker=ticker,
        entry=standing.entry(ticker),
        waiting=waiting,
        draft=draft,
        exclusion=policy.candidates.exclusions.get(ticker),
        themes=policy.universe.themes,
        chosen=request.fields("theme") if is_refused else reviewing.themes_of(draft, waiting),
        changes=(changes := changes_of(request.home.ledger, ticker)),
        to_undo=change_to_undo(changes, policy.candidates),
        questions=reviewing.QUESTIONS,
        answers=_answers(request) if is_refused else reviewing.answers_of(draft),
        proposals=standing.proposals.get(ticker, {}),
        segments=(segments := reviewing.segments_of(request.home.lake, ticker)),
        estimate=segments and segments.estimate_in_words(candidates.themes_in_question(policy, ticker)),
        longest=MAX_REASON_LENGTH,
    )


def _answers(request: DeskRequest) -> dict[str, str]:
    return {topic: request.field(topic) for topic in reviewing.QUESTIONS}


def _change(request: DeskRequest, path: str, ticker: str, save: Callable[[bool], str]) -> Response:
    """`save` is told whether it may sell a position. Where it would, the operator is asked first."""
    back = request.url("/universe/review", ticker=ticker)
    try:
        done = save(is_agreed(request))
    except WouldSellError as warning:
        words = {"heading": "Sell a position?", "warning": explain(warning), "button": "Save and sell"}
        return ask_first(request, path, _FIELDS, **words, back=back)
    except FIXABLE as error:
        request.problems.append(explain(error))
        return _review_page(request, ticker, is_refused=path == "/universe/review")
    return request.act(lambda: done, "/universe")


@routes.post("/universe/review")
def review(request: CurrentRequest) -> Response:
    [ticker] = ids.checked_tickers([request.field("ticker")])

    def save(may_sell: bool) -> str:
        if not request.fields("theme"):
            raise AgencyError("Tick a theme, or none of the themes.")
        themes = candidates.checked_themes(request.fields("theme"), policy_of(request.home))
        own = reviewing.own_review(themes, request.field("reason"), _answers(request))
        candidates.save_reviews(request.home, {ticker: own}, BY, may_sell=may_sell)
        entry = standing_of(request.home).entry(ticker)
        is_out = entry and entry["status"] != "APPROVED"
        outcome = f" It is excluded: {detail_in_words(entry['detail'])}" if entry and is_out else ""
        return f"Recorded your review of {ticker}.{outcome}"

    return _change(request, "/universe/review", ticker, save)


@routes.post("/universe/confirm")
def confirm(request: CurrentRequest) -> Response:
    def confirm_those_shown() -> str:
        shown, routine = request.field("tickers").split(), reviewing.routine_reviews(standing_of(request.home).queue)
        return candidates.confirm_together(request.home, {one: routine[one] for one in shown if one in routine}, BY)

    return request.act(confirm_those_shown, "/universe")


@routes.post("/universe/exclude")
def exclude(request: CurrentRequest) -> Response:
    [ticker], reason = ids.checked_tickers([request.field("ticker")]), request.field("reason")

    def save(may_sell: bool) -> str:
        return " ".join(candidates.exclude_tickers(request.home, [ticker], reason, BY, may_sell))

    return _change(request, "/universe/exclude", ticker, save)


@routes.post("/universe/undo")
def undo(request: CurrentRequest) -> Response:
    [ticker], seen = ids.checked_tickers([request.field("ticker")]), request.field("changes_seen")[:9]

    def save(may_sell: bool) -> str:
        return candidates.undo_change(request.home, ticker, BY, may_sell, int(seen) if seen.isdecimal() else 0)

    return _change(request, "/universe/undo", ticker, save)


@routes.post("/universe/lift")
def lift(request: CurrentRequest) -> Response:
    [ticker] = ids.checked_tickers([request.field("ticker")])
    return request.act(lambda: candidates.lift_exclusion(request.home, ticker, BY), "/universe")
