"""A broker, a ledger and a kill switch that ask before each write. That gives the freeze, and the sensors' dry run."""

from collections.abc import Callable, Collection
from contextlib import nullcontext
from functools import partial
from typing import Any, cast

from agency_assets.core.broker import Broker, rechecking
from agency_assets.core.operations import Level
from agency_assets.core.protocols import Ledger
from agency_assets.execution.day.trading_day import Switch

# Whatever is not listed counts as a write, so a new one is refused by default.
_BROKER_READS = frozenset({"capabilities", "account", "nav_usd", "positions", "is_tradable", "activities"})
_ORDER_READS = frozenset({"order", "order_by_client_id", "open_orders", "orders_of"})
_LEDGER_READS = frozenset({"between", "closed_between", "last", "last_of_trace", "still_open", "recall"})


class WouldActError(Exception):
    """A dry run has reached its first write."""


def refuse_to_act(*_: object) -> None:
    raise WouldActError


class _Guarded:
    def __init__(self, inner: object, reads: Collection[str], before_write: Callable[..., None], **replaced: object):
        self._inner, self._reads, self._before_write = inner, reads, before_write
        vars(self).update(replaced)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._inner, name)

        def write(*arguments: object, **options: object) -> Any:
            self._before_write(*arguments)
            with rechecking(partial(self._before_write, *arguments)):
                return member(*arguments, **options)

        return member if name in self._reads else write


def guarded_broker(broker: Broker, before_write: Callable[..., None]) -> Broker:
    return cast(Broker, _Guarded(broker, _BROKER_READS | _ORDER_READS, before_write))


def dry_switch(switch: Switch) -> Switch:
    def trip(_cause: str, level: Level) -> None:
        if level > switch.level():
            refuse_to_act()

    return cast(Switch, _Guarded(switch, {"level"}, refuse_to_act, trip=trip))


def dry_ledger(ledger: Ledger) -> Ledger:
    return cast(Ledger, _Guarded(ledger, _LEDGER_READS, refuse_to_act, transaction=nullcontext))
