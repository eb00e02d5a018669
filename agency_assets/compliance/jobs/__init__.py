"""Builds the tax lines and the key figures from a home. Nothing here sends anything."""
