"""Connects the war room to a home, and contains whatever goes wrong in it.

A voter's weight comes from earlier outcomes, which would be a cycle. So a replay, or a paper session's first
opinion, keeps each session's weights and profile in the ledger, and any later build reads them there.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import Array, days, values, without_sessions
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import digest
from agency_assets.core.policy.shadow import MOST_WEIGHT_SESSIONS, CioProfile, refuse
from agency_assets.core.protocols import Lake, LakeWriter
from agency_assets.decision.shadow_cio import manager, outcomes, proposal, voters
from agency_assets.decision.shadow_cio.assets import (
    LEAVES,
    OPINION,
    SHADOW_OUTCOME,
    Evidence,
    decisions_of,
    evidence_or_failure,
    failure_of,
)
from agency_assets.decision.shadow_cio.report import Audit, ShadowReport, summarise
from agency_assets.llm.assets import library_of
from agency_assets.pipeline.batch import Batch, Stage
from agency_assets.pipeline.batches import batches, new_batch, own_budget_gateway, store_stage
from agency_assets.portfolio.assets import PORTFOLIO
from agency_assets.universe.assets import market_of
from resources.storage.home import Home
from resources.storage.layout import SHADOW_FILE

REBUILT_SESSIONS = 20
_MEMORY_SESSIONS = outcomes.LONGEST_TRADE_SESSIONS + MOST_WEIGHT_SESSIONS
_TRADE = ("session", "ticker", "reference_price", "stop_loss", "target_price", "spacing", "holding_period")
_TRADE_SCHEMA = pa.schema([tables.CIO_SHADOW.schema.field(name) for name in _TRADE])


def store(writer: LakeWriter, stage: Stage, sessions: Sequence[date], rows: pa.Table) -> None:
    """The war room's one way to write a table in a replay."""
    if stage not in LEAVES:
        refuse("veto_execution", f"write {stage.table.name}")
    writer.write(stage.table, sessions, rows)


def _on_overspend(why: str) -> None:
    refuse("change_global_freeze", f"trip the kill switch, though its {why}")


