"""Exact replays of a home's history under other policies. Each is stored by itself, so none is made twice."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import date
from itertools import islice
from pathlib import Path

from agency_assets.core import tables
from agency_assets.core.contracts.validation import Trial, VariantTrade
from agency_assets.core.errors import AgencyError
from agency_assets.core.expression import ExpressionError, signals_in
from agency_assets.core.performance import Baseline
from agency_assets.core.policy.bundle import Policy
from agency_assets.decision.strategy import signal_hash
from agency_assets.lab.comparison import Backtest, Comparison, Deflation, backtest_of
from agency_assets.lab.loaded_history import LoadedHistory, reads_exits, snapshot_key
from agency_assets.lab.snapshots import Snapshots
from agency_assets.lab.variants import BASELINE, Changes, require_a_variant, variants_of
from agency_assets.replay import looks, trials
from agency_assets.replay.account_history import AccountHistory
from agency_assets.replay.into_home import priced_sessions
from agency_assets.replay.prepared_year import PreparedYear
from agency_assets.replay.trial_identity import Tried, on_record_since, run_on
from agency_assets.universe.survivorship import Survivorship, require_members, survivorship
from agency_assets.validation import history, statistics
from agency_assets.validation.measures import cost_rates
from agency_assets.validation.sweep import Replays
from resources.runtime import clock
from resources.runtime.cluster import PortableLake, map_trials
from resources.storage.home import Home

_ANALYSES_AT_ONCE = 8
"""Each strategy's ranks and votes take memory, in every worker."""
OnProgress = Callable[[int, int], None]
"""Is told how many replays are done, and how many are needed."""
_Analyses = dict[str, list[PreparedYear]]


