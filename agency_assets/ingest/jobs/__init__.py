"""Brings files and providers' replies into a home."""
