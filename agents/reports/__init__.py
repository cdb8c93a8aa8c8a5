"""The HTML page behind `latent-actions report`: one module for each part of it."""
