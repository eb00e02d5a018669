"""No stored code reaches a person."""

import ast
import re
from pathlib import Path
from typing import get_args

import pytest

import agency_assets
from agency_assets.core import plain_words
from agency_assets.core.contracts.account import DrawdownTier, EntryStatus, ExitReason
from agency_assets.core.contracts.council import Action
from agency_assets.core.gates import Gate, at_least, at_most, require
from agency_assets.core.policy.trading import RiskPolicy
from agency_assets.execution.planning.sizing import DRAWDOWN_CUT, WEEKEND_CUT
from agency_assets.portfolio.gates import headroom
from agency_assets.portfolio.sizer import all_in_cash
from resources.models.call_log import _LADDER

RAW_CODE = re.compile(r"[A-Za-z]_[A-Za-z0-9]|[{}]|\d\.\d{4}")


def reasons_in(source):
    """The name of each gate, and each reason for which an entry is not sent."""
    for call in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)):
        name = ast.unparse(call.func).rpartition(".")[2]
        if name == "require_each":
            yield from (keyword.arg for keyword in call.keywords)
        named = [keyword.value for keyword in call.keywords if keyword.arg == "block_reason"]
        named += call.args[:1] * (name in ("require", "at_most", "at_least"))
        named += call.args[-2:] * (name in ("unsent", "lapse", "_hold", "_end"))
        yield from (one.value for one in named if isinstance(one, ast.Constant) and isinstance(one.value, str))


def test_every_code_has_words():
    root = Path(agency_assets.__file__).parent
    files = [path for part in ("compliance", "execution", "portfolio") for path in (root / part).rglob("*.py")]
    reasons = {reason for path in (*files, root / "decision/cio.py") for reason in reasons_in(path.read_text())}
    assert {"price_drift", "reconciled", "never_arrived", "no_answer", "unsupported_claims"} <= reasons
    codes = {code for kind in (ExitReason, EntryStatus, DrawdownTier, Action) for code in get_args(kind)}
    codes |= {*headroom(all_in_cash(1), [], 1, RiskPolicy()), "atr_risk", DRAWDOWN_CUT, WEEKEND_CUT, *reasons}
    assert (codes | {state for _, state in _LADDER}) - set(plain_words.WORDS) == set()
    gates = [gate for name in reasons for gate in (Gate(name, "fail", 1.43383, 1), Gate(name, "not_evaluated"))]
    said = [*plain_words.WORDS.values(), *(plain_words.block_in_words(gate.name, gate.explain()) for gate in gates)]
    assert [words for words in said if RAW_CODE.search(words.replace("rank_by", "the setting"))] == []


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        (at_most("price_drift", 1.43383, 1), "the price has moved too far (1.43 ATR; the limit is 1 ATR)"),
        (at_most("spread", 0.00234, 0.001), "the spread is too wide or faulty (0.234 %; the limit is 0.1 %)"),
        (at_most("spread", None, 0.001), "its spread is unknown"),
        (at_most("theme_cap", 9945.37, -20), "the cap on its theme leaves $0.00, and the order needs $9,945.37"),
        (at_least("cash_buffer", 120, 300), "the cash reserve leaves $120.00, and the order needs $300.00"),
        (require("market_open", False), "the market is closed"),
    ],
)
def test_a_refusal_has_its_value_and_limit_in_their_units(gate, words):
    assert plain_words.refusal_in_words(gate) == plain_words.block_in_words(gate.name, gate.explain()) == words


def test_stored_sentences_lose_their_codes():
    reply = '{"buying_power":"1","code":40310000,"message":"insufficient buying power"}'
    words = "the broker refused the order (insufficient buying power)"
    assert plain_words.block_in_words("broker_rejected", reply) == words
    reason = f"Too few arguments cite it ({at_least('source_coverage', 2 / 3, 0.8).explain()})."
    assert plain_words.readable(reason) == "Too few arguments cite it (66.7 %; the minimum is 80 %)."
