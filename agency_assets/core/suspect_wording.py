"""How a suspect bar is named to a person."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from agency_assets.core.suspect_bars import SKIPPED

_NAMED = 10
_CAUSES = {
    "factor_100": "a factor of 100, as between cents and dollars",
    "missing_split": "a split that is missing or wrong",
    "bad_field": "one bad field",
    "unknown": "of unknown cause",
}
_VERDICTS = {
    "wrong": "Its neighbours show it to be wrong, so no simulated order fills on it.",
    "undecided": "No simulated order fills on it until later bars confirm it.",
    "lasting": "The move lasts, so it is traded.",
    "confirmed": "Its volume confirms the move, so it is traded.",
}


def describe_suspect(bar: Mapping[str, Any]) -> str:
    """Of a row of `suspect_bars`."""
    cause = _CAUSES[bar["cause"]] if bar["cause"] == "unknown" else f"probably {_CAUSES[bar['cause']]}"
    reference = "price around it" if bar["verdict"] in ("wrong", "confirmed") else "close before"
    move = f"{bar['factor']:g} times the {reference}"
    return f"{bar['ticker']} on {bar['date']} is {move}, {cause}. {_VERDICTS[bar['verdict']]}"


def new_suspects(before: pa.Table, after: pa.Table) -> list[str]:
    """Lines for an import or a sync. Those that change fills come first, and the newest among them."""
    known = {(one["ticker"], one["date"], one["verdict"]) for one in before.to_pylist()}
    fresh = [one for one in after.to_pylist() if (one["ticker"], one["date"], one["verdict"]) not in known]
    fresh.sort(key=lambda one: (one["verdict"] in SKIPPED, one["cause"] != "unknown", one["date"]), reverse=True)
    more = f'{len(fresh) - _NAMED:,} more bars are suspect. See: agency sql "from suspect_bars"'
    return [f"Suspect bar: {describe_suspect(one)}" for one in fresh[:_NAMED]] + [more] * (len(fresh) > _NAMED)
