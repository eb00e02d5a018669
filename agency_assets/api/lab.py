"""One home's lab, with the data kept loaded between calls. The work is done by the commands' own functions."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import date, datetime
from os import PathLike
from pathlib import Path
from threading import RLock

import pandas as pd

from agency_assets.api.result import Result, frame, frame_of
from agency_assets.core.contracts.attribution import BridgeStep, OrderLimit, RulePrice, StageReturn
from agency_assets.core.contracts.validation import VariantTrade
from agency_assets.core.errors import AgencyError
from agency_assets.lab.attribution.limits import LimitTotal
from agency_assets.lab.attribution.study import Attributor
from agency_assets.lab.compare import Backtester
from agency_assets.lab.comparison import Comparison, VariantDay, VariantFigures
from agency_assets.lab.computed_views import refresh_views_in
from agency_assets.lab.signal_report import SignalRow
from agency_assets.lab.signal_study import SignalStudy
from agency_assets.lab.snapshots import Snapshots
from agency_assets.reporting.lookups import user_query
from resources.storage.home import Home
from resources.storage.layout import locate

Day = date | str | None
File = str | PathLike[str]


def open_home(path: File | None = None) -> "Lab":
    """The home in this folder. Default: $AGENCY_HOME, else ./agency-home."""
    return Lab(Home(locate(None if path is None else Path(path))))


class Lab:
    """Each call sees the home's data and policy as they are then. Calls from several threads take turns."""

    def __init__(self, home: Home) -> None:
        self._home, self._turn, snapshots = home, RLock(), Snapshots(home)
        self._study, self._backtester = SignalStudy(snapshots), Backtester(home, snapshots)
        self._attributor, self.mode = Attributor(home), home.mode

    def __repr__(self) -> str:
        return f"<Agency's {self._home.mode} home at {self._home.root}>"

    @contextmanager
    def _working(self) -> Iterator[None]:
        """No database stays open between calls, since a replay or a repair may replace it."""
        with self._turn, closing(self._home):
            yield

    def sql(self, query: str) -> pd.DataFrame:
        """The rows of a query on the home's views."""
        with self._working():
            if problem := refresh_views_in(self._home, query):
                warnings.warn(problem, stacklevel=2)
            with user_query(self._home.lake, query) as (names, rows):
                return frame(names, rows)

    def signal(
        self, *expressions: str | Iterable[str], start: Day = None, end: Day = None, every_feature: bool = False
    ) -> Result:
        """Whether each expression predicts returns: a row for each horizon. Every look is kept on record."""
        wanted = [str(one) for given in expressions for one in _listed(given)]
        with self._working():
            report = self._study.run(wanted, _day(start), _day(end), every_feature=every_feature)
        findings = [(one.expression, one.finding, one.conclusion) for one in report.signals]
        daily = {(name, horizon): ics for name, own in report.daily_ics.items() for horizon, ics in own.items()}
        return Result.of(
            report,
            report.conclusion,
            report.caveats,
            frame_of(SignalRow, report.rows()).drop(columns=["by", "group"]),
            findings=frame(["expression", "finding", "conclusion"], findings),
            daily_ic=pd.DataFrame(daily, pd.DatetimeIndex(report.sessions, name="session")),
            **{
                f"by_{by}": frame_of(SignalRow, report.rows(by)).drop(columns="by").rename(columns={"group": by})
                for by in report.signals[0].groups()
            },
        )

    def backtest(
        self,
        changes: Mapping[str, object] | None = None,
        /,
        *,
        strategy: File | None = None,
        start: Day = None,
        end: Day = None,
        **settings: object,
    ) -> Result:
        """One exact replay with all of these changes, as one row of figures. It is kept on record as a trial."""
        wanted, file = dict(_dotted({**(changes or {}), **settings})), Path(strategy).expanduser() if strategy else None
        with self._working():
            found = self._backtester.backtest(wanted, file, _day(start), _day(end))
        return _compared(Comparison([found], found.figures.trials))

    def sweep(
        self,
        changes: Mapping[str, object] | None = None,
        /,
        *,
        strategy: File | Iterable[File] = (),
        start: Day = None,
        end: Day = None,
        grid: bool = False,
        **settings: object,
    ) -> Result:
        """A row for the policy files, and for each value and file, or with `grid` each combination. All are trials."""
        wanted = {key: _listed(values) for key, values in _dotted({**(changes or {}), **settings})}
        files = [Path(str(one)).expanduser() for one in _listed(strategy)]
        with self._working():
            return _compared(self._backtester.sweep(wanted, files, _day(start), _day(end), grid))

    def attribution(self, start: Day = None, end: Day = None) -> Result:
        """Where the account's money went: a row for each step from the benchmark's profit to its own."""
        with self._working():
            found = self._attributor.attribute(_day(start), _day(end))
        totals = {name: value for name, value in found._asdict().items() if not isinstance(value, list)}
        return Result.of(
            found,
            " ".join(found.conclusion),
            found.caveats,
            frame_of(BridgeStep, found.bridge),
            totals=frame(list(totals), [tuple(totals.values())]),
            stages=frame_of(StageReturn, found.stages),
            exits=frame_of(RulePrice, found.exits),
            sizing=frame_of(LimitTotal, found.sizing),
            orders=frame_of(OrderLimit, found.orders),
        )


def _compared(found: Comparison) -> Result:
    def stacked(kind: type, field: str) -> pd.DataFrame:
        table = frame_of(kind, (row for one in found.variants for row in getattr(one, field)))
        table.insert(0, "name", [one.figures.name for one in found.variants for _ in getattr(one, field)])
        return table

    days, trades = stacked(VariantDay, "days"), stacked(VariantTrade, "trades")
    figures = frame_of(VariantFigures, found.figures)
    return Result.of(found, found.conclusion, found.caveats, figures, days=days, trades=trades)


def _day(given: Day) -> date | None:
    if isinstance(given, datetime):
        return given.date()
    try:
        return given if given is None or isinstance(given, date) else date.fromisoformat(str(given).strip())
    except ValueError:
        raise AgencyError(f"{given!r} is not a date. Write it as YYYY-MM-DD, such as 2024-03-04.") from None


def _listed(given: object) -> list[object]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _dotted(changes: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in changes.items():
        yield from _dotted(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(f"{prefix}{key}", value)]
