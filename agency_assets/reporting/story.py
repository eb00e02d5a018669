"""One ticker and session, from the universe to the exit. It reads that month's files and the ledger."""

from datetime import date
from typing import NamedTuple

from agency_assets.core import ids
from agency_assets.core.contracts.account import ExecutionResult, Holding, SizedOrder, Trade
from agency_assets.core.contracts.common import CheckVerdict
from agency_assets.core.contracts.council import CIODecision, DebateResult, ScreenResult, Sentiment
from agency_assets.core.contracts.market import FeatureSnapshot, UniverseEntry
from agency_assets.core.contracts.war_room import ShadowDecision
from agency_assets.core.errors import AgencyError
from agency_assets.core.gates import Mode
from agency_assets.core.money import dollars
from agency_assets.core.plain_words import in_words, limit_in_words
from agency_assets.core.policy.strategy import DEFAULT_RANK
from agency_assets.core.records import Card, Entry, EntryOrder, EthicsFlag, Mark, Position, Posting
from agency_assets.execution.account.projections import execution_results, trades
from agency_assets.reporting.models import Usage, usage
from agency_assets.universe.flags import flags_of
from resources.storage.lake import ParquetLake
from resources.storage.ledger import SqliteLedger
from resources.storage.queries import Views

_RANK = """
    select least(count(*) filter (if(rank_by is null, trend_strength, rank_value) > $2 or $2 is null) + 1, count(*))
        as place, count(*) as tradable, (select count(*) from screen_result where session = $1) as screened
    from feature_snapshot where session = $1 and tradability_status = 'OK'
"""


class Rank(NamedTuple):
    place: int
    tradable: int
    screened: int


def rank_of(row: FeatureSnapshot) -> tuple[str, float | None]:
    """What ranked it, and its value."""
    return (row.rank_by, row.rank_value) if row.rank_by else (DEFAULT_RANK, row.trend_strength)


class Story(NamedTuple):
    """A stage that the ticker did not reach is None, or empty."""

    ticker: str
    session: date
    trace: str
    holding: Holding | None
    """What an earlier session had bought, on that morning."""
    holding_postings: list[Posting]
    ethics_flags: list[EthicsFlag]
    """Those that were raised in the session, or open on that morning, as they stand now."""
    entry: UniverseEntry
    snapshot: FeatureSnapshot | None
    rank: Rank
    screen: ScreenResult | None
    sentiment: Sentiment | None
    ballots: list[DebateResult]
    cio: CIODecision | None
    shadow: ShadowDecision | None
    shadow_problem: str | None
    sized: SizedOrder | None
    card: Card | None
    order: ExecutionResult | None
    entry_order: EntryOrder | None
    """As it was priced and sized on the fresh quote."""
    positions: list[Position]
    """Each state of what it bought."""
    postings: list[Posting]
    trade: Trade | None
    model_usage: Usage
    failed_checks: list[CheckVerdict]

    @property
    def rank_by(self) -> str:
        return rank_of(self.snapshot)[0] if self.snapshot else DEFAULT_RANK

    @property
    def has_no_rank(self) -> bool:
        return self.snapshot is not None and self.rank_by != DEFAULT_RANK and self.snapshot.rank_value is None

    @property
    def own_numbers(self) -> dict[str, float | None]:
        """The strategy's features, and the rank's value unless that is the default."""
        if not self.snapshot:
            return {}
        features = {one.name: one.value for one in self.snapshot.own_features or ()}
        return features | ({} if self.rank_by == DEFAULT_RANK else {self.rank_by: self.snapshot.rank_value})

    @property
    def second_sizing(self) -> str | None:
        """Why the order has fewer shares than the plan."""
        if not (order := self.entry_order):
            return None
        again = order.second_sizing
        planned = again.planned_qty if again else self.sized.shares if self.sized else 0
        if order.qty >= planned:
            return None
        said = f"Sized again just before the order, at {dollars(order.limit_price)}: "
        said += f"{order.qty} shares in place of {planned}."
        if not order.resized_by:
            return f"{said} The reason was not recorded."
        if not again:
            return f"{said} It was set by {limit_in_words(order.resized_by)}."
        cuts = "".join(f"; {in_words(cut)}" for cut in again.cuts)
        return f"{said} By then {limit_in_words(order.resized_by)} left {dollars(again.allowed_usd)}{cuts}."

    @property
    def passed(self) -> dict[str, bool]:
        return {
            "Universe": self.entry.status == "APPROVED",
            "Data": bool(self.snapshot and self.snapshot.tradability_status == "OK"),
            "Shortlist": bool(self.screen and self.screen.shortlist_rank),
            "CIO": bool(self.cio and self.cio.action == "buy"),
            "Sizing": bool(self.sized and self.sized.action == "buy"),
            "Order": bool(self.order and self.order.submitted_at),
            "Fill": bool(self.positions),
            "Exit": bool(self.trade),
        }

    def reached(self, mode: Mode) -> list[str]:
        """The stages up to the one that stopped it. An escalation goes past sizing, to a paper home's operator."""
        stages = [*self.passed]
        last = next((place for place, stage in enumerate(stages) if not self.passed[stage]), len(stages))
        is_escalated = mode == "paper" and self.cio is not None and self.cio.action == "ESCALATE_HITL"
        return stages[: last + 1] + ["Order"] * is_escalated


