"""The speed of all but training, whose time is on the scoreboard. Run it with `--workers 1`."""
