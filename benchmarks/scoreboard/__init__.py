"""What `train` makes of other people's tasks with its defaults, beside the baselines."""
