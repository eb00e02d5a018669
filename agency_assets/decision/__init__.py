"""The CIO, who turns three ballots into one decision."""
