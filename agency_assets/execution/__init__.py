"""Sizing, the order gate, exits and the replay."""
