"""Approvals, and the proof that history is intact."""
