"""Damages each kind of file in a replay home and a paper home, uses the home, and repairs it."""
