"""The alarm for a universe that has become too small."""

from agency_assets.core.policy.universe import UniversePolicy


def size_alarm(approved: int, policy: UniversePolicy) -> str | None:
    if approved >= policy.min_approved:
        return None
    return f"Only {approved} tickers are approved, fewer than {policy.min_approved}. See: agency universe review"
