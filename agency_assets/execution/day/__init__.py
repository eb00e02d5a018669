"""The trading day, which puts entries, exits and the account together."""
