"""The lab's tools in `agency mcp`. They call what a user calls from Python."""

import json
from collections.abc import Callable
from datetime import date
from math import prod
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Annotated

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from agency_assets.core.errors import AgencyError
from resources.storage.home import Home

if TYPE_CHECKING:
    from agency_assets.api import Lab, Result

MAX_EXPRESSIONS, MAX_VARIANTS = 20, 12
Value = bool | int | float | str


class LabTools:
    """The public methods are the tools, and their docstrings are what the assistant reads."""

    def __init__(self, root: Path) -> None:
        self._root, self._opening = root, Lock()
        self._labs: dict[bool, Lab] = {}

    def attribution(self, start: date | None = None, end: date | None = None) -> str:
        """Where the account's money went: the steps from the benchmark's profit to its own, each stage's picks
        against the universe, the price of each exit rule, and which limit set the orders' sizes."""
        return self._answer(lambda lab: lab.attribution(start, end), "totals", "stages", "exits", "sizing", reads=True)

    def signal(
        self,
        expressions: Annotated[list[str], Field(min_length=1, max_length=MAX_EXPRESSIONS)],
        start: date | None = None,
        end: date | None = None,
    ) -> str:
        """Tests whether expressions, such as close / highest(high, 20) - 1, predict returns over 1, 5 and 20 sessions.
        They may use open, high, low, close, volume, the numbers of feature_snapshot, arithmetic, comparisons, lag,
        mean, std, sum, highest, lowest, corr, abs, log, where, rank and zscore. Each is recorded for good as a try,
        which raises the bar for later ones. Give an early end to leave later sessions for a fair test."""
        return self._answer(lambda lab: lab.signal(expressions, start=start, end=end), "findings")

    def sweep(
        self, changes: dict[str, list[Value]], grid: bool = False, start: date | None = None, end: date | None = None
    ) -> str:
        """Backtests each value of each setting beside the policy as it is, or with grid each combination, as in
        {"rank_by": ["momentum_12_1"], "max_hold_trading_days": [5, 10]}. It changes no policy. Each variant is
        recorded for good as a trial, which lowers every later deflated Sharpe ratio. Many years can take minutes."""
        counts = [len(values) for values in changes.values()]
        if (prod(counts) if grid else sum(counts)) > MAX_VARIANTS:
            raise ToolError(f"Give at most {MAX_VARIANTS} variants at a time.")
        return self._answer(lambda lab: lab.sweep(changes, grid=grid, start=start, end=end))

    def _answer(self, ask: "Callable[[Lab], Result]", *further: str, reads: bool = False) -> str:
        from agency_assets.api import Lab

        try:
            with self._opening:
                if reads not in self._labs:
                    self._labs[reads] = Lab(Home(self._root, read_only=reads))
            result = ask(lab := self._labs[reads])
        except AgencyError as error:
            raise ToolError(str(error)) from error
        tables = {"rows": result} | {name: result.tables[name] for name in further}
        rows = {name: json.loads(one.to_json(orient="records", date_format="iso")) for name, one in tables.items()}
        words = {"conclusion": result.conclusion, "caveats": result.caveats}
        return json.dumps({"is_synthetic": lab.mode == "demo", **words, **rows})
