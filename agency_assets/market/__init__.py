"""Point-in-time reads of the raw tables."""
