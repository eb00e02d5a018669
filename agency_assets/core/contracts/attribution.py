"""Where the money went. Each row names the sessions that it covers."""

from datetime import date
from typing import Literal

from agency_assets.core.schema import Model, col


class RangeRow(Model):
    first_session: date = col("The first session that is covered.")
    last_session: date = col("The last one. A paper home may have traded since.")


class BridgeStep(RangeRow):
    """One step from the benchmark's profit to the account's. Together they are the account's profit."""

    step: int = col("Its place in the bridge.", ge=1)
    name: str = col("benchmark, idle_cash, universe, selection, sizing, exits, costs, and other if there is any.")
    usd: float = col("What it adds to the step before.")
    points: float = col("usd in per cent of the opening NAV plus deposits.")
    low_usd: float | None = col("The lower end of its 95 % interval; null where it has none.")
    high_usd: float | None = col("The upper end.")
    total_usd: float = col("The profit of the account that this step arrives at.")
    account: str = col("That account, in words.")


class StageReturn(RangeRow):
    """What the picks of one stage or voice went on to return over one horizon, against their session's universe."""

    kind: Literal["stage", "persona", "seat", "operator"] = col("Who picked. A persona or seat picks by voting buy.")
    name: str = col("The stage, persona or seat, or rejected, unanswered or overrides.")
    horizon: int = col("From a session's open to this close, its own being the first.", ge=1)
    picks: int = col("Picks whose return is known.", ge=0)
    sessions: int = col("Sessions with such a pick. Each counts once in the means.", ge=0)
    mean_return: float | None = col("With dividends, before costs; 0.01 is 1 %. Null without picks.")
    excess_return: float | None = col("The same, less the universe's. Null for the universe itself.")
    low: float | None = col("The lower end of its 95 % interval; null if there are too few sessions.")
    high: float | None = col("The upper end.")
    t_stat: float | None = col("Newey-West t of excess_return.")
    p_value: float | None = col("Two-sided, and not corrected for the number of groups.")


class RulePrice(RangeRow):
    """What the shares that one rule sold, or kept from being bought, would have made before costs."""

    rule: str = col("An exit reason, or a cut of an entry's size.")
    count: int = col("Its sales, or the entries that it cut.", ge=0)
    trims: int = col("The sales that left shares in the position.", ge=0)
    amount_usd: float = col("What it sold, or kept from being bought.")
    counterfactual: str = col("What is assumed in its place.")
    forgone_usd: float | None = col("What that would have made. Above 0, the rule cost money. Null for a delisting.")
    points: float | None = col("forgone_usd in per cent of the opening NAV plus deposits.")
    low_usd: float | None = col("The lower end of its 95 % interval; null if there are too few cases.")
    high_usd: float | None = col("The upper end.")
    beyond_universe_usd: float | None = col("For an exit: forgone_usd, less what the universe made of those dollars.")


class OrderLimit(RangeRow):
    """One planned buy, and the limit that set its size."""

    session: date = col("The session of the plan.")
    ticker: str = col("The symbol.")
    trace_id: str = col("Joins it to its decision and trade.")
    limit_name: str = col("The limit that set the last size. unrecorded if an earlier release shrank it at entry.")
    planned_limit: str | None = col("The tightest limit at 08:00; null for an override, which has no stored plan.")
    planned_shares: int | None = col("Shares at 08:00.", ge=0)
    shares: int = col("Shares after the second sizing, on the fresh price.", ge=0)
    cuts: str = col("The cuts that were applied after the limit at 08:00, separated by commas.")
    bought_usd: float = col("Paid for the shares; 0 if none were bought.", ge=0)
