"""The research assistant: checked reports on any ticker. Nothing here can place, block or change an order."""