class WarRoom:
    def __init__(self, home: Home, *, learns: bool, starts_afresh: bool = False) -> None:
        """Unless it learns, a session that the ledger has no weights for gets the profile's."""
        self._home, self._learns, self._starts_afresh = home, learns, starts_afresh
        self._unstored: pa.Table | None = None
        self._profile, self._kept_profile = cache(home.shadow_profile), cache(self._recall_profile)
        self._has_asked = False

    def replay(self, batch: Batch, evidence: Evidence | str, writer: LakeWriter) -> None:
        """For sessions that have been traded. Their rows are staged, so the next batch gets them from memory."""
        self.record(batch, OPINION, self.opinions(batch, evidence), writer)
        own, followed = batch.rows(OPINION.table), None
        with suppress(Exception):
            known = self._with_earlier(batch, own.cast(OPINION.table.schema), _MEMORY_SESSIONS)
            self._unstored = known
            followed = None if isinstance(evidence, str) else _outcomes(batch, known, evidence.trades)
        self.record(batch, SHADOW_OUTCOME, followed, writer)

    def record(self, batch: Batch, stage: Stage, rows: pa.Table | None, writer: LakeWriter) -> None:
        try:
            batch.build(stage, rows)
            batch.judge(stage)
        except Exception:
            batch.build(stage)
            with suppress(Exception):
                batch.judge(stage)
        store(writer, stage, batch.sessions, batch.rows(stage.table))
        self.publish_calls()

    def publish_calls(self) -> None:
        """For use under the home's lock."""
        if self._has_asked:
            self._home.shadow_call_log.publish(self._home.lake)

    def opinions(self, batch: Batch, evidence: Evidence | str) -> pa.Table:
        decisions, profile = decisions_of(batch), CioProfile()
        try:
            parts = []
            for profile, weights in self._sittings(batch):
                others = set(batch.sessions) - set(weights) | set(batch.refusals(OPINION))
                if isinstance(evidence, str):
                    raise AgencyError(evidence)
                own = evidence._replace(cases=without_sessions(evidence.cases, others))
                parts.append(self._sit(batch, without_sessions(decisions, others), own, profile, weights))
        except Exception as error:  # Whatever it is, the real path goes on.
            return manager.no_opinion(decisions, failure_of(error), profile)
        if len(parts) == 1:
            return parts[0]
        return pa.concat_tables(part.cast(OPINION.table.schema) for part in parts).sort_by("session")

    def rows_of(self, stage: Stage, batch: Batch) -> pa.Table:
        return self.opinions(batch, evidence_or_failure(batch)) if stage is OPINION else self.ended_trades(batch)

    def ended_trades(self, batch: Batch) -> pa.Table:
        known = self._with_earlier(
            batch, batch.rows(OPINION.table).cast(OPINION.table.schema), outcomes.LONGEST_TRADE_SESSIONS
        )
        return _outcomes(batch, known, outcomes.ShadowTrades(market_of(batch)))

    def _sittings(self, batch: Batch) -> list[tuple[CioProfile, dict[date, Array | None]]]:
        """The sessions by their profile, each with its weights, or None if they are yet to be learnt."""
        by_profile: dict[str | None, dict[date, Array | None]] = {}
        for session in batch.sessions:
            kept = None if self._starts_afresh else batch.ledger.recall(f"war_room/{session}")
            key, weights = json.loads(kept) if kept else (None, None)
            by_profile.setdefault(key, {})[session] = np.array(weights) if kept else None
        return [(self._kept_profile(key) if key else self._profile(), own) for key, own in by_profile.items()]

    def _recall_profile(self, key: str) -> CioProfile:
        return CioProfile.model_validate_json(self._home.ledger.recall(f"war_room/{key}") or "")

    def _sit(
        self, batch: Batch, decisions: pa.Table, evidence: Evidence, profile: CioProfile, kept: dict[date, Array | None]
    ) -> pa.Table:
        cases, policy, sessions = evidence.cases, batch.policy, list(kept)
        votes = voters.rule_votes(cases)
        if pins := voters.seated_models(policy.models, profile):
            self._has_asked = True
            contexts = library_of(batch).on(lambda: cases)()
            gateway = own_budget_gateway(batch.conditions, profile, self._home.shadow_call_log, _on_overspend)
            votes = voters.with_model_votes(votes, cases, contexts, pins, gateway)
        accounts = proposal.accounts_of(cases, batch.verified(PORTFOLIO))
        proposals = proposal.propose(cases, accounts, policy)
        if kept[sessions[0]] is not None:
            weights = np.array(list(kept.values()))
        elif self._learns:
            weights = self._learn(batch, sessions, evidence, votes, proposals, profile)
        else:
            weights = np.tile(outcomes.base_weights(profile), (len(sessions), 1))
        per_case = weights[np.searchsorted(days(sessions), values(cases, "session"))]
        docket = manager.Docket(decisions, cases, votes, per_case, proposals, accounts, batch.conditions.is_halted)
        return manager.decide(docket, policy, profile)

    def _learn(
        self,
        batch: Batch,
        sessions: list[date],
        evidence: Evidence,
        votes: voters.Votes,
        proposals: proposal.Proposals,
        profile: CioProfile,
    ) -> Array:
        """Votes and proposals do not depend on weights, so the batch's own count as soon as their trades end."""
        reach = outcomes.LONGEST_TRADE_SESSIONS + profile.weight_sessions
        earlier = outcomes.with_votes(self._with_earlier(batch, OPINION.table.schema.empty_table(), reach))
        if (newest := pc.max(earlier["agent_version"]).as_py() or 1) > profile.agent_version:
            raise AgencyError(f"agent_version in {SHADOW_FILE} has fallen. Set it to {newest} or more.")
        levels = proposals.price, proposals.stop.round(4), proposals.target.round(4)
        spacings = proposal.spacings(evidence.cases, batch.policy)
        limit = np.full(len(evidence.cases), proposal.holding_period(batch.policy))
        own = pa.table([evidence.cases["session"], evidence.cases["ticker"], *levels, spacings, limit], names=_TRADE)
        trades = pa.concat_tables([earlier.select(_TRADE), own.cast(_TRADE_SCHEMA)])
        results = evidence.trades.follow(trades, batch.policy.simulation)
        actions = np.concatenate([outcomes.actions_in(earlier), votes.actions])
        weights = outcomes.learnt_weights(days(sessions), actions, results, evidence.trades.calendar, profile)
        key = digest(text := profile.model_dump_json())
        with batch.ledger.transaction():
            self._home.ledger.remember(f"war_room/{key}", text)
            for session, own_weights in zip(sessions, weights.tolist(), strict=True):
                self._home.ledger.remember(f"war_room/{session}", json.dumps([key, own_weights]))
        return weights

    def _with_earlier(self, batch: Batch, own: pa.Table, sessions_back: int) -> pa.Table:
        first = batch.sessions[0]
        earlier = nyse().days[max(nyse().position[first] - sessions_back, 0) : nyse().position[first]].tolist()
        if not earlier or (self._unstored is None and self._starts_afresh):
            return own
        if self._unstored is None:
            return pa.concat_tables([self._home.lake.read(OPINION.table, earlier), own])
        return pa.concat_tables(
            [self._unstored.slice(np.sum(values(self._unstored, "session") < days(earlier)[0])), own]
        )


