"""Reading Discrete actions in recordings: candidates are cross-validated on the labels, and the best are blended."""
