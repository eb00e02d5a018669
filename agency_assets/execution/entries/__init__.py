"""From a planned buy to its fill."""
