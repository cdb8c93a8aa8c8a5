"""Scripted demonstrators for Procgen games, by game."""

from latent_actions.envs.procgen.demonstrators import bigfish, maze
from latent_actions.envs.procgen.demonstrators.script import Script

__all__ = ["SCRIPTS", "Script"]

SCRIPTS: dict[str, Script] = {
    "bigfish": Script(bigfish.preferences),
    "maze": Script(maze.preferences),
}
