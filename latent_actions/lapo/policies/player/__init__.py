"""The policy network for images whose player stage 1 has found, and the way that it is trained."""
