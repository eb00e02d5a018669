"""Keeping a home's list of candidates."""
