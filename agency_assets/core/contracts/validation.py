"""What the validator found, and its verdict. An edge is a daily net return less that of exposure-matched momentum."""

from datetime import date, datetime
from typing import Literal

from agency_assets.core.contracts.account import Trade
from agency_assets.core.contracts.common import SessionRow
from agency_assets.core.schema import Model, col

Verdict = Literal["NO_GO", "CONDITIONAL_GO", "GO"]
Finding = Literal["unsound", "evidence_against", "too_early", "edge_unproven", "edge_shown"]
Sample = Literal["out_of_sample", "in_and_out_of_sample", "paper"]


class Performance(Model):
    """Sharpe ratios here are per year."""

    name: str
    """A, B, C, C_walk_forward, D, D_matched or the benchmark's ticker."""
    description: str
    sessions: int
    total_return: float
    yearly_return: float
    sharpe: float | None
    max_drawdown: float
    mean_exposure: float
    yearly_edge: float | None
    sharpe_difference_pvalue: float | None
    diebold_mariano_pvalue: float | None
    sample: Sample | None = None


class Day(Model):
    session: date
    traded: float
    momentum: float
    matched_momentum: float
    benchmark: float | None


class Fold(Model):
    train_from: date
    train_to: date
    test_from: date
    test_to: date
    chosen: str
    in_sample_yearly_edge: float
    out_of_sample_yearly_edge: float
    traded_yearly_edge: float


class SlippageLevel(Model):
    slippage: float
    yearly_return: float
    matched_momentum_yearly_return: float
    yearly_edge: float


class Period(Model):
    name: str
    sessions: int
    traded_return: float
    matched_momentum_return: float
    benchmark_return: float | None
    traded_yearly_return: float
    yearly_edge: float | None = None


class ExitQuality(Model):
    exit_reason: str
    trades: int
    """Those that it closed. The next two figures are theirs."""
    win_rate: float | None
    mean_return: float | None
    mean_move_5d_after: float | None
    sales: int | None = None
    """With trims."""
    sold_usd: float | None = None
    share_of_sold: float | None = None


class FigureSample(Model):
    figure: str
    sample: Sample


class Bin(Model):
    low: float
    high: float
    count: int
    mean: float | None = None
    hit_rate: float | None = None


SAMPLES: dict[str, Sample] = {
    **dict.fromkeys(("edge_vs_d", "whites_rc_pvalue", "dsr", "psr", "min_track_record_years"), "out_of_sample"),
    **dict.fromkeys(("slippage_sensitivity", "regime_breakdown"), "out_of_sample"),
    **dict.fromkeys(("pbo", "probability_of_loss", "pbo_logits", "trades", "days"), "in_and_out_of_sample"),
    **dict.fromkeys(("crisis_windows", "exit_quality", "brier", "base_rate_brier", "ece"), "in_and_out_of_sample"),
    "calibration": "in_and_out_of_sample",
}
"""On history. Systems and folds carry their own labels."""


