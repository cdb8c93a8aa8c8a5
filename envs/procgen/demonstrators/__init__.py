"""Scripted demonstrators for Procgen games, by game."""

from latent_actions.envs.procgen.demonstrators import bigfish, coinrun, fruitbot, maze, miner, starpilot
from latent_actions.envs.procgen.demonstrators.script import Script

__all__ = ["SCRIPTS", "Script"]

SCRIPTS: dict[str, Script] = {
    "bigfish": Script(bigfish.preferences),
    "coinrun": Script(coinrun.preferences, coinrun.TWIN),
    "fruitbot": Script(fruitbot.preferences),
    "maze": Script(maze.preferences),
    "miner": Script(miner.preferences),
    "starpilot": Script(starpilot.preferences),
}
