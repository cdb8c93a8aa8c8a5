"""Safe writing, locks, weights, fingerprints and resuming."""
