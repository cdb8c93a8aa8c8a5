"""Giving an agent the environment in the form that it expects."""
