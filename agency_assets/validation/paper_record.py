"""A paper home's own record: the sessions that count as forward evidence, and how it was operated."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from datetime import date
from itertools import groupby, takewhile
from typing import NamedTuple

from agency_assets.compliance.approval import AUTOMATIC
from agency_assets.core import tables
from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.core.gateway import CHECK_PURPOSE, OWN_BUDGETS
from agency_assets.core.kept_conditions import kept_policy
from agency_assets.core.policy.bundle import RULES_VERSION, Policy
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import ADOPTED, Card, Entry, Mark, Notice, Pin, Plan
from agency_assets.decision.strategy import strategy_hash
from agency_assets.validation.verdict import OperatingRecord
from resources.storage.home import Home

_DRY_RUN = "dry run"


class PaperSpan(NamedTuple):
    sessions: list[date]
    """From the present strategy's first plan that counts to the last close."""
    planned: list[date]
    strategies: set[str]
    attempts: int
    """Each restart is one, also a return to an earlier strategy."""


def _strategy_of(plan: Plan, ledger: Ledger) -> str:
    """Under today's rules it is hashed afresh, so that a release which only adds a setting restarts nothing."""
    if plan.strategy_id and plan.rules_version != RULES_VERSION:
        return plan.strategy_id
    return strategy_hash(kept_policy(ledger, plan.policy_hash), rules_version=plan.rules_version)


def _strategies(ledger: Ledger, last: date) -> Iterator[tuple[date, str]]:
    """Of the sessions that were planned on their own day. A plan made later could have known the result."""
    pinned_on = {pin.session: pin.arrived_by.astimezone(NEW_YORK).date() for pin in ledger.between(Pin, date.min, last)}
    ids = dict[tuple[str, int], str]()
    for session, plan in {plan.session: plan for plan in ledger.between(Plan, date.min, last)}.items():
        if pinned_on.get(session) == session:
            if (terms := (plan.policy_hash, plan.rules_version)) not in ids:
                ids[terms] = _strategy_of(plan, ledger)
            yield session, ids[terms]


def _dry_run_sessions(ledger: Ledger, last: date) -> set[date]:
    """With those that began with a position which a dry run had bought."""
    marks = ledger.between(Mark, date.min, last)
    dry = {mark.session for mark in marks if mark.is_dry_run}
    carrying = [mark.session for mark in marks if any(one.entry_session in dry for one in mark.holdings)]
    return dry | {nyse().shift(session, 1) for session in carrying}


def paper_span(home: Home, policy: Policy, last: date) -> PaperSpan:
    plans, present, models = list(_strategies(home.ledger, last)), strategy_hash(policy), policy.models
    # A dry run ends a record as another strategy would, so that it is no free way to drop bad sessions.
    days = sorted((dict(plans) | dict.fromkeys(_dry_run_sessions(home.ledger, last), _DRY_RUN)).items())
    unbroken = [session for session, _ in takewhile(lambda day: day[1] == present, reversed(days))]
    mark = home.ledger.last(Mark, before=nyse().shift(last, 1))
    planned = sorted(
        session
        for session in unbroken
        if mark and session <= mark.session and not (models.council == "llm" and models.may_remember(session))
    )
    sessions = nyse().between(planned[0], mark.session) if planned and mark else []
    attempts = sum(strategy != _DRY_RUN for strategy, _ in groupby([*(strategy for _, strategy in days), present]))
    return PaperSpan(sessions, planned, {strategy for _, strategy in plans}, attempts)


def clock_warning(ledger: Ledger, policy: Policy) -> str | None:
    """Only a paper home pins its sessions."""
    plan = ledger.last(Plan)
    if plan is None or ledger.last(Pin) is None or _strategy_of(plan, ledger) == strategy_hash(policy):
        return None
    if plan.rules_version != RULES_VERSION:
        return "This release changes the trading rules. The next plan restarts the paper record that a GO needs."
    return (
        "The policy files change the strategy or a model. The next plan restarts the paper record that a GO needs, "
        "unless you undo that first."
    )


def model_spend_usd(home: Home, sessions: list[date]) -> float:
    calls = home.lake.everything(tables.LLM_CALLS).select(["session", "purpose", "cost_usd"]).to_pylist()
    within = set(sessions)
    return float(
        sum(
            call["cost_usd"]
            for call in calls
            if call["session"] in within and call["purpose"] not in ("validation", CHECK_PURPOSE, *OWN_BUDGETS)
        )
    )


def _budget_breaches(home: Home, policy: Policy, since: date) -> int:
    """Days and months over the budget of their time, not that of today.

    Only paper plans record the budget, so a day gets the higher of those of the plans before and after it.
    """
    by_day = Counter[date]()
    for call in home.lake.everything(tables.LLM_CALLS).select(["called_at", "purpose", "cost_usd"]).to_pylist():
        if call["purpose"] not in OWN_BUDGETS:
            by_day.update({call["called_at"].astimezone(NEW_YORK).date(): call["cost_usd"]})
    hashes = {pin.session: pin.policy_hash for pin in home.ledger.between(Pin, date.min, date.max)}
    kept = {one: kept_policy(home.ledger, one).models for one in set(hashes.values())}
    planned = sorted(hashes)
    budgets = [*(kept[hashes[session]] for session in planned), policy.models]
    by_month, breaches = Counter[date](), set[tuple[str, date]]()
    for day, usd in sorted(by_day.items()):
        by_month.update({(month := day.replace(day=1)): usd})
        after = bisect_right(planned, day)
        around = budgets[max(after - 1, 0) : after + 1]
        if day >= since and usd > max(one.daily_budget_usd for one in around):
            breaches.add(("day", day))
        if day >= since and usd and by_month[month] > max(one.monthly_budget_usd for one in around):
            breaches.add(("month", month))
    return len(breaches)


def operating_record(home: Home, policy: Policy, since: date) -> OperatingRecord:
    ledger = home.ledger
    approved = {card.trace_id for card in ledger.between(Card, since, date.max) if card.signature}
    dry = {mark.session for mark in ledger.between(Mark, since, date.max) if mark.is_dry_run}
    ungated = {
        entry.trace_id
        for entry in ledger.between(Entry, since, date.max)
        if entry.submitted_at
        and (entry.approved_by is None or (home.mode == "paper" and entry.trace_id not in approved))
        and entry.approved_by != ADOPTED
        and not (entry.approved_by == AUTOMATIC and entry.order.session in dry)
    }
    return OperatingRecord(
        secret_leaks=sum(notice.key.startswith("leak/") for notice in ledger.between(Notice, since, date.max)),
        ungated_orders=len(ungated),
        budget_breaches=_budget_breaches(home, policy, since),
        audit_breaks=int(home.audit_break() is not None),
    )
