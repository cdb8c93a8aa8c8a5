"""Stage 1 with no structure assumed: plain networks around a categorical, VQ-VAE or continuous latent."""
