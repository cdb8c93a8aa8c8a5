"""A grid of training runs: its file, its folder and its table."""
