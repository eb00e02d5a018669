"""The 08:00 plan."""
