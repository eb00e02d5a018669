"""The cards that a paper day puts to the operator: may this be bought, may that be sold."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from statistics import median

from agency_assets.compliance import wording
from agency_assets.compliance.approval import Approval, Signer
from agency_assets.compliance.cards import Cards, approval_of
from agency_assets.compliance.notices import away_until
from agency_assets.core.calendar import nyse
from agency_assets.core.operations import Operations
from agency_assets.core.plain_words import as_sentence, in_words
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.records import Card, Entry, EntryOrder, Position
from agency_assets.execution.account.book import Book
from agency_assets.execution.day.approver import Approver
from agency_assets.execution.exits.exit_rules import Sale
from agency_assets.execution.planning.proposals import Proposal

_USUAL_OVER, _FEWEST_FOR_USUAL, _UNUSUAL_TIMES = timedelta(days=60), 5, 1.5


class Operator(Approver):
    """A person, who answers later or never."""

    answers_at_once = False

    def __init__(self, book: Book, signer: Signer, operations: Operations) -> None:
        self.signer, self._book, self._cards, self._operations = signer, book, Cards(book.ledger), operations

    @property
    def _is_away(self) -> bool:
        return away_until(self._book.ledger, self._book.session) is not None

    def lapse(self, *, is_stopped: bool) -> None:
        self._cards.lapse(self._book.clock.now(), "kill_switch" if is_stopped else "away" if self._is_away else None)

    def awaited_orders(self) -> list[EntryOrder]:
        return [card.order for card in self._cards.open() if card.order]

    def later_approvals(self) -> Iterator[tuple[EntryOrder, Approval]]:
        for card in self._cards.open("approved"):
            if card.order:
                yield card.order, approval_of(card)
            self._cards.mark_used(card, self._book.clock.now())

    def ask_to_buy(self, order: EntryOrder, proposal: Proposal, policy: Policy) -> None:
        if self._is_away:
            self._book.save_entry(Entry.unsent(order, "away"))
            return
        nav_usd = float(self._book.risk.last_close_nav_usd)
        facts = [proposal.earnings, *(f"⚠ {one}" for one in self._warnings(order, proposal, nav_usd, policy))]
        case = [*proposal.case, *self._review_to_check(order, policy)]
        text = wording.entry_card(order, nav_usd, policy, proposal.company, facts, case)
        kind = "escalation" if proposal.is_escalation else "entry"
        self._put_card(order, self._operations.closing_begins(order.session), policy, kind=kind, order=order, text=text)

    def may_sell(self, position: Position, sale: Sale, policy: Policy) -> bool:
        """Asks once a session for each reason. An operator who is away consents."""
        if self._is_away:
            return True
        session = self._book.session
        card = self._book.ledger.last_of_trace(Card, position.trace_id or "")
        if card and (card.session, card.exit_reason) == (session, sale.reason):
            return card.status == "approved"
        if not (card and card.is_open):
            text = wording.exit_card(position, *sale)
            self._put_card(position, nyse().close_of(session), policy, kind="exit", exit_reason=sale.reason, text=text)
        return False

    def _put_card(self, about: EntryOrder | Position, deadline: datetime, policy: Policy, **fields: object) -> None:
        now = self._book.clock.now()
        expires_at = min(now + timedelta(minutes=policy.risk.approval_valid_minutes), deadline)
        where = {"session": self._book.session, "trace_id": about.trace_id, "ticker": about.ticker}
        self._cards.ask(now, expires_at=expires_at, **where, **fields)

    def _warnings(self, order: EntryOrder, proposal: Proposal, nav_usd: float, policy: Policy) -> Iterator[str]:
        if proposal.is_escalation:
            yield "The CIO would not decide this. Approving it is logged as your override."
        # The plan's own warning was about the size at 08:00.
        value, usual = order.qty * order.limit_price, self._usual_order_usd(order.session)
        if usual and value > max(policy.risk.large_position_pct * nav_usd, _UNUSUAL_TIMES * usual):
            yield f"Large position: {value / usual:.1f} times the usual order."
        for warning in (warning for warning in proposal.plan.warnings if warning != "large_position"):
            yield as_sentence(wording.one_line(in_words(warning)))

    def _usual_order_usd(self, session: date) -> float | None:
        cards = self._book.ledger.between(Card, session - _USUAL_OVER, session)
        values = {card.trace_id: card.order.qty * card.order.limit_price for card in cards if card.order}
        return median(values.values()) if len(values) >= _FEWEST_FOR_USUAL else None

    def _review_to_check(self, order: EntryOrder, policy: Policy) -> Iterator[str]:
        review = policy.candidates.reviews[order.ticker]
        if review.confirmed_in_bulk and not self._has_answered_about(order.ticker, since=review.reviewed_on):
            answers = ", ".join(f"{in_words(topic)}: {answer}" for topic, answer in review.answers)
            reason = as_sentence(wording.one_line(review.reason))
            yield f"\nYou confirmed its ethics review among many. {reason} {as_sentence(answers)}"

    def _has_answered_about(self, ticker: str, since: date) -> bool:
        cards = self._book.ledger.between(Card, since, date.max)
        return any(card.ticker == ticker and card.answered_at for card in cards)