class BacktestReport(SessionRow):
    """One validation, on all data through its session. Gates judge the out-of-sample sessions, at 0.2 % slippage."""

    subject: str = col("What was judged: the rule council on history, or a set of models on paper sessions.")
    policy_hash: str = col("The policy that was judged.")
    strategy_hash: str = col("Its part that decides trades.")
    first_session: date | None = col("The first session judged; null with too little data.", default=None)
    sessions: int = col("Sessions judged.", default=0)
    out_of_sample_sessions: int = col("Those in the folds' test windows; for models, all.", default=0)
    tickers: int = col("Tickers that were ever tradable.", default=0)
    tickers_with_bars: int | None = col("Tickers of which the home has prices, tradable or not.", default=None)
    out_of_sample_from: date | None = col("The first out-of-sample session.", default=None)
    out_of_sample_to: date | None = col("The last.", default=None)
    left_out_sessions: int | None = col("Later sessions, too few for a whole fold.", default=None)
    left_out_yearly_edge: float | None = col("C's edge in them, per year.", default=None)
    samples: list[FigureSample] | None = col("For each figure below, whether it is in or out of sample.", default=None)
    trades: int = col("Closed trades of the traded system, C.", default=0)
    caveats: list[str] = col("Survivorship, and data that is missing.", default=[])
    survivorship_free: bool = col("Whether each session's universe was archived on its day.", default=False)
    archived_sessions: int | None = col("Sessions judged on the universe that was archived on their day.", default=None)
    members: int | None = col("Tickers that were in the index of universe.member_of; null without it.", default=None)
    members_without_prices: int | None = col("Those that had no bar while they were members.", default=None)
    missing_bars_pct: float | None = col("Share of bars that tradable tickers lack.", default=None)
    ethics_faults: int | None = col("Tradable rows that the ethics gate refuses.", default=None)
    look_ahead_faults: list[str] = col("Features that differ when later data is withheld.", default=[])
    lockbox_hash: str | None = col("Hash of the out-of-sample prices.", default=None)
    lockbox_uses: int = col("Strategies that have been tried on any of them.", default=0)
    unseen_sessions: int | None = col(
        "Out-of-sample sessions that no earlier strategy or adopted signal was tried on.", default=None
    )
    n_trials_logged: int = col(
        "Runs ever tried in this home that decided differently, and looks if it adopted one.", default=0
    )
    pbo: float | None = col("Probability of backtest overfitting, of the sweep's edges, by CSCV.", default=None)
    probability_of_loss: float | None = col("How often CSCV's winner has no edge out of sample.", default=None)
    whites_rc_pvalue: float | None = col("White's Reality Check, of all trials' edges.", default=None)
    dsr: float | None = col("Deflated Sharpe ratio of C's edge.", default=None)
    psr: float | None = col("Probability that the Sharpe ratio of C's edge is above 0.", default=None)
    min_track_record_years: float | None = col("Needed to show that at 95 %; null without an edge.", default=None)
    edge_vs_d: float | None = col("C's edge per year; 0.01 is 1 %.", default=None)
    approximation_correlation: float | None = col("Null, except in reports of the first release.", default=None)
    approximation_yearly_gap: float | None = col("Null, except in reports of the first release.", default=None)
    books_gap_usd: float | None = col("The most that a replay's NAV and its second books ever differ.", default=None)
    unstored_debates: int | None = col("Debates that the replays needed and the models never held.", default=None)
    cost_per_signal_usd: float | None = col("Model spend over buy decisions.", default=None)
    brier: float | None = col("Of the CIO's confidence against the five-session direction.", default=None)
    base_rate_brier: float | None = col("The same, of always stating the hit rate.", default=None)
    ece: float | None = col("Expected calibration error.", default=None)
    brier_interval: list[float] = col("Its 95 % interval.", default=[])
    ece_interval: list[float] = col("Its 95 % interval.", default=[])
    systems: list[Performance] = col("Each system over all sessions, at the policy's costs.", default=[])
    days: list[Day] = col("Daily net returns of C, D and the benchmark, at the policy's costs.", default=[])
    folds: list[Fold] = col("The walk-forward.", default=[])
    slippage_sensitivity: list[SlippageLevel] = col("C out of sample, at five levels.", default=[])
    regime_breakdown: list[Period] = col("C out of sample, by the regime known that morning.", default=[])
    crisis_windows: list[Period] = col("C in the named windows that the data covers.", default=[])
    exit_quality: list[ExitQuality] = col("C's sales by exit reason, trims included.", default=[])
    pbo_logits: list[Bin] = col("Histogram of CSCV's logits; those up to 0 are overfit.", default=[])
    calibration: list[Bin] = col("Decisions by confidence, with their mean confidence and hit rate.", default=[])

    def sample_of(self, figure: str) -> Sample:
        return next((one.sample for one in self.samples or () if one.figure == figure), SAMPLES[figure])


class VerdictGate(Model):
    name: str
    kind: Literal["integrity", "evidence", "time", "significance"]
    outcome: Literal["pass", "fail", "not_evaluated"]
    value: float | None
    comparison: Literal["<", "<=", ">", ">="]
    limit: float
    meaning: str
    sample: Sample | None = None
    """None if it judges no returns."""


class PaperResult(Model):
    """The agency's own trades, with open positions at the last close."""

    since: date
    through: date
    sessions: int
    dry_run_sessions: int
    nav_usd: float
    profit_usd: float
    week_profit_usd: float
    trades: int


