"""A peer: the plain ATR bracket of `nautilus_strategy.py`, on PyBroker. Runs in that library's own environment.

The signals come with the bars, as custom columns. Numba's cache is warm from an earlier run, and there is neither
logging nor a bootstrap. Usage: python pybroker_strategy.py BARS.parquet
"""

import json
import sys
import time

import pandas as pd
import pybroker

# Sized so that it makes about as many trades as Agency does.
MAX_POSITIONS, POSITION_USD, HOLDING_BARS = 16, 5_000, 7


def atr_bracket(ctx):
    if ctx.is_signal[-1] and not ctx.long_pos() and ctx.close[-1] < POSITION_USD:
        ctx.buy_shares = POSITION_USD // ctx.close[-1]
        ctx.buy_fill_price = pybroker.PriceType.OPEN
        ctx.stop_loss, ctx.stop_profit, ctx.hold_bars = 2 * ctx.atr[-1], 4 * ctx.atr[-1], HOLDING_BARS


def main():
    started, processor = time.perf_counter(), time.process_time()
    pybroker.disable_logging()
    pybroker.disable_progress_bar()
    pybroker.register_columns("is_signal", "atr")
    bars = pd.read_parquet(sys.argv[1]).rename(columns={"ticker": "symbol", "closed_at": "date"})
    config = pybroker.StrategyConfig(initial_cash=100_000, max_long_positions=MAX_POSITIONS)
    strategy = pybroker.Strategy(bars, bars["date"].min(), bars["date"].max(), config)
    strategy.add_execution(atr_bracket, bars["symbol"].unique().tolist())
    trades = len(strategy.backtest().trades)
    times = {"run_seconds": time.perf_counter() - started, "run_cpu_seconds": time.process_time() - processor}
    print(json.dumps({name: round(seconds, 1) for name, seconds in times.items()} | {"trades": trades}))


if __name__ == "__main__":
    main()
