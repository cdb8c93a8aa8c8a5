"""What an action is. No other code asks which kind of action space it has."""

from latent_actions.spaces.base import ActionSpec, action_spec, least_space, stored_spec

__all__ = ["ActionSpec", "action_spec", "least_space", "stored_spec"]
