"""Scores against the truth, and checks that need no labels."""
