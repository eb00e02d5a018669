"""Answers a question with the lab's own functions, and keeps the page's body."""

from datetime import date

from agency_assets.lab.attribution.page import body_values
from agency_assets.lab.attribution.study import Attributor
from agency_assets.lab.compare import Backtester
from agency_assets.lab.questions import Answer, Question, answer_path
from agency_assets.lab.signal_page import page_values
from agency_assets.lab.signal_study import SignalStudy
from agency_assets.lab.snapshots import Snapshots
from agency_assets.lab.variants import parse_changes
from agency_assets.reporting.pages import render
from agency_assets.reporting.policy_changes import policy_hash
from resources.runtime import clock
from resources.storage.files import write_text
from resources.storage.home import Home


def _span_and_body(home: Home, question: Question) -> tuple[date, date, str]:
    (first, last), lines = question.span(), [*question.lines.values()]
    if question.kind == "signal":
        report = SignalStudy(Snapshots(home)).run(lines, first, last, every_feature=question.is_broad)
        return report.first_session, report.last_session, render("signal_body.html", **page_values(report))
    if question.kind == "compare":
        compared = Backtester(home).sweep(parse_changes(lines), (), first, last, question.is_broad)
        body = render("comparison_body.html", comparison=compared, charts=compared.charts())
        return compared.sessions[0], compared.sessions[-1], body
    found = Attributor(home).attribute(first, last)
    return found.first_session, found.last_session, render("attribution_body.html", **body_values(found))


def answer(home: Home, question: Question) -> None:
    asked_at, asked_under = clock.now(), policy_hash(home.policy())
    first, last, body = _span_and_body(home, question)
    found = Answer(
        question=question, asked_at=asked_at, policy_hash=asked_under, first_session=first, last_session=last, body=body
    )
    write_text(answer_path(home, question.kind), found.model_dump_json())
