"""Everything that was ever tried in a home. Each run is a file of its own, and none is ever removed."""

from collections.abc import Mapping, Sequence
from datetime import date

import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.contracts.validation import Trial, TrialDay
from agency_assets.core.ids import digest
from agency_assets.core.performance import Run
from agency_assets.core.policy.bundle import Policy
from agency_assets.decision.strategy import configuration_id, strategy_hash, sweep_id
from agency_assets.replay.account_history import AccountHistory, account_history
from agency_assets.replay.trial_identity import decisions_hash, repeats_a_sweep
from resources.runtime import clock
from resources.runtime.build_info import current_build
from resources.storage.lake import ParquetLake
from resources.storage.ledger import SqliteLedger


def all_trials(lake: ParquetLake) -> list[Trial]:
    """The oldest first."""
    rows = lake.everything(tables.TRIALS).sort_by([("tried_at", "ascending"), ("run_id", "ascending")])
    return [Trial.model_validate(row) for row in rows.to_pylist()]


def _trial(policy: Policy, sessions: Sequence[date], run: Run, **fields: object) -> Trial:
    common = {
        "policy_hash": digest(policy.model_dump_json()),
        "strategy_hash": strategy_hash(policy),
        "code_version": current_build().code_version,
        "decisions_hash": decisions_hash(run),
        "tried_at": clock.now(),
        "first_session": sessions[0],
        "last_session": sessions[-1],
    }
    return Trial.model_validate(common | fields)


def trial_of(record: AccountHistory, policy: Policy, run_id: str, kind: str, description: str) -> Trial:
    navs = record.navs_usd if len(record.navs_usd) == len(record.sessions) else [None] * len(record.sessions)
    days = [
        TrialDay(session=session, gross_return=gross, turnover=turnover, exposure=exposure, bought=bought, nav_usd=nav)
        for session, nav, gross, turnover, exposure, bought in zip(record.sessions, navs, *record.run, strict=True)
    ]
    counts = {"trades": len(record.trades), "earnings_refusals": record.earnings_refusals}
    names = {"run_id": run_id, "configuration_id": configuration_id(policy), "kind": kind, "description": description}
    return _trial(policy, record.sessions, record.run, days=days, **counts, **names)


def keep(lake: ParquetLake, *trials: Trial) -> None:
    if trials:
        lake.archive(tables.TRIALS, trials[0].run_id, tables.TRIALS.from_rows(trials))


def replay_trial(ledger: SqliteLedger, sessions: Sequence[date], policy: Policy) -> Trial:
    """A policy that was edited and replayed is a trial, even once another replay has replaced its history."""
    run_id = digest(f"{policy.model_dump_json()}/{sessions[0]}/{ledger.head()[1]}")[:16]
    return trial_of(account_history(ledger, sessions), policy, run_id, "replay", f"replay from {sessions[0]}")


def keep_sweep(lake: ParquetLake, runs: Mapping[str, Run], policy: Policy, sessions: Sequence[date]) -> None:
    """By their labels. One that only repeats or continues a stored one is not kept."""
    rows = lake.everything(tables.TRIALS).filter(pc.field("kind") == "sweep")
    known = [Trial.model_validate(row) for row in rows.to_pylist()]
    fresh: list[Trial] = []
    for label, run in runs.items():
        name = sweep_id(policy, label)
        fields = {"configuration_id": name, "kind": "sweep", "description": label, "trades": None, "days": ()}
        trial = _trial(policy, sessions, run, run_id=digest(name + decisions_hash(run))[:16], **fields)
        if not repeats_a_sweep(trial, run, sessions, [*known, *fresh]):
            fresh.append(trial)
    keep(lake, *fresh)
