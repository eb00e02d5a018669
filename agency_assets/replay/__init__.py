"""The chain over history, into a home or on a scratch ledger."""