def story_of(lake: ParquetLake, ledger: SqliteLedger, ticker: str, session: date) -> Story | None:
    """None if it was no candidate. Orders come from the ledger, as a paper home's lake has them only later."""
    views, trace = Views(lake, session), ids.trace_id(session, ticker)
    if not ticker or not (entry := views.first(UniverseEntry, session, ticker)):
        return None
    try:
        shadow, shadow_problem = views.first(ShadowDecision, session, ticker), None
    except AgencyError as error:  # It decides nothing, so it hides nothing either.
        shadow, shadow_problem = None, str(error)
    morning, records = ledger.last(Mark, before=session), ledger.rows_of_trace(trace)
    holding = next((one for one in morning.holdings if one.ticker == ticker), None) if morning else None
    positions = [Position.model_validate_json(row.body) for row in records if row.kind == "Position"]
    snapshot = views.first(FeatureSnapshot, session, ticker)
    return Story(
        ticker=ticker,
        session=session,
        trace=trace,
        holding=holding,
        holding_postings=[
            one for one in ledger.between(Posting, session, session) if holding and one.trace_id == holding.trace_id
        ],
        ethics_flags=[
            one
            for one in flags_of(ledger, ticker)
            if one.raised_on <= session and (one.is_open or session < one.session)
        ],
        entry=entry,
        snapshot=snapshot,
        rank=views.typed(Rank, _RANK, session, snapshot and rank_of(snapshot)[1])[0],
        screen=views.first(ScreenResult, session, ticker),
        sentiment=views.first(Sentiment, session, ticker),
        ballots=views.stored(DebateResult, session, ticker),
        cio=views.first(CIODecision, session, ticker),
        shadow=shadow,
        shadow_problem=shadow_problem,
        sized=views.first(SizedOrder, session, ticker),
        card=ledger.last_of_trace(Card, trace),
        order=next((one for one in execution_results(ledger, [session]) if one.ticker == ticker), None),
        entry_order=sent.order if (sent := ledger.last_of_trace(Entry, trace)) else None,
        positions=positions,
        postings=[Posting.model_validate_json(row.body) for row in records if row.kind == "Posting"],
        trade=_trade(lake, ledger, positions[-1]) if positions and not positions[-1].is_open else None,
        model_usage=usage(views, "session = ? and ticker = ?", session, ticker),
        failed_checks=[one for one in views.stored(CheckVerdict, session) if not one.passed],
    )


def _trade(lake: ParquetLake, ledger: SqliteLedger, closed: Position) -> Trade | None:
    # The stored row comes first, as restating it means loading the calendar.
    found = Views(lake, closed.session).stored(Trade, closed.session) or trades(ledger, [closed.session])
    return next((one for one in found if one.trace_id == closed.trace_id), None)


def decision_of_trace(lake: ParquetLake, trace: str, began: date | None) -> CIODecision | None:
    """Without the session in which it began, every month is searched."""
    return next(iter(Views(lake, began).typed(CIODecision, "from cio_decision where trace_id = ?", trace)), None)
