"""Descriptions of what changed in a step, which need no labels and no gradient steps."""
