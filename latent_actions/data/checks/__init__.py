"""Checking recordings against themselves and against an environment, before anything learns from them."""
