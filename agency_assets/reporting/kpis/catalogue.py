"""The key figures of the eleven roles. Each query gives a value and the size of its sample."""

from agency_assets.reporting.kpis import council, market, oversight, trading

CATALOGUE = {
    "universe": market.UNIVERSE,
    "data": market.DATA,
    "screen": council.SCREEN,
    "debate": council.DEBATE,
    "cio": council.CIO,
    "risk": trading.RISK,
    "execution": trading.EXECUTION,
    "exits": trading.EXITS,
    "compliance": oversight.COMPLIANCE,
    "validation": oversight.VALIDATION,
    "operations": oversight.OPERATIONS,
}
