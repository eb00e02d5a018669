"""A question to the lab as a person typed it, and the last answer of each kind, which is kept for the desk."""

from datetime import date, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from agency_assets.core.errors import AgencyError
from agency_assets.core.expression import parse, signals_in, tidied
from agency_assets.core.policy.bundle import Policy
from agency_assets.lab.variants import parse_changes, variants_of
from resources.storage.home import Home

Kind = Literal["signal", "attribution", "compare"]
MAX_LINES, MAX_CHARACTERS = 20, 4000


class Question(BaseModel):
    kind: Kind
    text: str = ""
    """An expression or a setting's values on each line. It never names a file."""
    first: str = ""
    last: str = ""
    is_broad: bool = False
    """Every feature, or every combination of the values."""

    @property
    def lines(self) -> dict[int, str]:
        return {number: line.strip() for number, line in enumerate(self.text.splitlines(), 1) if line.strip()}

    def span(self) -> tuple[date | None, date | None]:
        first, last = _day("From", self.first), _day("To", self.last)
        if first and last and first > last:
            raise AgencyError(f"The range begins on {first}, after its end on {last}. Swap the dates.")
        return first, last

    def check(self, home: Home) -> None:
        """Refuses what can be seen to be wrong without loading prices."""
        self.span()
        if len(self.lines) > MAX_LINES or len(self.text) > MAX_CHARACTERS:
            raise AgencyError(f"Give at most {MAX_LINES} lines and {MAX_CHARACTERS:,} characters at a time.")
        if self.kind == "signal":
            if not self.lines and not self.is_broad:
                raise AgencyError("Write an expression, such as momentum_12_1, or tick the box for every feature.")
            _check_expressions(home, self.lines)
        elif self.kind == "compare":
            _check_changes(home.policy(), self.lines, self.is_broad)


def _day(label: str, text: str) -> date | None:
    try:
        return date.fromisoformat(text.strip()) if text.strip() else None
    except ValueError:
        raise AgencyError(f"{label}: {text[:20]!r} is not a date. Write it as YYYY-MM-DD.") from None


def _check_expressions(home: Home, lines: dict[int, str]) -> None:
    home.require_known_names(policy := home.policy())
    for number, line in lines.items():
        try:
            trees = [*policy.strategy.trees(), parse(tidied(line), policy.strategy.features)]
            policy.strategy.require_known_names(home.signal_names(signals_in(trees)), [tidied(line)])
        except AgencyError as error:
            raise AgencyError(f"Line {number}: {error}") from error


def _check_changes(policy: Policy, lines: dict[int, str], grid: bool) -> None:
    def complaint(through: int) -> str:
        try:
            variants_of(policy, parse_changes(line for at, line in lines.items() if at <= through), grid=grid)
        except AgencyError as error:
            return str(error)
        return ""

    try:
        variants = variants_of(policy, parse_changes(lines.values()), grid=grid)
    except AgencyError as error:
        # One line may need another, so all are judged together before the first with that complaint is sought.
        number = next(at for at in lines if complaint(at) == str(error))
        raise AgencyError(f"Line {number}: {error}") from error
    if len(variants) < 2:
        raise AgencyError("Give a value that differs from the policy, such as max_hold_trading_days=5,10.")


class Answer(BaseModel):
    question: Question
    asked_at: datetime
    policy_hash: str
    first_session: date
    last_session: date
    body: str
    """As HTML, since drawing years of charts would make every later visit slow."""


def answer_path(home: Home, kind: Kind) -> Path:
    return home.reports_folder / f"lab-{kind}.json"


def last_answer(home: Home, kind: Kind) -> Answer | None:
    try:
        return Answer.model_validate_json(answer_path(home, kind).read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise AgencyError("The last result is damaged. Ask again, which replaces it.") from None
