"""Deliberate bugs in the order and exit code, each with the rule that the fault simulation must find broken."""

from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

from agency_assets.compliance.approval import Signer
from agency_assets.core.broker import BrokerUnavailableError, OrderRequest
from agency_assets.execution.entries.fills import Fills
from agency_assets.execution.exits.exit_orders import ExitOrders
from resources.brokers.alpaca import AlpacaBroker
from resources.storage import locks
from tests.support.fault_simulation import simulate


def _resend_under_a_new_id(submit, broker, request):
    try:
        return submit(broker, request)
    except BrokerUnavailableError:
        return submit(broker, replace(request, client_order_id=f"{request.client_order_id}-again"))


def _ignore_an_approvals_age(gates, *arguments):
    return [gate for gate in gates(*arguments) if gate.name != "approval_age"]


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


def _take_no_lock(*_):
    return nullcontext()


BUGS = {
    "resend_under_a_new_id": (AlpacaBroker, "submit", _resend_under_a_new_id, "duplicate_order"),
    "ignore_an_approvals_age": (Signer, "gates", _ignore_an_approvals_age, "unapproved_entry"),
    "let_a_partial_fill_wait": (Fills, "_follow", _let_a_partial_fill_wait, "no_stop"),
    "protect_at_the_first_stop": (ExitOrders, "_protect", _protect_at_the_first_stop, "stop_lowered"),
    "sell_without_reading_again": (ExitOrders, "advance", _sell_without_reading_again, "short"),
    "take_no_lock": (locks.TRADING, "held", _take_no_lock, "ledger_differs"),
}


def first_seed_that_finds(name, seeds):
    owner, attribute, bug, rule = BUGS[name]
    sound = getattr(owner, attribute)
    with patch.object(owner, attribute, lambda *arguments, **_: bug(sound, *arguments)):
        return next((seed for seed in seeds if any(one.startswith(rule) for one in simulate(seed).violations)), None)
