"""Fetching what is new from the providers."""
