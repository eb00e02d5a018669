"""How Dagster starts a home's runs. Each home's dagster.yaml names this module, so it must keep its name."""

from typing import Any

from dagster._core.run_coordinator import DefaultRunCoordinator
from dagster._daemon import controller

_SECONDS_BETWEEN_LOOKS_FOR_A_BACKFILL = 3


class AtOnce(DefaultRunCoordinator):
    """No queue, in which an exit could wait behind a backfill."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # A backfill would wait up to 30 s to start. Dagster has no setting for that, and its daemon loads only this.
        controller.DEFAULT_DAEMON_INTERVAL_SECONDS = _SECONDS_BETWEEN_LOOKS_FOR_A_BACKFILL
