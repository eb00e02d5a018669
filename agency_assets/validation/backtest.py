"""Makes a home's backtest report."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from datetime import date
from hashlib import sha256
from typing import Any, cast

import numpy as np
import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import is_among
from agency_assets.core.bracket import spacing_of
from agency_assets.core.calendar import by_year, nyse
from agency_assets.core.contracts.validation import BacktestReport
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.validation import CONSERVATIVE_SLIPPAGE
from agency_assets.core.records import Plan
from agency_assets.decision.assets import DECISION
from agency_assets.decision.strategy import strategy_hash
from agency_assets.features.assets import SNAPSHOT
from agency_assets.llm.assets import SCREEN
from agency_assets.market.panel import Panel
from agency_assets.pipeline.batches import batches
from agency_assets.replay import looks, trials
from agency_assets.replay.account_history import AccountHistory, account_history
from agency_assets.replay.trial_identity import Tried, on_record_since
from agency_assets.universe.assets import UNIVERSE
from agency_assets.universe.survivorship import Survivorship, require_members, survivorship
from agency_assets.validation import history, variants, walk_forward
from agency_assets.validation.archive import planned_versions, stretches
from agency_assets.validation.paper_record import model_spend_usd, paper_span
from agency_assets.validation.second_books import SecondBooks
from agency_assets.validation.signals import AnalysedYear, adjusted_prices, analysed_year, panel_of
from agency_assets.validation.stored_year import StoredYear
from agency_assets.validation.stress import benchmark_of
from agency_assets.validation.study import Study, calibration_figures
from agency_assets.validation.sweep import Replayed, Replays, stored_sweep
from agency_assets.validation.variants import Configuration
from resources.runtime.build_info import current_build
from resources.runtime.cluster import PortableLake
from resources.storage.home import Home
from resources.storage.lake import ParquetLake

_BENCHMARK_WARM_UP = 400
_LOOKS_NAMED = 3
_BEHIND_FEATURES = ("universe", "candidates", "data")
_DECIDED = pa.schema(
    tables.DECISION.schema.field(name)
    for name in ("session", "ticker", "action", "majority_signal", "calibrated_confidence")
)


def backtest(home: Home, session: date) -> BacktestReport:
    conditions = home.conditions()
    home.require_known_names(conditions.policy)
    policy, is_forward = conditions.policy, conditions.policy.models.council == "llm"
    head: dict[str, Any] = {
        "session": session,
        "subject": f"{policy.models.model_set}, on paper sessions" if is_forward else "the rule council, on history",
        "policy_hash": conditions.policy_hash,
        "strategy_hash": strategy_hash(policy),
    }
    span, priced = paper_span(home, policy, session), home.lake.span(tables.BARS)
    planned = [day for day in span.planned if priced and day <= priced[1]]
    sessions = planned if is_forward else history.judgeable_sessions(home.lake, session)
    require_members(home.lake, policy, [] if is_forward else sessions)
    years = stored_years(home.lake, sessions, policy) if is_forward else analyse_history(home, sessions, policy)
    if not any(len(year.eligible) for year in years):
        return BacktestReport(**head, caveats=[_why_nothing(sessions, is_forward)])

    panel = panel_of(years, home.lake)
    # A comparison takes a stored run for its own, and must not take one on another universe.
    versions = "".join(f"/{len(year.sessions)}/{year.policy.model_dump_json()}" for year in years if year.archived)
    run_id = history.run_id(policy, panel.sessions, history.data_hash(home.lake) + versions)
    replayed, books_gap_usd = _sweep(home, years, panel, policy, run_id)
    own, sweep = replayed[variants.configuration_of(policy, "C")], {one: found.run for one, found in replayed.items()}
    if is_forward:
        traded, decisions = account_history(home.ledger, panel.sessions), home.lake.read(tables.DECISION, sessions)
    else:
        traded, decisions = cast(AccountHistory, own.account), pa.Table.from_pylist(own.decisions, _DECIDED)
    strategies = {one.label: run for one, run in sweep.items() if one.is_of_the_grid or one.system != "C"}
    trials.keep(home.lake, present := trials.trial_of(traded, policy, run_id, "validate", "the policy files"))
    trials.keep_sweep(home.lake, strategies, policy, panel.sessions)
    tried = Tried(kept := trials.all_trials(home.lake), present)
    looked = looks.cost_of(looks.all_looks(home.lake), policy.strategy, on_record_since(present, kept))

    longer = nyse().between(nyse().shift(panel.sessions[0], -_BENCHMARK_WARM_UP), panel.sessions[-1])
    prices = adjusted_prices(home.lake, longer, [policy.data.benchmark])
    study = Study(
        panel, traded, sweep, benchmark_of(policy.data.benchmark, prices, len(panel.sessions)), policy, is_forward
    )
    count = tried.count() + looked.tries + len(span.strategies - {one.strategy_hash for one in kept})
    figures = study.figures(tried.others(panel.sessions), count)

    buys = int(is_among(decisions["action"], "buy").sum())
    peeks = [] if is_forward else history.look_ahead_faults(home.lake, years)
    tested = [day for day, is_test in zip(panel.sessions, study.is_test, strict=True) if is_test]
    archived = (
        len(planned_versions(home, sessions).keys() & set(sessions))
        if is_forward
        else sum(year.intact_sessions for year in years)
    )
    bias = survivorship(home.lake, [(year.policy, year.sessions) for year in years], archived)
    return BacktestReport(
        **head,
        **figures,
        **calibration_figures(decisions, panel),
        **_lockbox(tried, looked, tested, is_forward),
        n_trials_logged=count,
        tickers_with_bars=len(
            home.lake.read_files(tables.BARS, home.lake.files(tables.BARS), ["ticker"])["ticker"].unique()
        ),
        survivorship_free=bias.is_free,
        archived_sessions=archived,
        members=bias.members,
        members_without_prices=bias.members_without_prices,
        caveats=[
            *_caveats(home, study, years, is_forward, bias),
            *_unstored_note(replayed, policy),
            *_looks_note(looked),
        ],
        books_gap_usd=books_gap_usd,
        unstored_debates=sum(int(one.unstored[1]) for one in replayed.values()),
        ethics_faults=sum(year.ethics_faults for year in years),
        look_ahead_faults=[*(fault for year in years for fault in year.look_ahead_faults[:3]), *peeks],
        cost_per_signal_usd=(model_spend_usd(home, sessions) if is_forward else 0) / buys if buys else None,
    )


def has_stored_features(home: Home, sessions: Sequence[date], policy: Policy) -> bool:
    """Whether a replay has stored them, from this code and these reviews and settings, and they are not stale."""
    plans, build = home.ledger.between(Plan, sessions[0], sessions[-1]), current_build()
    if home.mode == "paper" or len(plans) != len(sessions) or any(plan.build != build for plan in plans):
        return False
    with suppress(AgencyError):  # What is damaged is computed afresh.
        return all(
            all(getattr(batch.policy, name) == getattr(policy, name) for name in _BEHIND_FEATURES)
            and spacing_of(1.0, batch.policy.exits) == spacing_of(1.0, policy.exits)
            and not batch.unverified(SNAPSHOT)
            for batch in batches(home, sessions)
        )
    return False


def analyse_history(home: Home, sessions: Sequence[date], policy: Policy) -> list[AnalysedYear]:
    return [
        history.analyse_under(home.lake, run, own, has_stored_features(home, run, own), archived)
        for run, own, archived in stretches(home, sessions, policy)
    ]


def _replays(lake: ParquetLake, years: Sequence[AnalysedYear]) -> Replays:
    return Replays(PortableLake(lake), [(year.prepared, year.policy) for year in years])


def prepare_replays(home: Home, sessions: Sequence[date]) -> Replays:
    """Analyses these sessions once. Each call of `run` on the result is then one exact variant, in this process."""
    return _replays(home.lake, analyse_history(home, sessions, home.policy()))


def stored_years(lake: ParquetLake, sessions: Sequence[date], policy: Policy) -> list[AnalysedYear]:
    """What models said at the time. Asked now, they might know what came after."""
    found, years = [], list(by_year(sessions))
    for place, year in enumerate(years, 1):
        last = nyse().shift(years[place][0], -1) if place < len(years) else year[-1]
        batch = history.batch_under(lake, year, policy)
        for stage in (UNIVERSE, SNAPSHOT, SCREEN, DECISION):
            batch.assume(stage, batch.rows(stage.table))
        found.append(analysed_year(batch, StoredYear(batch, nyse().between(year[0], last))))
    return found


def _why_nothing(sessions: Sequence[date], is_forward: bool) -> str:
    if sessions:
        return "No ticker was ever tradable. The universe's list says why."
    if is_forward:
        return (
            "Models are judged only on paper sessions that were planned on the day, after the training cutoff of "
            "each in models.yaml, and none has closed."
        )
    return f"There are too few prices: momentum needs {history.MOMENTUM_SESSIONS} sessions before any can be judged."


def _looks_note(looked: looks.Cost) -> list[str]:
    named = "; ".join(looked.expressions[:_LOOKS_NAMED]) + "; ..." * (len(looked.expressions) > _LOOKS_NAMED)
    note = (
        f"The strategy uses what a signal study had shown before ({named}). Those sessions are not unseen, "
        f"and the earlier tries count among its trials: {looked.tries:,}."
    )
    return [note] if looked.expressions else []


def _lockbox(tried: Tried, looked: looks.Cost, tested: list[date], is_forward: bool) -> dict[str, Any]:
    if not tested:
        return {}
    uses, unseen = tried.lockbox(tested, looked.seen)
    return {"lockbox_uses": uses, "unseen_sessions": len(tested) if is_forward else unseen}


def _caveats(
    home: Home, study: Study, years: Sequence[AnalysedYear], is_forward: bool, bias: Survivorship
) -> list[str]:
    policy, panel, limits = study.policy, study.panel, walk_forward.windows(study.policy)
    needed = limits.train_sessions + limits.purge_sessions + limits.embargo_sessions + limits.test_sessions
    lacking = [
        table.name
        for table in (tables.DIVIDENDS, tables.EARNINGS, tables.FUNDAMENTALS, tables.VIX)
        if not home.lake.row_count(table)
    ]
    filed = home.lake.everything(tables.FUNDAMENTALS)["filed"].to_pylist()
    found = {
        f"A walk-forward fold needs {needed} sessions; {len(panel.sessions)} can be judged.": not study.is_test.any(),
        "The market is synthetic, so the result says nothing about real ones.": home.mode == "demo",
        f"{bias.label} That flatters momentum and the strategy alike.": not (is_forward or bias.is_free),
        **dict.fromkeys(bias.index_notes, True),
        "Some tickers of the archived universe no longer have prices, so their sessions do not count as archived.": any(
            year.archived and year.intact_sessions < len(year.sessions) for year in years
        ),
        f"The home has no {', no '.join(lacking)}.": bool(lacking),
        f"Fundamentals begin on {min(filed, default=None)}; before that, the council judged on prices alone.": bool(
            filed
        )
        and min(filed) > panel.sessions[0],
        f"There are no bars of {policy.data.benchmark}, so regimes are unknown. A GO needs them: import them.": bool(
            (study.benchmark.regimes == "unknown").all()
        ),
        "Daily bars have no quotes, so spreads are charged as slippage. Cash earns nothing.": not is_forward,
    }
    return [text for text, applies in found.items() if applies]


def _sweep(
    home: Home, years: Sequence[AnalysedYear], panel: Panel, policy: Policy, run_id: str
) -> tuple[dict[Configuration, Replayed], float]:
    """Each replay of the grid and of the policy itself, and the most that its NAV is ever off in the second books."""
    own, is_forward = variants.configuration_of(policy, "C"), policy.models.council == "llm"
    wanted = list(dict.fromkeys([*variants.grid(policy), own]))
    fingerprint = _fingerprint(home.lake, run_id, panel, is_forward)
    books, found, gaps = SecondBooks(home.lake, panel.sessions, panel.tickers), {}, []
    results = stored_sweep(home.root, fingerprint, _replays(home.lake, years), wanted, None if is_forward else own)
    with closing(results):
        for one, replayed in results:
            gaps.append(books.navs_usd(replayed.fills, one.applied_to(policy).simulation) - replayed.navs_usd)
            found[one] = replayed._replace(fills=replayed.fills[:0].copy())
    return {one: found[one] for one in wanted}, round(float(np.abs(gaps).max()), 2)


def _unstored_note(replayed: Mapping[Configuration, Replayed], policy: Policy) -> list[str]:
    screens, debates = np.sum([one.unstored for one in replayed.values()], axis=0)
    judged = replayed[variants.configuration_of(policy, "C", CONSERVATIVE_SLIPPAGE)].unstored.sum()
    note = (
        f"The {len(replayed)} replays needed {debates:,} debates and {screens:,} screens that the models never held. "
        f"Each counts as a hold, and {judged:,} of them fell to the replay that the gates judge."
    )
    return [note] if screens or debates else []


def _fingerprint(lake: ParquetLake, run_id: str, panel: Panel, is_forward: bool) -> str:
    """The run's id covers the code, the policy and the raw tables, but not stored features or the models' answers."""
    found = sha256(run_id.encode() + panel.is_eligible.tobytes() + panel.momentum.tobytes())
    for table in (tables.SCREEN, tables.DECISION) if is_forward else ():
        found.update(str(lake.read(table, panel.sessions).to_pydict()).encode())
    return found.hexdigest()[:16]
