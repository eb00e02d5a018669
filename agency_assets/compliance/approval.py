"""An approval is a signature over the whole order: account, size, price ceiling and exit plan."""

import hmac
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from agency_assets.core.broker import BrokerAccount
from agency_assets.core.gates import Gate, at_most, require
from agency_assets.core.policy.trading import RiskPolicy
from agency_assets.core.records import EntryOrder

AUTOMATIC = "automatic"


class Approval(NamedTuple):
    approver: str
    issued_at: datetime
    signature: str


class Signer:
    def __init__(self, secret: bytes | Callable[[], bytes]) -> None:
        """A stored secret is read only when it is needed, which an exit never does."""
        self._secret = secret if callable(secret) else lambda: secret

    def sign(self, order: EntryOrder, approver: str, at: datetime) -> Approval:
        message = f"{order.model_dump_json()}\n{at.isoformat()}\n{approver}".encode()
        return Approval(approver, at, hmac.digest(self._secret(), message, "sha256").hex())

    def gates(
        self, order: EntryOrder, approval: Approval, account: BrokerAccount, now: datetime, policy: RiskPolicy
    ) -> list[Gate]:
        expected = self.sign(order, approval.approver, approval.issued_at).signature
        age_minutes = (now - approval.issued_at) / timedelta(minutes=1)
        return [
            require("approval_signature", hmac.compare_digest(expected.encode(), approval.signature.encode())),
            at_most("approval_age", abs(age_minutes), policy.approval_valid_minutes),
            require("human_approval", approval.approver != AUTOMATIC or account.kind == "simulated"),
        ]