class Backtester:
    """Keeps the last range's data between calls, and loads it again once the home's data or policy has changed."""

    def __init__(self, home: Home, snapshots: Snapshots | None = None) -> None:
        self._home, self._lake, self._snapshots = home, home.lake, snapshots or Snapshots(home)
        self._version, self._data_hash, self._sessions = "", "", list[date]()
        self._trials: dict[str, Trial] = {}
        self._forget()

    def _forget(self) -> None:
        self._loaded: tuple[str, LoadedHistory] | None = None
        self._replays: Replays | None = None
        self._momentum: dict[str, Baseline | None] = {}
        self._biases: dict[str, Survivorship] = {}

    def backtest(
        self,
        changes: Mapping[str, object] | None = None,
        strategy: Path | None = None,
        first: date | None = None,
        last: date | None = None,
    ) -> Backtest:
        """One variant with all of these changes, on top of the strategy file if there is one. It is a trial."""
        single = {key: [value] for key, value in (changes or {}).items()}
        variants = variants_of(self._home.policy(), single, [strategy] if strategy else [], grid=True)
        return self._compare(variants, first, last, lambda *_: None, in_process=True).variants[-1]

    def sweep(
        self,
        changes: Changes,
        strategies: Sequence[Path] = (),
        first: date | None = None,
        last: date | None = None,
        grid: bool = False,
        on_progress: OnProgress = lambda *_: None,
    ) -> Comparison:
        """The policy files beside each file and each value, or with `grid` beside each combination."""
        require_a_variant(variants := variants_of(self._home.policy(), changes, strategies, grid))
        return self._compare(variants, first, last, on_progress, in_process=False)

    def _compare(
        self, variants: dict[str, Policy], first: date | None, last: date | None, tell: OnProgress, in_process: bool
    ) -> Comparison:
        self._turn_to(self._checked_sessions(variants, first, last))
        run_ids = {name: history.run_id(policy, self._sessions, self._data_hash) for name, policy in variants.items()}
        self._replay_missing(variants, run_ids, tell, in_process)
        if self._snapshots.version() != self._version:
            raise AgencyError("The home's data changed during the comparison. Run it again.")
        deflation = self._deflation(variants[BASELINE], run_ids[BASELINE])
        found, looked = [], looks.all_looks(self._lake)
        for name, policy in variants.items():
            rows = self._lake.read_files(tables.VARIANT_TRADES, [self._trades_file(run_ids[name])])
            trades = [VariantTrade.model_construct(**row) for row in rows.to_pylist()]
            # As in the validator, a strategy that adopts a signal pays for the looks that it was picked from.
            trial = self._trials[run_ids[name]]
            tries = looks.cost_of(looked, policy.strategy, on_record_since(trial, self._trials.values())).tries
            own = deflation._replace(trials=deflation.trials + tries)
            context = self._momentum_of(policy), own, self._bias_of(policy), self._home.mode
            found.append(backtest_of(name, policy, trial, trades, *context))
        return Comparison(found, deflation.trials)

    def _checked_sessions(self, variants: dict[str, Policy], first: date | None, last: date | None) -> list[date]:
        if variants[BASELINE].models.council == "llm":
            raise AgencyError(
                "Models may know the past, so only the rule council is compared on it. Set council: rules."
            )
        if first:
            sessions = priced_sessions(self._lake, first, last or max(first, self._lake.bar_span()[1]))
        elif not (sessions := history.judgeable_sessions(self._lake, last or date.max)):
            remedy = "Import more, or end the range later." if last else "Import more."
            raise AgencyError(f"A comparison needs more than {history.MOMENTUM_SESSIONS} sessions of prices. {remedy}")
        signals = self._home.signal_names(
            signals_in(tree for one in variants.values() for tree in one.strategy.trees())
        )
        for name, policy in variants.items():
            try:
                policy.strategy.require_known_names(signals)
            except ExpressionError as error:
                raise AgencyError(f"In {name[:200]}: {error}") from error
        for policy in {policy.universe.member_of: policy for policy in variants.values()}.values():
            require_members(self._lake, policy, sessions)
        return sessions

    def _turn_to(self, sessions: list[date]) -> None:
        version = self._snapshots.version()
        if (version, sessions) != (self._version, self._sessions):
            self._forget()
        if version != self._version:
            self._data_hash = history.data_hash(self._lake)
        self._version, self._sessions = version, sessions

    def _history(self, policy: Policy) -> LoadedHistory:
        key = snapshot_key(policy)
        if self._loaded is None or self._loaded[0] != key:
            # With the home's own exits where they do not matter, so that one cached snapshot serves every stop.
            exits = policy.exits if reads_exits(policy) else self._home.policy().exits
            behind = policy.model_copy(update={"exits": exits})
            self._loaded = key, LoadedHistory(self._snapshots, self._sessions, behind)
        return self._loaded[1]

    def _momentum_of(self, policy: Policy) -> Baseline | None:
        if (key := snapshot_key(policy)) not in self._momentum:
            self._momentum[key] = self._history(policy).momentum
        return self._momentum[key]

    def _bias_of(self, policy: Policy) -> Survivorship:
        """A comparison asks what other settings would have done, so it never takes a universe from the archive."""
        if (key := snapshot_key(policy)) not in self._biases:
            self._biases[key] = survivorship(self._lake, [(policy, self._sessions)])
        return self._biases[key]

    def _trades_file(self, run_id: str) -> Path:
        return self._lake.root / tables.VARIANT_TRADES.name / f"{run_id}.parquet"

    def _replay_missing(
        self, variants: dict[str, Policy], run_ids: dict[str, str], tell: OnProgress, in_process: bool
    ) -> None:
        # The policy in force must be on record first, or the lockbox would take a variant for the earlier strategy.
        began, stored = clock.now(), set(self._lake.files(tables.VARIANT_TRADES))
        recorded = {path.stem for path in self._lake.files(tables.TRIALS)}
        names = {run_id: name for name, run_id in reversed(run_ids.items())}
        missing = {
            name: policy
            for name, policy in variants.items()
            if names[run_id := run_ids[name]] == name
            and not (run_id in recorded and self._trades_file(run_id) in stored)
        }
        for done, (name, record) in enumerate(self._replayed(missing, in_process), 1):
            if self._snapshots.version() != self._version:
                return
            trial = trials.trial_of(record, variants[name], run_id := run_ids[name], "compare", name)
            trials.keep(self._lake, trial.model_copy(update={"tried_at": began}) if name == BASELINE else trial)
            rows = tables.VARIANT_TRADES.from_dicts([vars(trade) | {"run_id": run_id} for trade in record.trades])
            self._lake.archive(tables.VARIANT_TRADES, run_id, rows)
            tell(done, len(missing))

    def _replayed(self, variants: dict[str, Policy], in_process: bool) -> Iterator[tuple[str, AccountHistory]]:
        """Variants that differ only in sizing or exits share an analysis."""
        keys = {name: snapshot_key(policy) + signal_hash(policy) for name, policy in variants.items()}
        waiting = iter({keys[name]: policy for name, policy in variants.items()}.items())
        while chunk := dict(islice(waiting, _ANALYSES_AT_ONCE)):
            analyses = {key: self._history(policy).prepared(policy) for key, policy in chunk.items()}
            self._replays = self._replays or Replays(PortableLake(self._lake), (), self._sessions[-1])
            jobs = {name: (keys[name], policy) for name, policy in variants.items() if keys[name] in chunk}
            sessions_each = 0 if in_process else len(self._sessions)
            with closing(map_trials(_replay, (self._replays, analyses), jobs, sessions_each)) as results:
                yield from results

    def _deflation(self, policy: Policy, run_id: str) -> Deflation:
        """A trial's file never changes, so each is read once."""
        rows = self._lake.read_files(
            tables.TRIALS, (path for path in self._lake.files(tables.TRIALS) if path.stem not in self._trials)
        )
        self._trials |= {row["run_id"]: Trial.model_validate(row) for row in rows.to_pylist()}
        kept = sorted(self._trials.values(), key=lambda one: (one.tried_at, one.run_id))
        tried, momentum = Tried(kept, self._trials[run_id]), self._momentum_of(policy)
        runs = [run_on(self._trials[run_id], self._sessions), *tried.others(self._sessions)]
        edges = [run.edge(momentum, cost_rates(policy).expected) for run in runs] if momentum else []
        return Deflation(tried.count(), statistics.trial_variance(edges, len(self._sessions)))


def _replay(shared: tuple[Replays, _Analyses], job: tuple[str, Policy]) -> AccountHistory:
    (replays, analyses), (key, policy) = shared, job
    return replays.under(policy, analyses[key])._replace(postings=())
