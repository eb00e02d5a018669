"""Whether a stored result was made under the policy as it is now."""

from agency_assets.core import tables
from agency_assets.core.ids import digest
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.records import Plan
from resources.storage.home import Home
from resources.storage.lake import ParquetLake
from resources.storage.queries import newest_session


def policy_hash(policy: Policy) -> str:
    return digest(policy.model_dump_json())


def judged_policy_hash(lake: ParquetLake) -> str | None:
    """Of the newest verdict's report."""
    session = newest_session(lake, tables.GO_NO_GO)
    return next(iter(lake.read(tables.BACKTEST, [session])["policy_hash"].to_pylist()), None) if session else None


def is_replay_outdated(home: Home, present_hash: str) -> bool:
    """Judged by the last replayed session. A paper account's history stands whatever the policy becomes."""
    plan = home.ledger.last(Plan) if home.mode != "paper" else None
    return plan is not None and plan.policy_hash != present_hash
