"""A peer: a plain ATR-bracket strategy on NautilusTrader. Runs in that library's own environment.

It takes each speed-up that the library's documentation names: no logging, no analysis, bars built from
arrays, and one sort at the end. Usage: python nautilus_strategy.py BARS.parquet
"""

import json
import sys

import numpy as np
import pandas as pd
from nautilus_trader.backtest.engine import BacktestEngine, BacktestEngineConfig
from nautilus_trader.config import LoggingConfig
from nautilus_trader.indicators import AverageTrueRange, SimpleMovingAverage
from nautilus_trader.model import Bar, BarType, Money, Venue
from nautilus_trader.model.currencies import USD
from nautilus_trader.model.enums import AccountType, OmsType, OrderSide
from nautilus_trader.test_kit.providers import TestInstrumentProvider
from nautilus_trader.trading.strategy import Strategy

# Sized so that it makes about as many trades as Agency does.
MAX_POSITIONS, POSITION_USD, HOLDING_BARS = 16, 5_000, 7


class AtrBracket(Strategy):
    """Buys a close that crosses above its 50-bar mean, with a stop 2 ATR below and a target 4 ATR above."""

    def __init__(self, bar_types):
        super().__init__()
        self.indicators = {bar_type: (AverageTrueRange(14), SimpleMovingAverage(50)) for bar_type in bar_types}
        self.was_above, self.bars_held, self.trades = {}, {}, 0

    def on_start(self):
        for bar_type, indicators in self.indicators.items():
            for indicator in indicators:
                self.register_indicator_for_bars(bar_type, indicator)
            self.subscribe_bars(bar_type)

    def on_bar(self, bar):
        atr, mean = self.indicators[bar.bar_type]
        if not mean.initialized:
            return
        name, close = bar.bar_type.instrument_id, bar.close.as_double()
        was_above = self.was_above.get(name, True)
        self.was_above[name] = is_above = close > mean.value
        if name in self.bars_held:
            self.bars_held[name] += 1
            if self.bars_held[name] == HOLDING_BARS:
                self.cancel_all_orders(name)
                self.close_all_positions(name)
        elif (
            is_above and not was_above and len(self.bars_held) < MAX_POSITIONS and 2 * atr.value < close < POSITION_USD
        ):
            self.buy(self.cache.instrument(name), close, atr.value)

    def buy(self, instrument, close, atr):
        orders = self.order_factory.bracket(
            instrument_id=instrument.id,
            order_side=OrderSide.BUY,
            quantity=instrument.make_qty(POSITION_USD // close),
            sl_trigger_price=instrument.make_price(close - 2 * atr),
            tp_price=instrument.make_price(close + 4 * atr),
        )
        self.submit_order_list(orders)

    def on_position_opened(self, event):
        self.bars_held[event.instrument_id] = 0

    def on_position_closed(self, event):
        self.bars_held.pop(event.instrument_id, None)
        self.trades += 1


def main():
    engine = BacktestEngine(BacktestEngineConfig(logging=LoggingConfig(bypass_logging=True), run_analysis=False))
    engine.add_venue(Venue("XNYS"), OmsType.NETTING, AccountType.CASH, [Money(100_000, USD)], base_currency=USD)
    frame, bar_types = pd.read_parquet(sys.argv[1]), []
    for ticker, rows in frame.groupby("ticker"):
        engine.add_instrument(instrument := TestInstrumentProvider.equity(ticker, "XNYS"))
        bar_types.append(bar_type := BarType.from_str(f"{instrument.id}-1-DAY-LAST-EXTERNAL"))
        columns = (rows[name].to_numpy(float, copy=True) for name in ("open", "high", "low", "close", "volume"))
        stamps = rows["closed_at"].to_numpy("datetime64[ns]").astype(np.uint64)
        engine.add_data(Bar.from_raw_arrays_to_list(bar_type, 2, 0, *columns, stamps, stamps), sort=False)
    engine.sort_data()
    engine.add_strategy(strategy := AtrBracket(bar_types))
    engine.run()
    print(json.dumps({"bars": len(frame), "trades": strategy.trades}))


if __name__ == "__main__":
    main()
