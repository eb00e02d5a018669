"""The figures that both the universe and the snapshot need."""

import numpy as np

from agency_assets.core.arrays import Array
from agency_assets.market.fundamentals import Fundamentals
from agency_assets.market.indicators import Indicators
from agency_assets.market.market import Cells, Market


def liquidity_figures(market: Market, fundamentals: Fundamentals, cells: Cells) -> dict[str, Array]:
    # Dividing the factors first leaves the close untouched, to the bit, unless a split came since.
    price = cells.latest(market.traded_close) * (cells.latest(market.bar_factor) / cells.price_factor)
    dollar_volume = Indicators(market, cells).mean_of_magnitudes(market.traded_close * market.traded_volume, period=20)
    figures = {
        "last_price": price,
        "adv_usd_20d": cells.latest(dollar_volume),
        "market_cap_usd": price * fundamentals.shares(cells),
    }
    return {name: np.where(cells.has_price, figure, np.nan) for name, figure in figures.items()}
