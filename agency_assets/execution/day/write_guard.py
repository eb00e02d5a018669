"""A broker, a ledger and a kill switch that ask before each write. That gives the freeze, and the sensors' dry run."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, cast

from agency_assets.core.broker import Broker
from agency_assets.core.operations import Level
from agency_assets.core.protocols import Ledger
from agency_assets.execution.day.trading_day import Switch


class WouldActError(Exception):
    """A dry run has reached its first write."""


def refuse_to_act(*_: object) -> None:
    raise WouldActError


class _Guarded:
    def __init__(self, inner: object, **replaced: Callable[..., Any]) -> None:
        self._inner = inner
        vars(self).update(replaced)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)


def guarded_broker(broker: Broker, before_write: Callable[[], None]) -> Broker:
    def guard(write: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(*arguments: object) -> Any:
            before_write()
            return write(*arguments)

        return guarded

    writes = {"submit": guard(broker.submit), "replace": guard(broker.replace), "cancel": guard(broker.cancel)}
    return cast(Broker, _Guarded(broker, **writes))


def dry_switch(switch: Switch) -> Switch:
    def trip(_cause: str, level: Level) -> None:
        if level > switch.level():
            refuse_to_act()

    return cast(Switch, _Guarded(switch, trip=trip))


def dry_ledger(ledger: Ledger) -> Ledger:
    return cast(Ledger, _Guarded(ledger, append=refuse_to_act, transaction=nullcontext))
