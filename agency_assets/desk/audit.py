"""Audit: the ledger's newest records, or all those of one trace."""

import json
from datetime import date
from itertools import islice
from typing import Any
from uuid import UUID

from fastapi import APIRouter, Response

from agency_assets.compliance.plain_words import in_words
from agency_assets.core.errors import AgencyError
from agency_assets.core.kept_conditions import kept_versions
from agency_assets.core.money import dollars
from agency_assets.core.records import Plan
from agency_assets.desk.request import CurrentRequest
from agency_assets.reporting.story import decision_of_trace
from resources.storage.audit import AuditRow
from resources.storage.queries import Row

routes = APIRouter()
_PER_PAGE = 40


def _gist(kind: str, body: dict[str, Any]) -> str:
    match kind:
        case "Entry":
            status = "awaiting the broker's answer" if body["status"] == "UNKNOWN" else body["status"].lower()
            return f"Buy {body['order']['qty']}: {status} {in_words(body['block_reason'] or '')}"
        case "Position" if body["is_open"]:
            return f"{body['qty']} shares, stop {dollars(body['stop_price'])}"
        case "Position":
            return f"Closed: {in_words(body['exit_reason'] or '')}"
        case "Posting":
            shares = f" {abs(body['qty'])} shares" * bool(body["qty"])
            cash = float(body["amount_usd"]) - float(body["cost_usd"])
            return f"{body['kind'].capitalize()}{shares}, cash {dollars(cash)}"
        case "Card":
            return f"{body['id']}: {body['status']}" + f" by {body['answered_by']}" * bool(body["answered_by"])
        case "Control":
            return f"{body['action']} by {body['by']}"
        case "CandidateChange":
            return f"By {body['by']}: {body['text']}"[:160]
        case "EthicsFlag":
            return "Raised" if body["is_open"] else f"Answered by {body['answered_by']}"
        case "Mark":
            return f"NAV {dollars(float(body['nav_usd']))}, {len(body['holdings'])} held"
        case "Plan":
            return f"{len(body['ideas'])} debated, under policy {body['policy_hash'][:12]}"
    return str(body.get("text") or body.get("cause") or "")[:160]


def _shown(row: AuditRow) -> Row:
    body = json.loads(row.body)
    body.pop("signature", None)  # Reading needs no login, and this is what the order gate trusts.
    return row._asdict() | {
        "ticker": body.get("ticker") or (body.get("order") or {}).get("ticker"),
        "decided_on": body.get("entry_session")
        or body.get("raised_on")
        or (body.get("order") or {}).get("session")
        or row.session,
        "gist": _gist(row.kind, body),
        "body": json.dumps(body, indent=1, ensure_ascii=False),
    }


@routes.get("/audit")
def audit(request: CurrentRequest, trace: str = "", through: int = 0) -> Response:
    ledger, decision, plan, older = request.home.ledger, None, None, 0
    if trace := trace.strip():
        try:
            trace = str(UUID(trace))
        except ValueError:
            raise AgencyError(f"{trace[:40]!r} is not a trace id. Copy one from a decision's page.") from None
        rows = ledger.rows_of_trace(trace)
        if decision := decision_of_trace(
            request.home.lake, trace, date.fromisoformat(rows[0].session) if rows else None
        ):
            plan = next(reversed(ledger.between(Plan, decision.session, decision.session)), None)
    else:
        newest = min(through, ledger.head()[0]) if through > 0 else ledger.head()[0]
        older = max(newest - _PER_PAGE, 0)
        rows = [*islice(ledger.rows(after=older), newest - older)][::-1]
    records = [*map(_shown, rows)]
    versions = kept_versions(ledger, plan.build.dependency_hash) if plan else {}
    return request.page(
        "desk/audit.html", trace=trace, records=records, decision=decision, plan=plan, versions=versions, older=older
    )
