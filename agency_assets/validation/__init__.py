"""Whether the strategy has an edge: walk-forward, overfitting statistics and the verdict."""
