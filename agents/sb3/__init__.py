"""Policies and algorithms that start from a decoded policy, and their checkpoints."""
