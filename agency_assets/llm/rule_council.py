"""The council that needs no model: each voice is a weighted score over snapshot fields."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core.arrays import Array, first_label, lists, values
from agency_assets.core.contracts.council import SEATS, Ballot, Seat, Sentiment
from agency_assets.core.own_columns import field_values
from agency_assets.core.policy.strategy import Strategy
from agency_assets.core.policy.voices import Criterion
from agency_assets.llm import rulebook
from agency_assets.llm.council import Sources
from agency_assets.llm.debate import divergence
from agency_assets.llm.rule_wording import seat_arguments, strongest_claim, vote_reasons

NO_DATA = "INSUFFICIENT_DATA"
_SIGNALS = ("skip", "hold", "buy")


class _View:
    """One voice's criteria, scored on each row. Arrays have a column per criterion."""

    def __init__(self, criteria: Sequence[Criterion], snapshots: pa.Table) -> None:
        self.criteria = criteria
        self.facts = np.array([field_values(snapshots, criterion.field) for criterion in criteria], float).T
        bad, good, weight = np.array([(rule.bad, rule.good, rule.weight) for rule in criteria]).T
        self.points = (2 * (self.facts - bad) / (good - bad) - 1).clip(-1, 1) * weight
        # One criterion after another, so that a row's sum does not depend on the rows beside it.
        is_known = ~np.isnan(self.points)
        known_weight = reduce(np.add, (is_known * weight).T)
        self.evidence = known_weight / weight.sum()
        self.score = reduce(np.add, np.where(is_known, self.points, 0).T, 0.0) / np.maximum(known_weight, 1e-9)

    def confidence(self, score: Array) -> Array:
        return np.asarray((0.5 + 0.5 * np.abs(score).clip(0, 1) * self.evidence).round(3))

    @property
    def abstains(self) -> Array:
        return np.asarray(self.evidence < rulebook.MIN_EVIDENCE)

    def vote(self) -> tuple[Array, Array]:
        """A persona's stance and confidence."""
        score = np.where(self.abstains, 0.0, self.score)
        return _stance(score), self.confidence(score)


def _stance(score: Array) -> Array:
    return np.asarray((score >= rulebook.CONVICTION).astype(int) - (score <= -rulebook.CONVICTION))


class RuleBallots(NamedTuple):
    """The debates without their words. Each array but `rounds` has a row per seat and a column per ticker."""

    stance: Array
    confidence: Array
    extreme_risk: Array
    has_arguments: Array
    rounds: Array

    def of(self, ticker: int) -> list[dict[str, Any]]:
        """What the CIO weighs of one ticker's debate_thesis rows. A rule cites the very number that it scored."""
        signals = [_SIGNALS[stance + 1] for stance in self.stance[:, ticker].tolist()]
        fixed = {"model_version": rulebook.VERSION, "failure": None, "ethics_flag": False, "unsupported_claim_count": 0}
        shared = fixed | {"debate_divergence_score": divergence(signals)}
        return [
            shared
            | {
                "seat": seat,
                "final_signal": signals[index],
                "confidence_raw": self.confidence.item(index, ticker),
                "extreme_risk": self.extreme_risk.item(index, ticker),
                "source_coverage_rate": float(self.has_arguments.item(index, ticker)),
            }
            for index, seat in enumerate(SEATS)
        ]


