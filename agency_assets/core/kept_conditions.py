"""The ledger keeps the policy and the columns that each session was planned under, so that it comes out the same."""

import json
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from itertools import groupby

from agency_assets.core.errors import AgencyError
from agency_assets.core.gates import Mode
from agency_assets.core.ids import digest
from agency_assets.core.policy.bundle import Conditions, Policy
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Pin, Plan
from agency_assets.core.schema import Columns


def keep_conditions(ledger: Ledger, conditions: Conditions) -> None:
    ledger.remember(f"policy/{conditions.policy_hash}", conditions.policy.model_dump_json())
    keep_columns(ledger, *conditions.columns)


def keep_columns(ledger: Ledger, columns_id: str, columns: Columns) -> None:
    ledger.remember(f"columns/{columns_id}", json.dumps(columns))


def keep_versions(ledger: Ledger, dependency_hash: str, versions: dict[str, str]) -> None:
    ledger.remember(f"versions/{dependency_hash}", json.dumps(versions))


def kept_versions(ledger: Ledger, dependency_hash: str) -> dict[str, str]:
    """Format 1 kept none."""
    return dict(json.loads(ledger.recall(f"versions/{dependency_hash}") or "{}"))


def kept_policy(ledger: Ledger, policy_hash: str) -> Policy:
    text = ledger.recall(f"policy/{policy_hash}") or ""
    if not text:
        raise AgencyError(f"The ledger has lost policy {policy_hash[:12]}, so its sessions cannot be built again.")
    if digest(text) != policy_hash:
        raise AgencyError(f"The ledger's copy of policy {policy_hash[:12]} was changed. Run agency repair.")
    return Policy.model_validate_json(text)


def recorded_conditions(
    ledger: Ledger, mode: Mode, sessions: Sequence[date]
) -> Iterator[tuple[Conditions | None, list[date]]]:
    """Runs of sessions that share a year and their conditions. A paper session's pin counts before its plan."""
    first, last = sessions[0], sessions[-1]
    recorded = {
        one.session: (
            one.policy_hash,
            one.is_halted,
            getattr(one, "arrived_by", None),
            one.rules_version,
            one.columns_id,
        )
        for one in (*ledger.between(Plan, first, last), *ledger.between(Pin, first, last))
    }

    def conditions(policy_hash: str, is_halted: bool, pinned: datetime | None, rules: int, columns: str) -> Conditions:
        hashed = columns, json.loads(ledger.recall(f"columns/{columns}") or "{}")
        policy = kept_policy(ledger, policy_hash)
        return Conditions(policy, policy_hash, mode, is_halted, pinned, pinned is None, rules, hashed)

    for (_, terms), run in groupby(sessions, key=lambda session: (session.year, recorded.get(session))):
        yield conditions(*terms) if terms else None, list(run)
