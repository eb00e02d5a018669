"""The point-in-time snapshot and its quality gates."""
