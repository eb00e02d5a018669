"""Audit: the ledger's newest records, or all those of one trace."""

import json
from datetime import date, datetime
from itertools import islice
from typing import Any
from uuid import UUID

from fastapi import APIRouter, Response

from agency_assets.compliance.card_states import card_state, entry_state
from agency_assets.core.errors import AgencyError
from agency_assets.core.kept_conditions import kept_versions
from agency_assets.core.money import dollars
from agency_assets.core.plain_words import in_words, readable
from agency_assets.core.records import Card, Entry, Plan
from agency_assets.desk.advice import for_the_desk
from agency_assets.desk.request import CurrentRequest
from agency_assets.reporting.story import decision_of_trace
from resources.storage.audit import AuditRow
from resources.storage.queries import Row

routes = APIRouter()
_PER_PAGE = 40
_KINDS = {
    "CandidateChange": "Universe",
    "Control": "Operator",
    "Entry": "Buy",
    "EthicsFlag": "Ethics flag",
    "Mark": "Close",
    "MissedSplit": "Missed split",
    "Notice": "Message",
    "Opening": "Account opened",
    "Pin": "Data fixed for the plan",
    "Posting": "Booking",
    "RiskChange": "Risk",
}
_CONTROLS = {"exit_consent": "Exit plan agreed", "flatten": "Sell everything", "restore": "Backup restored"}


def _gist(row: AuditRow, body: dict[str, Any]) -> str:
    match row.kind:
        case "Entry":
            return f"{body['order']['qty']} shares. {entry_state(Entry.model_validate_json(row.body)).text}"
        case "Position" if body["is_open"] and (sale := body.get("pending_exit")):
            return f"Selling {body['qty'] - sale['keep_qty']} of {body['qty']} shares: {in_words(sale['reason'])}"
        case "Position" if body["is_open"]:
            return f"{body['qty']} shares, stop {dollars(body['stop_price'])}"
        case "Position":
            return f"Closed: {in_words(body['exit_reason'] or '')}"
        case "Posting":
            shares = f" {abs(body['qty'])} shares" * bool(body["qty"])
            cash = float(body["amount_usd"]) - float(body["cost_usd"])
            return f"{body['kind'].capitalize()}{shares}, cash {'+' * (cash > 0)}{dollars(cash)}"
        case "Card":
            state = card_state(Card.model_validate_json(row.body), datetime.fromisoformat(row.at))
            # What came of an approval is in the records that follow it.
            said = "Approved." if state.label == "approved" else state.text
            return said + f" Answered by {body['answered_by']}." * bool(body["answered_by"])
        case "Control" if body["action"] == "away":
            return f"Away through {body['away_until']}" if body["away_until"] else "Back from an absence"
        case "Control":
            action = _CONTROLS.get(body["action"], body["action"].replace("_", " ").capitalize())
            return f"{action}, by {body['by']}" + f": {body['detail']}" * bool(body["detail"])
        case "CandidateChange":
            return f"By {body['by']}: {body['text']}"[:160]
        case "EthicsFlag":
            return "Raised" if body["is_open"] else f"Answered by {body['answered_by']}"
        case "Mark":
            return f"Account {dollars(float(body['nav_usd']))}, positions: {len(body['holdings'])}"
        case "Plan":
            return f"{len(body['ideas'])} debated, under policy {body['policy_hash'][:12]}"
    return for_the_desk(readable(str(body.get("text") or body.get("cause") or "")))[:160]


def _of_a_card(row: AuditRow) -> tuple[str, str] | None:
    """A card's state is written twice: on the card, and on the buy that waits for it."""
    if row.kind == "Card":
        return "Card", card_state(Card.model_validate_json(row.body), datetime.fromisoformat(row.at)).label
    if row.kind == "Entry" and (entry := Entry.model_validate_json(row.body)).status == "HOLD":
        return "Card", entry_state(entry).label
    return None


def _shown(row: AuditRow) -> Row:
    body = json.loads(row.body)
    body.pop("signature", None)  # Reading needs no login, and this is what the order gate trusts.
    return row._asdict() | {
        "ticker": body.get("ticker") or (body.get("order") or {}).get("ticker"),
        "decided_on": body.get("entry_session")
        or body.get("raised_on")
        or (body.get("order") or {}).get("session")
        or row.session,
        "label": _KINDS.get(row.kind, row.kind),
        "gist": (gist := _gist(row, body)),
        "says": _of_a_card(row) or (row.kind, gist),
        "body": json.dumps(body, indent=1, ensure_ascii=False),
    }


def _folded(records: list[Row]) -> list[list[Row]]:
    """A trace's records that would read the same, one after the other, share a row. None is left out."""
    rows, latest = list[list[Row]](), dict[tuple[str, str], list[Row]]()
    for one in records:
        subject = one["says"][0], one["trace_id"]
        if one["trace_id"] and subject in latest and latest[subject][0]["says"] == one["says"]:
            latest[subject].append(one)
        else:
            latest[subject] = [one]
            rows.append(latest[subject])
    return rows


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
    records = _folded([*map(_shown, rows)])
    versions = kept_versions(ledger, plan.build.dependency_hash) if plan else {}
    return request.page(
        "desk/audit.html", trace=trace, records=records, decision=decision, plan=plan, versions=versions, older=older
    )
