"""Typed answers about a home, and their HTML."""
