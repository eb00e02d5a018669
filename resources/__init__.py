"""All outside I/O: the home, the lake, the ledger and the broker."""
