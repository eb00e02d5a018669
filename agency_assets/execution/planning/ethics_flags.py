"""Writes the ethics flags of a session's seated models to the ledger, and tells a paper home's operator."""

import re
from collections import defaultdict
from datetime import date, datetime
from typing import Any

import pyarrow.compute as pc

from agency_assets.compliance.notices import tell
from agency_assets.compliance.wording import one_line
from agency_assets.core import ids
from agency_assets.core.records import EthicsFlag
from agency_assets.decision.assets import DECISION
from agency_assets.llm.assets import DEBATE
from agency_assets.llm.classifier import ETHICS_WORDS
from agency_assets.pipeline.batch import Batch
from agency_assets.universe.flags import flags_of
from resources.runtime.secrets import redacted

_CLAIMS_PER_SEAT = 3
_ETHICS = re.compile("|".join([*ETHICS_WORDS.values(), r"ethic|\barm(?:s|y|ies)\b"]), re.IGNORECASE)


def record_flags(batch: Batch, session: date, now: datetime) -> set[str]:
    """Returns the tickers that it has newly flagged. A flag and its alert are kept together or not at all."""
    if batch.policy.models.council == "rules":
        return set()
    ledger, raised = batch.ledger, set()
    for ticker, said in _doubts(batch, session).items():
        words = [one_line(redacted(line)) for line in said]
        with ledger.transaction():
            earlier = flags_of(ledger, ticker)
            if any(one.is_open or (one.raised_on, one.words) == (session, words) for one in earlier):
                continue
            trace = ids.trace_id(session, ticker)
            flag = EthicsFlag(session=session, trace_id=trace, ticker=ticker, raised_on=session, words=words)
            ledger.append(flag, now)
            if batch.conditions.mode == "paper":
                key = f"ethics_flag/{ticker}/{session}/{ids.digest(' '.join(words))[:8]}"
                tell(ledger, now, key, _alert(flag, is_repeat=bool(earlier)), trace_id=trace)
        raised.add(ticker)
    return raised


def _doubts(batch: Batch, session: date) -> dict[str, list[str]]:
    said, today = defaultdict[str, list[str]](list), pc.field("session") == session
    for ballot in batch.verified(DEBATE).filter(today & pc.field("ethics_flag")).to_pylist():
        said[ballot["ticker"]] += [f"{ballot['seat']} seat: {claim}" for claim in _claims(ballot["arguments"])]
    unclear = today & (pc.field("judge_quality_flag") == "ethics_unclear")
    for decision in batch.verified(DECISION).filter(unclear).to_pylist():
        said[decision["ticker"]].append(decision["human_readable_reason"])
    return said


def _claims(arguments: list[dict[str, Any]]) -> list[str]:
    """A reply does not say which point is the doubt. First come those that name an ethics topic, then quotations."""
    claims: dict[str, str] = {}
    for one in sorted(arguments, key=lambda one: (not _ETHICS.search(one["claim"]), not one["quote"])):
        quoted = f' ("{one["quote"]}")' * bool(one["quote"] and one["is_supported"])
        claims.setdefault(one["claim"], one["claim"] + quoted)
    return [*claims.values()][:_CLAIMS_PER_SEAT] or ["(its reply gave no usable argument)"]


def _alert(flag: EthicsFlag, is_repeat: bool) -> str:
    again = ["You have answered an earlier flag. Only an exclusion keeps it from being debated again."] * is_repeat
    return "\n".join(
        [
            f"Ethics flag on {flag.ticker}, from the debate of {flag.raised_on}. A model's words follow.",
            *(f"- {line}" for line in flag.words),
            "It is not bought until you review or exclude it. The flag sells nothing.",
            *again,
            f"Run: agency universe review {flag.ticker}",
        ]
    )
