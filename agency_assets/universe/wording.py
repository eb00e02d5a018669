"""The universe's reasons for a person. The stored ones are hashed, so they keep their commands and column names."""

import re

from agency_assets.core.policy.universe import Review

_TOPICS = {
    "theme_is_core": "theme is its core business",
    "defense_revenue": "defence revenue",
    "export_control_breach": "breach of export controls",
}
_BEGINNINGS = {
    "waits for a review: agency universe review": "waits for your review",
    "confirm its review: agency universe review": "waits for you to confirm its review",
    "renew its review: agency universe review": "its review is overdue",
    "it trades under another ticker: see agency universe review": "it trades under another ticker",
    "the funds agree on it; it joins next quarter, or by agency universe add": (
        "the funds agree on it; it joins next quarter, or when your review says that a theme is its core business"
    ),
    "no bar in": "no price in",
    "last_price is below ": "its price is below $",
    "adv_usd_20d is below ": "its daily trading volume is below $",
    "market_cap_usd is below ": "its market value is below $",
    "last_price is": "its price is",
    "adv_usd_20d is": "its daily trading volume is",
    "market_cap_usd is": "its market value is",
}


def concerns_in_words(review: Review) -> str:
    pairs = (concern.split("=") for concern in review.concerns)
    return ", ".join(f"{_TOPICS.get(topic, topic.replace('_', ' '))}: {answer}" for topic, answer in pairs)


def detail_in_words(detail: str) -> str:
    if detail.startswith("a fund that holds "):
        return re.sub(r"\(\w+\)", lambda reason: reason[0].replace("_", " "), detail)
    if re.match(r"(formerly \S+, )?(on the exclusion list|SIC code \d+ is excluded): ", detail):
        return detail.replace("sipri_top_100", "SIPRI's top 100 arms producers").replace("_", " ")
    if detail.startswith("a fund not known to be clean"):
        return re.sub(r"[:.] [^:;.]*(agency (sync|import)|--replace)[^;]*", "", detail)
    stored = next((one for one in _BEGINNINGS if detail.startswith(one)), None)
    return _BEGINNINGS[stored] + detail.removeprefix(stored) if stored else detail
