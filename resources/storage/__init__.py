"""A home on disk: its lake, ledger, policy files, views and backups."""
