"""A key figure, and the parts of queries that several roles share."""

from typing import Any, NamedTuple

from agency_assets.core.contracts.reports import Unit


class Figure(NamedTuple):
    name: str
    unit: Unit
    goal: tuple[Any, ...]
    """A comparison with its bound or bounds; empty for a figure that is only watched."""
    definition: str
    query: str | None = None
    why_none: str = "Nothing of the kind has been recorded yet."
    min_sample: int = 1


def mean_of(value: str, rows: str) -> str:
    """The mean of a condition is the share of rows that meet it."""
    return f"select avg(({value})::double), count({value}) from {rows}"


def median_of(value: str, rows: str) -> str:
    return f"select median({value}), count({value}) from {rows}"


def count_of(condition: str, rows: str) -> str:
    return f"select count(*) filter ({condition}), count(*) from {rows}"


def verdicts_of(*checks: str) -> str:
    return f"check_verdicts where list_contains({list(checks)}, check_name)"


def cards_of(*kinds: str) -> str:
    """Each card that was answered or lapsed, in its last state."""
    return f"""(
        select arg_max(body->>'status', seq) as status, max((body->>'seconds_to_answer')::double) as seconds,
            bool_or((body->>'is_rubber_stamp')::bool) as is_rubber_stamp
        from (from records where kind = 'Card') where list_contains({list(kinds)}, body->>'kind') group by body->>'id'
    ) where status not in ('pending', 'withdrawn')"""


BUYS = """(
    select trace_id, sum((body->>'qty')::int) as bought from records
    where kind = 'Posting' and (body->>'kind') = 'buy' and trace_id is not null group by trace_id
) left join (
    select trace_id, arg_max((body->>'$.order.qty')::int, seq) as ordered, max(body->>'approved_by') as approver
    from records where kind = 'Entry' group by trace_id
) using (trace_id)"""
NO_CALLS = "No model has been asked; the rule council costs nothing."
NO_CARDS = "No such card has been answered or has lapsed; a replay approves automatically."
UNTIMED = "The home does not store both of the moments."
