"""Deliberate bugs in the order and exit code, each with the rule that the fault simulation must find broken."""

from contextlib import nullcontext, suppress
from datetime import timedelta
from unittest.mock import patch

from agency_assets.compliance.approval import Signer
from agency_assets.core.broker import BrokerFrozenError, BrokerUnavailableError, OrderRequest
from agency_assets.execution.account import reconcile
from agency_assets.execution.day import paper
from agency_assets.execution.entries.fills import Fills
from agency_assets.execution.exits import exit_rules
from agency_assets.execution.exits.exit_orders import ExitOrders
from agency_assets.execution.exits.exit_rules import Sale
from resources.brokers.alpaca import AlpacaBroker
from resources.runtime import outcomes
from resources.storage import locks
from tests.support.fault_simulation import simulate


def _resend_under_a_new_id(submit, broker, request):
    try:
        return submit(broker, request)
    except BrokerUnavailableError:
        return submit(broker, request._replace(client_order_id=f"{request.client_order_id}-again"))


def _ignore_an_approvals_age(gates, *arguments, **options):
    return [gate for gate in gates(*arguments, **options) if gate.name != "approval_age"]


def _let_a_partial_fill_wait(follow, fills, entry, order_id, patience):
    return fills._broker.order(order_id).status != "partially_filled" and follow(fills, entry, order_id, patience)


def _protect_at_the_first_stop(protect, exits, position, pending):
    protect(exits, position.model_copy(update={"stop_price": position.initial_stop_price}), pending)


def _sell_without_reading_again(advance, exits, position):
    if pending := position.pending_exit:
        exits._release_shares(position)
        request = OrderRequest(pending.sell_client_id, "market", position.ticker, position.qty - pending.keep_qty)
        exits._submit(request, position, "sale")
        advance(exits, position)


def _take_no_lock(*_, **__):
    return nullcontext()


def _take_lost_facts_for_earnings(most_urgent_sale, now):
    return most_urgent_sale(now) if now.facts.has_earnings_calendar else Sale("EARNINGS_RISK")


def _disown_a_forgotten_sale(*_):
    return None


def _take_a_failed_tick_for_a_success(record, root, task, *_):
    record(root, task)


def _trust_an_old_success(*_):
    return timedelta()


def _leave_the_stop_down_in_a_freeze(*_):
    pass


def _go_on_selling_in_a_freeze(guarded_broker, broker, before_write):
    def unless_dry(*arguments):
        with suppress(BrokerFrozenError):
            before_write(*arguments)

    return guarded_broker(broker, unless_dry)


BUGS = {
    "resend_under_a_new_id": (AlpacaBroker, "submit", _resend_under_a_new_id, "duplicate_order"),
    "ignore_an_approvals_age": (Signer, "gates", _ignore_an_approvals_age, "unapproved_entry"),
    "let_a_partial_fill_wait": (Fills, "_follow", _let_a_partial_fill_wait, "no_stop"),
    "protect_at_the_first_stop": (ExitOrders, "_protect", _protect_at_the_first_stop, "stop_lowered"),
    "sell_without_reading_again": (ExitOrders, "advance", _sell_without_reading_again, "short"),
    "take_no_lock": (locks.TRADING, "held", _take_no_lock, "ledger_differs"),
    "take_lost_facts_for_earnings": (exit_rules, "most_urgent_sale", _take_lost_facts_for_earnings, "false_sale"),
    "disown_a_forgotten_sale": (reconcile, "reason_in_client_id", _disown_a_forgotten_sale, "false_sale"),
    "take_a_failed_tick_for_a_success": (outcomes, "record", _take_a_failed_tick_for_a_success, "false_healthy"),
    "trust_an_old_success": (outcomes.Outcome, "age", _trust_an_old_success, "false_healthy"),
    "go_on_selling_in_a_freeze": (paper, "guarded_broker", _go_on_selling_in_a_freeze, "forbidden_write"),
    "leave_the_stop_down_in_a_freeze": (ExitOrders, "put_stop_back", _leave_the_stop_down_in_a_freeze, "no_stop"),
}


def first_seed_that_finds(name, seeds):
    owner, attribute, bug, rule = BUGS[name]
    sound = getattr(owner, attribute)
    with patch.object(owner, attribute, lambda *arguments, **options: bug(sound, *arguments, **options)):
        return next((seed for seed in seeds if any(one.startswith(rule) for one in simulate(seed).violations)), None)
