"""Stage 3: from latent actions to real ones."""
