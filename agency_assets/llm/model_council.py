"""The council in which models hold the seats. Whatever goes wrong with one is a hold, with the reason."""

import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.contracts.council import SEATS, Ballot, Sentiment
from agency_assets.core.gateway import Failure, Gateway, Question, T
from agency_assets.core.policy.models import ModelPolicy, Role
from agency_assets.core.policy.strategy import Strategy
from agency_assets.llm import prompts
from agency_assets.llm.council import PromptContexts, Sources
from agency_assets.llm.exhibits import citing, exhibits, only, reasoning, resolve
from agency_assets.llm.method_notes import brief
from agency_assets.llm.model_debate import ROUNDS, Debate
from agency_assets.llm.prompt_context import PromptContext
from agency_assets.llm.replies import Mood, Ruling, Stance, Vote

_QUICK_ROLES = ("screen", "sentiment")


class ModelCouncil:
    def __init__(
        self, gateway: Gateway, policy: ModelPolicy, purpose_prefix: str = "", strategy: Strategy | None = None
    ) -> None:
        strategy = strategy or Strategy()
        self._personas, self._seats = strategy.personas, strategy.seats
        self._gateway, self._policy, self._prefix = gateway, policy, purpose_prefix
        self.label = {1: "llm-single-family", 2: "llm-two-family"}.get(policy.debate_families, "llm")

    def _question(
        self,
        role: Role,
        agent: str,
        purpose: str,
        about: PromptContext,
        instructions: str,
        prompt: str,
        schema: type[T],
    ) -> Question[T]:
        is_deep = role not in _QUICK_ROLES or bool(self._prefix)
        return Question(
            self._policy.pin(role),
            agent,
            self._prefix + purpose,
            about.session,
            about.ticker,
            instructions,
            prompt,
            schema,
            is_deep,
        )

    def screen(self, _snapshots: pa.Table, contexts: PromptContexts) -> pa.Array:
        cases = [exhibits(case, with_documents=False) for case in contexts()]
        questions = [
            self._question(
                "screen",
                name,
                "screen",
                case,
                prompts.SCREEN,
                f"{case.snapshot_text()}\n{brief(persona)}",
                citing(Vote, case),
            )
            for case in cases
            for name, persona in self._personas.items()
        ]
        answers = iter(self._gateway.ask(questions))
        votes = [[{"persona": name} | _vote(next(answers), case) for name in self._personas] for case in cases]
        return pa.array(votes, tables.SCREEN.schema.field("persona_votes").type)

    def sentiment(self, contexts: PromptContexts) -> list[Sentiment]:
        cases = [case for case in contexts() if case.documents] if "sentiment" in self._policy.seats else []
        questions = [
            self._question(
                "sentiment",
                "sentiment",
                "sentiment",
                case,
                prompts.SENTIMENT,
                ("" if case.is_anonymous else f"{case.ticker}\n") + case.headlines_text(),
                citing(Mood, only(case, case.documents)),
            )
            for case in cases
        ]
        return [_sentiment(answer, case) for answer, case in zip(self._gateway.ask(questions), cases, strict=True)]

    def debate(self, _snapshots: pa.Table, contexts: PromptContexts) -> list[list[Ballot]]:
        debates = [Debate(exhibits(case), self._seats) for case in contexts()]
        for round_ in ROUNDS:
            turns = [(debate, seat) for debate in debates for seat in debate.speakers(round_)]
            questions = [
                self._question(
                    seat,
                    seat,
                    round_,
                    debate.context,
                    prompts.DEBATE,
                    debate.prompt(seat, round_),
                    citing(Stance, debate.shown(round_)),
                )
                for debate, seat in turns
            ]
            for (debate, seat), answer in zip(turns, self._gateway.ask(questions), strict=True):
                debate.hear(seat, round_, answer)
        return [[debate.ballot(seat, self._policy.pin(seat)) for seat in SEATS] for debate in debates]

    def sources(self, _snapshots: pa.Table, contexts: PromptContexts, _debates: object) -> list[Sources]:
        return [Sources(case.numbers | case.labels, case.documents) for case in contexts()]

    def judge(self, contexts: PromptContexts, transcripts: Callable[[], list[str]]) -> list[tuple[str, str]] | None:
        if "judge" not in self._policy.seats:
            return None
        questions = [
            self._question(
                "judge",
                "judge",
                "judge",
                case,
                prompts.JUDGE,
                f"{case.snapshot_text()}\n{case.headlines_text()}\n{said}",
                Ruling,
            )
            for case, said in zip(contexts(), transcripts(), strict=True)
        ]
        return [_ruling(answer) for answer in self._gateway.ask(questions)]


def _ruling(answer: Ruling | Failure) -> tuple[str, str]:
    if not isinstance(answer, Failure):
        return answer.flag, " ".join(answer.explanation.split())
    # As with a seat, a doubt about ethics counts even in a reply that is otherwise unusable.
    return "ethics_unclear" if re.search(r"(?i)flag\W*ethics_unclear", answer.reply) else f"no ruling: {answer}", ""


def _vote(answer: Vote | str, shown: PromptContext) -> dict[str, Any]:
    counts, reason = (False, f"NO_VOTE: {answer}") if isinstance(answer, str) else reasoning(answer, shown)
    if isinstance(answer, str) or not counts:
        return {"signal": "hold", "confidence": 0.0, "reasoning": reason}
    return {"signal": answer.signal, "confidence": answer.confidence, "reasoning": reason}


def _sentiment(answer: Mood | str, case: PromptContext) -> Sentiment:
    about = {"session": case.session, "ticker": case.ticker, "document_count": len(case.documents)}

    def unusable(reason: str) -> Sentiment:
        unrated = {"sentiment_status": "UNUSABLE", "sentiment_label": None, "sentiment_score": None}
        return Sentiment.model_validate(about | unrated | {"evidence_spans": [], "failure": reason})

    if isinstance(answer, str):
        return unusable(answer)
    cited = dict.fromkeys(resolve(span.source, case).source for span in answer.spans)
    if not cited.keys() <= case.documents.keys():
        return unusable("it cites a document that it was not shown")
    if answer.score * {"positive": 1, "negative": -1}.get(answer.label, 0) < 0:
        return unusable("its score contradicts its label")
    spans = [{"doc_id": doc_id, "quote": case.documents[doc_id]} for doc_id in cited]
    rated = {"sentiment_status": "PASS", "sentiment_label": answer.label, "sentiment_score": answer.score}
    return Sentiment.model_validate(about | rated | {"evidence_spans": spans, "failure": None})
