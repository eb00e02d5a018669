"""What the strategy must show before it earns a GO."""

from typing import Annotated

from pydantic import Field

from agency_assets.core.policy.setting import setting
from agency_assets.core.policy.trading import LONGEST_HOLD
from agency_assets.core.schema import Model

SLIPPAGE_LEVELS = (0.0005, 0.001, 0.002, 0.005, 0.01)
CONSERVATIVE_SLIPPAGE = 0.002
Positive = Annotated[float, Field(gt=0)]


class ValidationPolicy(Model):
    """The validator. Its limits can be tightened, but not loosened. New points of the grid count as trials."""

    train_sessions: int = setting(504, "Two years on which a fold chooses its parameters.", within=(60, 5000), ge=60)
    purge_sessions: int = setting(10, "Dropped after them, as their trades are still open.", within=(10, 250), ge=10)
    embargo_sessions: int = setting(
        10, "And these too, as returns next to each other are related.", within=(10, 250), ge=10
    )
    test_sessions: int = setting(
        126, "Half a year on which the choice is tested. Tests never overlap.", within=(20, 2500), ge=20
    )
    sweep_holding_sessions: list[Annotated[int, Field(ge=1, le=LONGEST_HOLD)]] = setting(
        [3, 5, 7, 10, 15, 20],
        "The sweep tries each holding limit with each stop and target.",
        within=(1, LONGEST_HOLD),
        max_length=12,
    )
    sweep_stop_atr: list[Positive] = setting(
        [1.5, 2.0, 3.0], "Stop distances, in ATR.", within=(0.25, 10), max_length=12
    )
    sweep_target_r: list[Positive] = setting(
        [2.0, 3.0], "Targets, in stop distances.", within=(0.25, 20), max_length=12
    )
    max_pbo: float = setting(0.2, "The limit of PBO, and of the probability of an out-of-sample loss.", gt=0, le=0.2)
    alpha: float = setting(0.05, "The chance of a false GO that all review dates share.", gt=0, le=0.05)
    min_dsr: float = setting(
        0.95, "The deflated Sharpe ratio's limit, once the sample is long enough.", within=(0.95, 0.9999), ge=0.95, lt=1
    )
    dsr_sessions: int = setting(750, "With fewer out-of-sample sessions, that ratio only informs.", ge=1, le=750)
    max_bear_loss_pct: float = setting(
        0.05, "Trailing momentum by up to this a year is neutral in a bear market.", ge=0, le=0.05
    )
    max_missing_bars_pct: float = setting(0.02, "With more gaps in the prices, no figure is trusted.", ge=0, le=0.02)
    min_paper_days: int = setting(90, "Calendar days of paper trading under one strategy.", ge=90, le=1830)
    min_paper_trades: int = setting(30, "Closed paper trades under it.", within=(30, 10_000), ge=30)
    model_review: bool = setting(False, "Lets the three debaters read the figures. They can only tighten the verdict.")
