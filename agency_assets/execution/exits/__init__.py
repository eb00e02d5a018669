"""When and how a position is sold."""
