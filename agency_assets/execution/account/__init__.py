"""The account in the ledger, kept in step with the broker."""
