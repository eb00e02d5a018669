"""The optional second look by models. They read the figures, and can turn a GO into less, but nothing into more."""

from datetime import date
from typing import Literal

from pydantic import Field

from agency_assets.compliance.wording import one_line
from agency_assets.core.contracts.validation import BacktestReport, GoNoGo
from agency_assets.core.gateway import Failure, Gateway, Question
from agency_assets.core.policy.models import DEBATERS, ModelPolicy
from agency_assets.core.schema import Model

_INSTRUCTIONS = (
    "You review the validation of a trading strategy. Use only the figures given. Say where they could mislead even "
    "though gates pass. Reply with JSON: verdict, and concern in at most two sentences."
)


class Opinion(Model):
    verdict: Literal["GO", "CONDITIONAL_GO", "NO_GO"]
    concern: str = Field(max_length=1000)


def reviewed(verdict: GoNoGo, report: BacktestReport, gateway: Gateway, models: ModelPolicy, session: date) -> GoNoGo:
    """A reviewer that is missing or silent is missing evidence, and so an objection."""
    seated = [role for role in DEBATERS if role in models.seats]
    figures = report.model_dump_json(exclude={"days", "pbo_logits", "folds", "calibration"})
    prompt = f"{figures}\n{verdict.model_dump_json(include={'verdict', 'gate_checks'})}"
    questions = [
        Question(models.pin(role), role, "validation", session, "ALL", _INSTRUCTIONS, prompt, Opinion, is_deep=True)
        for role in seated
    ]
    opinions = gateway.ask(questions)
    said = [
        f"{models.pin(role).name}: "
        + one_line(f"no answer ({one})" if isinstance(one, Failure) else f"{one.verdict}. {one.concern}")
        for role, one in zip(seated, opinions, strict=True)
    ]
    changes: dict[str, object] = {"model_review": said or ["No model is seated to review it."]}
    agrees = bool(opinions) and all(isinstance(one, Opinion) and one.verdict == "GO" for one in opinions)
    if verdict.verdict == "GO" and not agrees:
        summary = f"The gates are met, but the model review does not agree. {verdict.summary}"
        changes |= {"verdict": "CONDITIONAL_GO", "summary": summary, "blocking_reasons": ["model_review"]}
    return verdict.model_copy(update=changes)
