"""Everything that was ever tried in a home. Each run is a file of its own, and none is ever removed."""

from collections.abc import Iterable, Sequence
from datetime import date

import numpy as np

from agency_assets.core import tables
from agency_assets.core.contracts.validation import Trial, TrialDay
from agency_assets.core.ids import digest
from agency_assets.core.performance import Run
from agency_assets.core.policy.bundle import Policy
from agency_assets.decision.strategy import configuration_id, strategy_hash, sweep_id
from agency_assets.replay.account_history import AccountHistory, account_history
from resources.runtime import clock
from resources.storage.lake import ParquetLake
from resources.storage.ledger import SqliteLedger


def all_trials(lake: ParquetLake) -> list[Trial]:
    """The oldest first."""
    rows = lake.everything(tables.TRIALS).sort_by([("tried_at", "ascending"), ("run_id", "ascending")])
    return [Trial.model_validate(row) for row in rows.to_pylist()]


def stored_trial(lake: ParquetLake, run_id: str) -> Trial | None:
    rows = lake.read_files(tables.TRIALS, [lake.root / tables.TRIALS.name / f"{run_id}.parquet"]).to_pylist()
    return Trial.model_validate(rows[0]) if rows else None


def _trial(policy: Policy, last_session: date, **fields: object) -> Trial:
    hashes = {"policy_hash": digest(policy.model_dump_json()), "strategy_hash": strategy_hash(policy)}
    return Trial.model_validate(hashes | {"tried_at": clock.now(), "last_session": last_session} | fields)


def trial_of(record: AccountHistory, policy: Policy, run_id: str, kind: str, description: str) -> Trial:
    days = [
        TrialDay(session=session, gross_return=gross, turnover=turnover, exposure=exposure)
        for session, gross, turnover, exposure in zip(record.sessions, *record.run, strict=True)
    ]
    names = {"run_id": run_id, "configuration_id": configuration_id(policy), "kind": kind, "description": description}
    return _trial(policy, record.sessions[-1], trades=len(record.trades), days=days, **names)


def keep(lake: ParquetLake, *trials: Trial) -> None:
    if trials:
        lake.archive(tables.TRIALS, trials[0].run_id, tables.TRIALS.from_rows(trials))


def keep_replay(lake: ParquetLake, ledger: SqliteLedger, sessions: Sequence[date], policy: Policy) -> None:
    """A policy that was edited and replayed is a trial, even once another replay has replaced its history."""
    run_id = digest(f"{policy.model_dump_json()}/{sessions[0]}/{ledger.head()[1]}")[:16]
    keep(lake, trial_of(account_history(ledger, sessions), policy, run_id, "replay", f"replay from {sessions[0]}"))


def keep_sweep(lake: ParquetLake, labels: Iterable[str], policy: Policy, last_session: date) -> None:
    known = set(lake.everything(tables.TRIALS)["configuration_id"].to_pylist())
    fresh = {name: label for label in labels if (name := sweep_id(policy, label)) not in known}
    fixed: dict[str, object] = {"kind": "sweep", "trades": None, "days": []}
    keep(
        lake,
        *(
            _trial(policy, last_session, run_id=name, configuration_id=name, description=label, **fixed)
            for name, label in fresh.items()
        ),
    )


def run_on(trial: Trial, sessions: Sequence[date]) -> Run:
    """In sessions that it did not cover, it is in cash."""
    by_session = {day.session: (day.gross_return, day.turnover, day.exposure) for day in trial.days}
    return Run(*np.array([by_session.get(session, (0.0, 0.0, 0.0)) for session in sessions]).T)
