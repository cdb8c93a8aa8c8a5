"""Gymnasium environments, scripted demonstrators and collection. Importing this registers the environments."""

import gymnasium

from latent_actions.envs.collection import collect

__all__ = ["collect"]

for _name, _module, _steps in (("PointMass", "point_mass", 16), ("Forage", "forage", 80)):
    gymnasium.register(
        f"LatentActions/{_name}-v0",
        entry_point=f"{__name__}.{_module}:{_name}Env",
        vector_entry_point=f"{__name__}.{_module}:{_name}VectorEnv",
        max_episode_steps=_steps,
    )
