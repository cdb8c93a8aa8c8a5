"""Scripted demonstrators for Procgen games, by game."""

from importlib import import_module

from latent_actions.envs.procgen.demonstrators.script import Script
from latent_actions.envs.procgen.games import GAMES

__all__ = ["SCRIPTS", "Script"]

_MODULES = {game: import_module(f"{__name__}.{game}") for game in GAMES}
SCRIPTS = {game: Script(module.preferences, getattr(module, "TWIN", {})) for game, module in _MODULES.items()}
