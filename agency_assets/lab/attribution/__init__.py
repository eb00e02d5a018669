"""Where the money went: the bridge from the benchmark, the stages of the funnel, and the price of each rule."""
