"""Who may be traded: the ethics, theme and liquidity gates."""
