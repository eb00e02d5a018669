"""Why a ticker was not put to the council, in the operator's words."""

from collections.abc import Iterable

UNKNOWN = "_unknown"
"""Ends the name of a gate that could not be evaluated, where that refuses."""
NO_RANK = "no_rank_value"
DROP_WORDS = {
    NO_RANK: "rank_by has no value for it",
    "kill_switch": "the kill switch is set",
    "drawdown_halt": "a drawdown has halted entries",
    "daily_loss_halt": "a daily loss has halted entries",
    "no_free_cash": "no cash is free",
    "open_ethics_flag": "an ethics flag waits for your answer",
    "already_held": "already held",
    "reentry_cooldown": "sold too recently",
    "earnings_window": "about to report earnings",
    "earnings_window_unknown": "its next earnings date is unknown",
    "correlation": "too correlated with a holding",
    "correlation_unknown": "its correlation with a holding is unknown",
    "theme_full": "its theme is full",
}


def drop_in_words(reason: str) -> str:
    return DROP_WORDS.get(reason, reason.replace("_", " "))


def ranks_alarm(reasons: Iterable[str | None]) -> str | None:
    """From the drop reasons of one session's screen."""
    if set(reasons) != {NO_RANK}:
        return None
    return (
        "rank_by has no value for any tradable ticker, so nothing can be bought. "
        "Import newer signals, or correct policy/strategy.yaml."
    )
