"""Latent action policy learning: latent actions, a policy over them, and a decoder to real actions."""
