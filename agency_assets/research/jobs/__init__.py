"""Connects the research rules to a home."""
