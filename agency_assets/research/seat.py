"""One agent at work: its bounded tool loop, and the check of everything that it says."""

from collections.abc import Iterable, Mapping
from typing import Any

from agency_assets.core.contracts.research import CALL_PURPOSE, Agent, Catch, Rule, Section, Statement, ToolCall
from agency_assets.core.gateway import Failure, Question
from agency_assets.core.policy.models import RESEARCH_ROLES, ModelPin, ResearchRole
from agency_assets.llm.citations import is_supported, source_of_figure
from agency_assets.llm.replies import Point
from agency_assets.research import prompts
from agency_assets.research.case import Case, Evidence, World
from agency_assets.research.quotations import quotation
from agency_assets.research.toolbox import GRANTS, Toolbox

RULES = "rules"
SCHEMA, GROUNDING, FACTS, BACKTEST, CRITIC, RISK, LOG = range(1, 8)


class Seat:
    def __init__(self, agent: Agent, case: Case, world: World, evidence: Evidence, rule: Rule | None = None) -> None:
        models = case.conditions.policy.models
        self.agent, self.case, self.box = agent, case, Toolbox(agent, case, world, evidence, rule)
        self._role: ResearchRole | None = next((role for role in RESEARCH_ROLES if role == agent), None)
        alias = models.research_seats.get(self._role) if self._role else None
        self.pin: ModelPin | None = models.models[alias] if alias else None
        self.statements: list[Statement] = []
        self.catches: list[Catch] = []
        self.problems: list[str] = []

    @property
    def section(self) -> Section:
        problems = dict.fromkeys([*self.problems, *(catch.reason for catch in self.catches)])
        return Section(agent=self.agent, author=self.pin.name if self.pin else RULES, problems=list(problems))

    def caught(self, layer: int, reason: str, withheld: str | None = None) -> None:
        self.catches.append(Catch(layer=layer, agent=self.agent, reason=reason, withheld=withheld))

    def call(self, tool: str, arguments: str = "{}") -> ToolCall:
        call = self.box.call(tool, arguments)
        if call.status == "refused":
            self.caught(LOG, f"A call of {tool[:60]!r} was refused: {call.result}.")
        elif call.status == "failed" and (tool in GRANTS["researcher"] or not self.pin):
            # A model can mend its own bad arguments, but nobody a server that fails.
            self.problems.append(f"{tool} failed: {call.result[:300].rstrip('.')}.")
        return call

    def state(self, points: Iterable[Point], author: str = RULES) -> None:
        """Keeps the points that their sources bear out. The rules' own are checked too."""
        numbers, documents = self.box.evidence.numbers, self.box.evidence.documents
        citable = [*documents, *(() if self.agent == "researcher" else numbers)]
        spelled = {name.casefold(): name for name in citable}  # Anthropic does not promise an enum's case.
        for point in points:
            claim, source = point.claim, spelled.get(point.source.casefold())
            if source is None:
                self.caught(GROUNDING, f"A statement cites {point.source[:60]!r}, which is no stored source.", claim)
            elif source in documents:
                # A long document holds almost any figure somewhere, so the claim is checked against the quotation.
                quote = quotation(claim, documents[source].text)
                if quote and is_supported(claim, source, None, quote, {}, {source: quote}):
                    self.statements.append(Statement(claim=claim, source=source, quote=quote, author=author))
                else:
                    self.caught(GROUNDING, f"A statement says something that is not in {source}.", claim)
            elif is_supported(claim, source, numbers[source], None, numbers, {}):
                source = source_of_figure(claim, source, numbers)
                self.statements.append(Statement(claim=claim, source=source, quote=None, author=author))
            else:
                self.caught(FACTS, f"A statement gets {source} wrong: it is {numbers[source]:.5g}.", claim)

    def consult(self, handed: Mapping[str, Any]) -> prompts.Findings | None:
        """The seated model's answer, still unchecked. None if there is no model, or with a stated reason."""
        gateway, calls = self.box.world.gateway, list[ToolCall]()
        if not (self.pin and self._role and gateway):
            return None
        while schema := prompts.next_step(self._role, self.box, may_call=len(calls) < prompts.MAX_TOOL_CALLS):
            question = Question(
                *(self.pin, self.agent, CALL_PURPOSE, self.case.session, self.case.ticker),
                instructions=prompts.instructions(self._role),
                prompt=prompts.prompt(self.box, handed, calls),
                schema=schema,
                is_deep=False,  # Its budget is its own, so no part is kept back for other questions.
            )
            [step] = gateway.ask([question])
            if isinstance(step, Failure):
                reason = f"{self.pin.name} gave no usable answer: {step}."
                self.caught(SCHEMA, reason) if step.reply else self.problems.append(reason)
                return None
            if isinstance(step.next, prompts.Trial):
                calls.append(self.call("run_backtest", step.next.model_dump_json()))
            elif isinstance(step.next, prompts.Call):
                calls.append(self.call(step.next.tool, step.next.arguments or "{}"))
            else:
                return step.next
        if self._role == "strategist":
            self.caught(BACKTEST, f"There is no strategy, since none of its rules could be tested: {calls[-1].result}.")
        return None

    def add_model_points(self, handed: Mapping[str, Any]) -> prompts.Findings | None:
        if (answer := self.consult(handed)) and self.pin:
            self.state(answer.points, self.pin.name)
        return answer
