"""What fine-tuning takes from the recordings: a reward, actions to clone, and a distance to be judged by."""
