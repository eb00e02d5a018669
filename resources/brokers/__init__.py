"""Alpaca and the simulator."""
