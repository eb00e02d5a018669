"""Calls to language models, and what they cost."""
