"""Contracts, policy, calendar and protocols. Imports nothing else of the project."""