class ReplayGap(Model):
    """The three parts add up to the paper profit less the replay's."""

    replay_profit_usd: float
    missed_cards: int
    missed_cards_usd: float
    timing_usd: float
    slippage_usd: float


class GoNoGo(SessionRow):
    """The verdict on one backtest_report and the paper record. It switches nothing on."""

    verdict: Verdict = col("CONDITIONAL_GO means that the edge is unproven.")
    finding: Finding = col("Why: a broken test, evidence against, too little evidence, or significance.")
    summary: str = col("The same in plain words.")
    gate_checks: list[VerdictGate] = col("Each gate, with its value and limit. Missing evidence fails.")
    blocking_reasons: list[str] = col("The gates that did not pass.")
    paper_since: date | None = col("The first paper session of the present strategy.")
    paper_trades: int = col("Its closed trades.")
    earliest_decision_date: date | None = col(
        "The next review date, or the first if paper trading began now; null once all have passed."
    )
    profit_after_model_costs_usd: float | None = col("Its paper profit, less model spend.")
    rejected_cards: int = col("Cards that the operator rejected.")
    rejected_cards_pnl_usd: float = col("What they would have made; a loss is what rejecting saved.")
    missed_cards: int = col("Cards that got no answer, or were not sent during an absence.")
    missed_cards_pnl_usd: float = col("What they would have made.")
    model_review: list[str] = col("What each reviewing model said.")
    requires_human_confirmation: bool = col("Always true.", default=True)
    auto_live_trigger: bool = col("Always false: there is no live mode.", default=False)
    paper_result: PaperResult | None = col("The account since its first plan, dry runs included.", default=None)
    replay_gap: ReplayGap | None = col("A replay of the same plans, and why the account differs.", default=None)
    replay_failure: str | None = col("Why that replay could not be made.", default=None)


class TrialDay(Model):
    session: date
    gross_return: float
    turnover: float
    exposure: float
    bought: float | None = None
    nav_usd: float | None = None


class Look(Model):
    """One look at how well an expression predicts. Nothing removes it, since it may have shaped a later strategy."""

    look_id: str = col("Unique to this look.")
    looked_at: datetime = col("When.")
    expression: str = col("As it was typed.")
    form: str = col("Its parsed form as JSON, with features expanded and without what cannot change a ranking.")
    in_use_as: list[str] = col("Hashes of the rules that already used it, in the strategy of that moment.")
    policy_hash: str = col("The policy of that moment.")
    first_session: date = col("The first session that it ranked.")
    last_session: date = col("The last session that it ranked.")
    seen_through: date = col("The last session whose prices are in its forward returns.")
    ic_1: float | None = col("The mean rank correlation with the return over 1 session.")
    ic_5: float | None = col("The same over 5 sessions.")
    ic_20: float | None = col("The same over 20 sessions.")


class Trial(Model):
    """One run of one configuration. Nothing removes it, since each that was ever tried counts against the best."""

    run_id: str = col("Hash of the policy, the code, the data and the span.")
    configuration_id: str = col("The same for runs under the same settings, whatever the code.")
    kind: Literal["sweep", "replay", "validate", "compare"] = col("What tried it.")
    description: str = col("What sets it apart.")
    policy_hash: str = col("The policy that it ran under.")
    strategy_hash: str = col("Its part that decides trades.")
    tried_at: datetime = col("When.")
    last_session: date = col("The last session that it saw.")
    trades: int | None = col("Closed trades; null in a sweep.")
    days: list[TrialDay] = col("Daily returns before costs; shares of NAV traded, held, bought; NAV. Empty in a sweep.")
    first_session: date | None = col("The first session that it saw.", default=None)
    code_version: str | None = col("The code that it ran on.", default=None)
    decisions_hash: str | None = col("Hash of what it traded, held and made in each session.", default=None)
    earnings_refusals: int | None = col("Ticker-sessions that earnings barred; null if not counted.", default=None)


class VariantTrade(Trade):
    """One closed trade of a variant that was compared. No account made it."""

    run_id: str = col("The variant's run in trials.")
