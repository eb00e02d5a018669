"""What acts: the replay, and the duties of a paper day."""
