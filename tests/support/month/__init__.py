"""A month of paper trading through the real sensors, on a simulated clock: what `make bench NAME=month` measures."""
