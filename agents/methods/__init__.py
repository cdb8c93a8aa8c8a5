"""LAPO and its baselines, each as a way from a run's inputs to a policy."""