def _outcomes(batch: Batch, opinions: pa.Table, trades: outcomes.ShadowTrades) -> pa.Table:
    followed = outcomes.with_votes(opinions.drop_columns("votes_breakdown"))
    results = trades.follow(followed, batch.policy.simulation)
    return outcomes.outcome_rows(followed, results, days(batch.sessions))


def store_shadow_sessions(home: Home, sessions: Sequence[date], stage: Stage) -> Iterator[Batch]:
    """Thinks without the home's lock, so that a slow model holds up no sync and no plan."""
    skipped = _skipped_before(home.lake, sessions[0]) if stage is SHADOW_OUTCOME and home.mode == "paper" else []
    for batch in batches(home, [*skipped, *sessions]):
        if not batch.keeps(stage):
            room = WarRoom(home, learns=home.mode == "paper" and not batch.refusals(OPINION))
            rows = room.rows_of(stage, batch)
            with home.locked():
                store_stage(home.lake, batch, stage, rows)
                room.publish_calls()
        yield batch


def rebuilt_rows(home: Home, stage: Stage, batch: Batch) -> pa.Table:
    """With the weights that the ledger kept."""
    return WarRoom(home, learns=False).rows_of(stage, batch)


def _skipped_before(lake: Lake, session: date) -> list[date]:
    """An outcome belongs to the session in which it became known, even if a paper home was down on that day."""
    before = nyse().between(date.min, session)[:-1]
    sat = pc.max(lake.read(OPINION.table, before)["session"]).as_py() if before else None
    return [day for day in before if day > sat][: outcomes.LONGEST_TRADE_SESSIONS] if sat else []


def shadow_report(home: Home, rebuilt_sessions: int = REBUILT_SESSIONS) -> ShadowReport:
    """Builds the newest sessions again, from stored replies alone, to count replay errors. Stores nothing."""
    profile, opinions = home.shadow_profile(), home.lake.everything(OPINION.table)
    opined = sorted(pc.unique(opinions["session"]).to_pylist())[-rebuilt_sessions:] if rebuilt_sessions else []
    runs = [one for one in (home.conditions_of(opined) if opined else ()) if not one[0].has_earlier_rules]
    differing = list[date]()
    for conditions, run in runs:
        batch = new_batch(home, run, replace(conditions, is_traded=True)).despite_new_data()
        room = WarRoom(home, learns=False)
        rebuilt = batch.hashes_of(OPINION.table, room.opinions(batch, evidence_or_failure(batch)))
        differing += [day for day, found in batch.hashes(OPINION.table).items() if found != rebuilt[day]]
    is_own = pc.field("asset").isin([stage.table.name for stage in LEAVES])
    failed = home.lake.everything(tables.VERDICTS).filter(is_own & ~pc.field("passed"))
    audit = Audit(len(failed), sum(len(run) for _, run in runs), differing)
    return summarise(opinions, home.lake.everything(SHADOW_OUTCOME.table), audit, profile)
