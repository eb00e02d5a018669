"""Replays a home's history under several policies. Each result is stored by itself, so none is made twice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from difflib import get_close_matches

from pydantic import ValidationError

from agency_assets.core.calendar import by_year
from agency_assets.core.contracts.validation import Trial
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.ranges import slips
from agency_assets.core.protocols import Lake
from agency_assets.core.schema import Model
from agency_assets.decision.strategy import signal_hash
from agency_assets.replay import trials
from agency_assets.replay.account_history import AccountHistory
from agency_assets.universe.survivorship import Survivorship, require_members, survivorship
from agency_assets.validation import history
from agency_assets.validation.sweep import Replays
from resources.runtime import clock
from resources.runtime.cluster import PortableLake, map_trials
from resources.storage.lake import ParquetLake
from resources.storage.policy_files import complaint

BASELINE = "the policy files"
MAX_VARIANTS = 200
_SECTIONS = ("universe", "data", "council", "risk", "exits", "simulation")


def variants_of(policy: Policy, changes: Sequence[str]) -> dict[str, Policy]:
    """Each value of each change is one variant, which differs from the policy files in that setting alone."""
    settings = {f"{section}.{name}" for section in _SECTIONS for name in type(getattr(policy, section)).model_fields}
    found = {BASELINE: policy}
    for change in changes:
        given, _, values = (part.strip() for part in change.partition("="))
        matches = [setting for setting in settings if given.lower() in (setting, setting.partition(".")[2])]
        if len(matches) != 1 or not values:
            names = sorted(setting.partition(".")[2] for setting in settings)
            similar = [name for name in names if given.lower() in name] or get_close_matches(given.lower(), names)
            example = similar[0] if similar else "max_hold_trading_days"
            raise AgencyError(f"{change[:60]} is not a setting with values. Write it as {example}=VALUE,VALUE.")
        section, _, name = matches[0].partition(".")
        current: Model = getattr(policy, section)
        for value in (value.strip() for value in values.split(",")):
            variant = policy.model_copy(update={section: _changed(current, name, value)})
            if variant not in found.values():
                found[f"{name}={value}"] = variant
    if not 1 < len(found) <= MAX_VARIANTS + 1:
        raise AgencyError(f"Give from 1 to {MAX_VARIANTS} values that differ from the policy files.")
    return found


def _changed(section: Model, name: str, value: str) -> Model:
    if slip := next(slips(type(section), {name: value}), None):
        raise AgencyError(slip)
    try:
        return type(section).model_validate(dict(section) | {name: value})
    except ValidationError as error:
        raise AgencyError(complaint(error, list(error.errors()[0]["loc"][:1]), type(section))) from error


def run_variants(lake: ParquetLake, variants: dict[str, Policy], on_each: Callable[[], None]) -> dict[str, Trial]:
    if not (sessions := history.judgeable_sessions(lake, date.max)):
        raise AgencyError(f"A comparison needs more than {history.MOMENTUM_SESSIONS} sessions of prices. Import more.")
    if variants[BASELINE].models.council == "llm":
        raise AgencyError("Models may know the past, so only the rule council is compared on it. Set council: rules.")
    for policy in variants.values():
        require_members(lake, policy, sessions)
    data = history.data_hash(lake)
    run_ids = {name: history.run_id(policy, sessions, data) for name, policy in variants.items()}
    found = {name: trial for name, run_id in run_ids.items() if (trial := trials.stored_trial(lake, run_id))}
    # The policy in force must be on record first, or the lockbox would take a variant for the earlier strategy.
    began = clock.now()
    missing = {name: policy for name, policy in variants.items() if name not in found}
    for name, record in map_trials(_Replays.run, _Replays(PortableLake(lake), sessions), missing, len(sessions)):
        trial = trials.trial_of(record, variants[name], run_ids[name], "compare", name)
        found[name] = trial.model_copy(update={"tried_at": began}) if name == BASELINE else trial
        trials.keep(lake, found[name])
        on_each()
    return {name: found[name] for name in variants}


def survivorship_of(lake: Lake, variants: dict[str, Policy], sessions: Sequence[date]) -> dict[str, Survivorship]:
    """A comparison asks what other settings would have done, so it never takes a universe from the archive."""
    by_index = {policy.universe.member_of: policy for policy in variants.values()}
    found = {index: survivorship(lake, [(policy, sessions)]) for index, policy in by_index.items()}
    return {name: found[policy.universe.member_of] for name, policy in variants.items()}


@dataclass
class _Replays:
    source: PortableLake
    sessions: list[date]
    last_analysis: tuple[str, Replays | None] = ("", None)
    """Variants that differ only in sizing or exits share it."""

    def run(self, policy: Policy) -> AccountHistory:
        lake, key = self.source.lake, signal_hash(policy) + policy.universe.model_dump_json()
        known, replays = self.last_analysis
        if replays is None or known != key:
            years = [(history.prepare_under(lake, year, policy), policy) for year in by_year(self.sessions)]
            self.last_analysis = key, (replays := Replays(self.source, years))
        return replays.under(policy)._replace(postings=())
