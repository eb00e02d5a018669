"""The ethics check, for every table that can advance a ticker towards an order, and the alarm for a small universe."""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core.arrays import Array, is_among, values
from agency_assets.core.faults import Fault, faults_where
from agency_assets.core.policy.universe import UniversePolicy
from agency_assets.universe.ethics import EthicsScreen


def ethics_faults(rows: pa.Table, is_advanced: Array, ethics: EthicsScreen) -> Iterator[Fault]:
    advanced = rows.select(["session", "ticker"]).filter(is_advanced)
    for ticker in pc.unique(advanced["ticker"]).to_pylist():
        if ticker in ethics.funds or ethics.objection(ticker, date.max):
            own = advanced.filter(is_among(advanced["ticker"], ticker))
            found = (ethics.objection(ticker, session) for session in values(own, "session").tolist())
            reasons = [objection.reason if objection else "" for objection in found]
            for reason in sorted(set(reasons) - {""}):
                yield from faults_where(own, np.array(reasons) == reason, f"let through despite {reason}")


def size_alarm(approved: int, policy: UniversePolicy, remedy: str = "See: agency universe review") -> str | None:
    if approved >= policy.min_approved:
        return None
    return f"Only {approved} tickers are approved, fewer than {policy.min_approved}. {remedy}"