class RuleCouncil:
    label = "rules"

    def __init__(self, strategy: Strategy | None = None) -> None:
        strategy = strategy or Strategy()
        self._personas, self._seats, self._features = strategy.personas, strategy.seats, strategy.features

    def screen(self, snapshots: pa.Table, _dossiers: object) -> pa.Array:
        votes = pa.concat_arrays(
            [scored_votes(name, persona.criteria, snapshots) for name, persona in self._personas.items()]
        )
        by_ticker = np.arange(len(votes)).reshape(len(self._personas), -1).T.ravel()
        return lists(np.full(len(snapshots), len(self._personas)), votes.take(by_ticker))

    def sentiment(self, _dossiers: object) -> list[Sentiment]:
        return []

    def judge(self, _dossiers: object, _transcripts: object) -> None:
        return None

    @property
    def fields(self) -> list[str]:
        """Those of the snapshot that `stances` and `ballots` read."""
        voices = (*self._personas.values(), *self._seats.values())
        named = {"atr_pct", "vix_level", *(rule.field for voice in voices for rule in voice.criteria)}
        return sorted({"own_features" if name in self._features else name for name in named})

    def stances(self, snapshots: pa.Table) -> tuple[Array, Array]:
        """The votes without their words: stances and confidences, with a column per persona."""
        votes = [_View(persona.criteria, snapshots).vote() for persona in self._personas.values()]
        return np.column_stack([one[0] for one in votes]), np.column_stack([one[1] for one in votes])

    def ballots(self, snapshots: pa.Table) -> RuleBallots:
        return self._argue(snapshots)[0]

    def debate(self, snapshots: pa.Table, _dossiers: object) -> list[list[Ballot]]:
        cast, views, opening, final = self._argue(snapshots)
        seats = [
            _ballots(seat, views[seat], opening[index], final[index], cast.rounds, cast.extreme_risk[index])
            for index, seat in enumerate(SEATS)
        ]
        return [list(ballots) for ballots in zip(*seats, strict=True)]

    def best_and_worst(self, snapshot: pa.Table) -> tuple[str | None, str | None]:
        """For one row: the bull's best point, and the worst of all that the seats weigh."""
        bull = _View(self._seats["bull"].criteria, snapshot)
        every = _View([rule for seat in SEATS for rule in self._seats[seat].criteria], snapshot)
        best, other, worst = (
            strongest_claim(view.criteria, view.facts, view.points, side)
            for view, side in ((bull, 1), (every, 1), (every, -1))
        )
        return best or other, worst

    def _argue(self, snapshots: pa.Table) -> tuple[RuleBallots, dict[Seat, _View], Array, Array]:
        """With each seat's view, and its opening and final scores."""
        views = {seat: _View(self._seats[seat].criteria, snapshots) for seat in SEATS}
        opening = np.array([views[seat].score + self._seats[seat].bias for seat in SEATS])
        rebutted = _concede(opening)
        diverges = np.ptp(_stance(rebutted), axis=0) > 0
        final = np.where(diverges, _concede(rebutted), rebutted)
        is_extreme = (values(snapshots, "atr_pct") >= rulebook.EXTREME_ATR_PCT) | (
            values(snapshots, "vix_level") >= rulebook.EXTREME_VIX
        )
        cast = RuleBallots(
            stance=_stance(final),
            confidence=np.array([views[seat].confidence(score) for seat, score in zip(SEATS, final, strict=True)]),
            extreme_risk=np.array([is_extreme & (seat == "risk") for seat in SEATS]),
            has_arguments=np.array([views[seat].evidence > 0 for seat in SEATS]),
            rounds=2 + diverges,
        )
        return cast, views, opening, final

    def sources(self, snapshots: pa.Table, _dossiers: object, debates: list[list[Ballot]]) -> list[Sources]:
        """Only the cited fields. It cites no headline, and whole prompt contexts would add seconds to a replay."""
        cited = {argument.source for ballots in debates for ballot in ballots for argument in ballot.arguments}
        rows = snapshots.select(sorted(cited & set(snapshots.column_names) | {"session"})).to_pylist()
        own = {name: field_values(snapshots, name) for name in cited & self._features.keys()}
        return [Sources(row | {name: own[name][place] for name in own}, {}) for place, row in enumerate(rows)]


def _concede(scores: Array) -> Array:
    others = (scores.sum(axis=0) - scores) / (len(scores) - 1)
    return np.asarray(scores + rulebook.CONCESSION * (others - scores))


def scored_votes(persona: str, criteria: Sequence[Criterion], snapshots: pa.Table) -> pa.Array:
    view = _View(criteria, snapshots)
    stance, confidence = view.vote()
    return pa.StructArray.from_arrays(
        [
            pa.repeat(persona, len(stance)),
            first_label({"buy": stance > 0, "sell": stance < 0}, "hold").cast(pa.string()),
            pa.array(confidence),
            pc.if_else(view.abstains, NO_DATA, vote_reasons(criteria, view.facts, view.points)),
        ],
        ["persona", "signal", "confidence", "reasoning"],
    )


def _ballots(seat: Seat, view: _View, opening: Array, final: Array, rounds: Array, is_extreme: Array) -> list[Ballot]:
    signal = np.array(_SIGNALS, dtype=object)
    columns: dict[str, Any] = {
        "debate_rounds_used": rounds.tolist(),
        "opening_signal": signal[_stance(opening) + 1],
        "final_signal": signal[_stance(final) + 1],
        "confidence_raw": view.confidence(final).tolist(),
        "extreme_risk": is_extreme.tolist(),
        "arguments": seat_arguments(view.criteria, view.facts, view.points, opening, rounds),
    }
    fixed = {"seat": seat, "model_family": RuleCouncil.label, "model_version": rulebook.VERSION, "ethics_flag": False}
    rows = zip(*columns.values(), strict=True)
    return [Ballot.model_validate(dict(zip(columns, row, strict=True)) | fixed) for row in rows]
