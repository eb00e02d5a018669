"""Channels to the operator."""
