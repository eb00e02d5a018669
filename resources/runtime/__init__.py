"""The clock, logs, secrets and processes."""
