"""Every look at a signal, and what it costs a strategy that adopts it. Each call is a file of its own."""

import json
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import NamedTuple

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.validation import Look
from agency_assets.core.expression import parse
from agency_assets.core.ids import digest
from agency_assets.core.policy.strategy import Strategy
from agency_assets.replay.expression_forms import Form, contains, form_of, ranking_part
from resources.storage.lake import ParquetLake


class Cost(NamedTuple):
    """What earlier looks take from a strategy."""

    expressions: list[str]
    """Those that it adopted."""
    seen: set[date]
    tries: int
    """All that it was picked from. 0 if it adopted none."""


def all_looks(lake: ParquetLake) -> list[Look]:
    return [Look.model_validate(row) for row in lake.everything(tables.LOOKS).sort_by("looked_at").to_pylist()]


def keep(lake: ParquetLake, looks: Sequence[Look]) -> None:
    if looks:
        lake.archive(tables.LOOKS, looks[0].look_id, tables.LOOKS.from_rows(looks))


def count_tries(looks: Iterable[Look]) -> int:
    """Another range is another try, since a range can be picked for its result too."""
    return len({(one.form, one.first_session, one.last_session) for one in looks})


def stored_form(expression: str, strategy: Strategy) -> str:
    return json.dumps(form_of(ranking_part(parse(expression, strategy.features))), separators=(",", ":"))


def rules_of(strategy: Strategy) -> dict[str, Form]:
    """The form of its rank, each feature and each criterion, by a hash of how it is used."""
    voices = (*strategy.personas.values(), *strategy.seats.values())
    uses = [
        ("rank_by", strategy.rank_by),
        *(("feature", name) for name in strategy.features),
        *((f"criterion {one.bad} {one.good}", one.field) for voice in voices for one in voice.criteria),
    ]
    forms = ((use, form_of(parse(text, strategy.features))) for use, text in uses)
    return {digest(use + json.dumps(form))[:16]: form for use, form in forms}


def rules_using(form: str, rules: dict[str, Form]) -> list[str]:
    part = json.loads(form)
    return [name for name, whole in rules.items() if contains(whole, part)]


def cost_of(looks: Sequence[Look], strategy: Strategy, on_record_at: datetime) -> Cost:
    """The default strategy's rules were written before any home's looks, so they adopt none."""
    defaults = rules_of(Strategy())
    rules = {name: form for name, form in rules_of(strategy).items() if name not in defaults}
    earlier = [one for one in looks if one.looked_at <= on_record_at]
    adopted = [one for one in earlier if set(rules_using(one.form, rules)) - set(one.in_use_as)]
    spans = {(one.first_session, one.seen_through) for one in adopted}
    seen = {session for span in spans for session in nyse().between(*span)}
    return Cost(list(dict.fromkeys(one.expression for one in adopted)), seen, count_tries(earlier) if adopted else 0)
