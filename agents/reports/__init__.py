"""The HTML page behind `latent-actions report`: one module for each part of it. The command is its only interface."""
