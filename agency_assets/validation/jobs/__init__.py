"""Validation on a home."""
