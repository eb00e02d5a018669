"""One ticker's debate among three models: who is asked what next, and the ballots at its end."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from agency_assets.core.contracts.council import SEATS, Argument, Ballot, Seat
from agency_assets.core.gateway import Failure
from agency_assets.core.policy.models import ModelPin
from agency_assets.core.policy.voices import Voice
from agency_assets.llm import prompts
from agency_assets.llm.exhibits import only, resolve, spoken
from agency_assets.llm.method_notes import brief
from agency_assets.llm.prompt_context import PromptContext
from agency_assets.llm.replies import Point, Stance

ROUNDS = ("opening", "rebuttal", "third_round", "ballot")
_QUORUM = 2
_ALARMS = ("extreme_risk", "ethics_flag")


@dataclass
class Debate:
    context: PromptContext
    seats: Mapping[Seat, Voice]
    said: dict[Seat, dict[str, Stance]] = field(default_factory=lambda: {seat: {} for seat in SEATS})
    failures: dict[Seat, str] = field(default_factory=dict)
    alarms: dict[Seat, set[str]] = field(default_factory=lambda: {seat: set() for seat in SEATS})

    def speakers(self, round_: str) -> list[Seat]:
        """A seat that has failed once is out. With fewer than two left, nothing more is spent."""
        present = [seat for seat in SEATS if seat not in self.failures]
        if len(present) < _QUORUM:
            return []
        if round_ == "third_round" and len({self.said[seat]["rebuttal"].signal for seat in present}) == 1:
            return []
        return present

    def shown(self, round_: str) -> PromptContext:
        """A ballot is cast on the record: the arguments, and the fields and documents that they cite."""
        if round_ != "ballot":
            return self.context
        citations = (resolve(point.source, self.context) for *_, stance in self._turns() for point in stance.points)
        cited = {citation.source for citation in citations if citation.is_resolved}
        return only(self.context, cited) if cited else self.context

    def prompt(self, seat: Seat, round_: str) -> str:
        shown = self.shown(round_)
        shared = [shown.snapshot_text(), shown.headlines_text(), *self._transcript(shown)]
        task = prompts.OPENING if round_ == "opening" else prompts.REBUTTAL
        return "\n".join([*shared, prompts.BALLOT if round_ == "ballot" else f"{brief(self.seats[seat])}\n{task}"])

    def _turns(self) -> list[tuple[Seat, str, Stance]]:
        return [
            (seat, round_, stance)
            for round_ in ROUNDS[:-1]
            for seat in SEATS
            if (stance := self.said[seat].get(round_))
        ]

    def _transcript(self, shown: PromptContext) -> list[str]:
        """Without confidences, which would only invite herding."""
        return [
            f"{seat} {round_}, {stance.signal}: "
            + " ".join(spoken(point, resolve(point.source, self.context), shown) for point in stance.points)
            for seat, round_, stance in self._turns()
        ]

    def hear(self, seat: Seat, round_: str, answer: Stance | Failure) -> None:
        if not isinstance(answer, Failure):
            self.said[seat][round_] = answer
            self.alarms[seat] |= {name for name in _ALARMS if getattr(answer, name)}
            return
        # A warning counts even in a reply that is otherwise unusable.
        self.alarms[seat] |= {name for name in _ALARMS if re.search(rf"(?i){name}\W*true", answer.reply)}
        # The budget must not choose which side is heard.
        for silenced in SEATS if answer.is_over_budget else [seat]:
            self.failures.setdefault(silenced, f"{round_}: {answer}")

    def ballot(self, seat: Seat, pin: ModelPin) -> Ballot:
        stances = self.said[seat]
        final = None if seat in self.failures else stances.get("ballot")
        return Ballot(
            seat=seat,
            model_family=pin.family,
            model_version=pin.name,
            debate_rounds_used=len(stances.keys() - {"ballot"}),
            opening_signal=stances["opening"].signal if stances else "hold",
            final_signal=final.signal if final else "hold",
            confidence_raw=final.confidence if final else 0,
            arguments=[self._argument(round_, point) for round_, stance in stances.items() for point in stance.points],
            extreme_risk="extreme_risk" in self.alarms[seat],
            ethics_flag="ethics_flag" in self.alarms[seat],
            failure=None if final else self.failures.get(seat, "too few seats were left"),
        )

    def _argument(self, round_: str, point: Point) -> Argument:
        source, number, quote = resolve(point.source, self.shown(round_))
        return Argument(
            round=ROUNDS.index(round_) + 1, claim=point.claim, source=source, data_point=number, quote=quote
        )
