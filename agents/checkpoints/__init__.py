"""Playing the checkpoints of any Stable-Baselines3 algorithm and version, as they were trained."""
