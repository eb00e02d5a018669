"""Universe: who is in, who is out and why, and whose review waits."""

from fastapi import APIRouter, Response

from agency_assets.core import ids, tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.universe import MAX_REASON_LENGTH
from agency_assets.desk.cache import policy_of, standing_of
from agency_assets.desk.request import BY, CurrentRequest
from agency_assets.universe import candidates, reviewing
from agency_assets.universe.checks import size_alarm
from agency_assets.universe.trail import changes_of

routes = APIRouter()


@routes.get("/universe")
def universe(request: CurrentRequest, find: str = "") -> Response:
    home, standing, wanted = request.home, standing_of(request.home), find.strip().casefold()
    approved = sum(entry["status"] == "APPROVED" for entry in standing.entries)
    found = [
        entry
        for entry in standing.entries
        if wanted in " ".join([entry["ticker"], entry["reason"], entry["detail"], *entry["themes"]]).casefold()
    ]
    alarm = size_alarm(approved, policy_of(home).universe)
    if not home.lake.files(tables.BARS):
        alarm = "Nothing is approved without prices. Load some with agency import FOLDER, or agency sync."
    return request.page(
        "desk/universe.html",
        standing=standing,
        approved=approved,
        alarm=alarm,
        find=find,
        inside=[entry for entry in found if entry["status"] == "APPROVED"],
        outside=[entry for entry in found if entry["status"] != "APPROVED"],
        routine=reviewing.routine_reviews(standing.queue),
        single=[(one, one.draft.concerns if one.draft else []) for one in standing.queue if not one.is_routine],
        questions=reviewing.QUESTIONS,
    )


@routes.get("/universe/review")
def review_form(request: CurrentRequest, ticker: str = "", find: str = "") -> Response:
    [ticker] = ids.checked_tickers([ticker or find])
    standing, policy = standing_of(request.home), policy_of(request.home)
    waiting = next((one for one in standing.queue if one.ticker == ticker), None)
    draft = waiting.draft if waiting else policy.candidates.reviews.get(ticker)
    return request.page(
        "desk/review.html",
        ticker=ticker,
        entry=standing.entry(ticker),
        waiting=waiting,
        draft=draft,
        exclusion=policy.candidates.exclusions.get(ticker),
        themes=policy.universe.themes,
        chosen=reviewing.themes_of(draft, waiting),
        changes=changes_of(request.home.ledger, ticker),
        questions=reviewing.QUESTIONS,
        answers=reviewing.answers_of(draft),
        proposals=standing.proposals.get(ticker, {}),
        segments=(segments := reviewing.segments_of(request.home.lake, ticker)),
        estimate=segments and segments.estimate_in_words(candidates.themes_in_question(policy, ticker)),
        longest=MAX_REASON_LENGTH,
    )


@routes.post("/universe/review")
def review(request: CurrentRequest) -> Response:
    # A refusal is a page of its own, so that going back finds the form as it was filled in.
    [ticker] = ids.checked_tickers([request.field("ticker")])
    if not request.fields("theme"):
        raise AgencyError("Go back, and tick a theme, or none of the themes.")
    themes = candidates.checked_themes(request.fields("theme"), policy_of(request.home))
    own = reviewing.own_review(
        themes, request.field("reason"), {one: request.field(one) for one in reviewing.QUESTIONS}
    )

    def save() -> str:
        candidates.save_reviews(request.home, {ticker: own}, BY)
        entry = standing_of(request.home).entry(ticker)
        outcome = f" It is excluded: {entry['detail']}" if entry and entry["status"] != "APPROVED" else ""
        return f"Recorded your review of {ticker}.{outcome}"

    return request.act(save, "/universe")


@routes.post("/universe/confirm")
def confirm(request: CurrentRequest) -> Response:
    def confirm_those_shown() -> str:
        shown, routine = request.field("tickers").split(), reviewing.routine_reviews(standing_of(request.home).queue)
        return candidates.confirm_together(request.home, {one: routine[one] for one in shown if one in routine}, BY)

    return request.act(confirm_those_shown, "/universe")


@routes.post("/universe/exclude")
def exclude(request: CurrentRequest) -> Response:
    ticker, reason = request.field("ticker"), request.field("reason")
    return request.act(lambda: " ".join(candidates.exclude_tickers(request.home, [ticker], reason, BY)), "/universe")
