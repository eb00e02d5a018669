"""Keeps a paper home running."""
