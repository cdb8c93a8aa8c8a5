"""What differs from one game to the next."""

from dataclasses import dataclass

from latent_actions.errors import InputError


@dataclass(frozen=True)
class Game:
    """The facts about a game that neither back end tells.

    Attributes:
        time_limit: The step on which the game itself stops an episode.
        easy, hard: The returns that the benchmark normalises to 0 and to 1 (Cobbe et al., 2020).
        further: Its difficulties beyond those two.
        memory_time_limit: Its time limit at the difficulty "memory", where that differs.
    """

    time_limit: int
    easy: tuple[float, float]
    hard: tuple[float, float]
    further: tuple[str, ...] = ()
    memory_time_limit: int | None = None

    def time_limit_at(self, difficulty: str) -> int:
        return (difficulty == "memory" and self.memory_time_limit) or self.time_limit


GAMES = {
    "bigfish": Game(6000, (1, 40), (0, 40)),
    "bossfight": Game(4000, (0.5, 13), (0.5, 13)),
    "caveflyer": Game(1000, (3.5, 12), (2, 13.4), ("memory",)),
    "chaser": Game(1000, (0.5, 13), (0.5, 14.2), ("extreme",)),
    "climber": Game(1000, (2, 12.6), (1, 12.6)),
    "coinrun": Game(1000, (5, 10), (5, 10)),
    "dodgeball": Game(1000, (1.5, 19), (1.5, 19), ("extreme", "memory")),
    "fruitbot": Game(1000, (-1.5, 32.4), (-0.5, 27.2)),
    "heist": Game(1000, (3.5, 10), (2, 10), ("memory",)),
    "jumper": Game(1000, (3, 10), (1, 10), ("memory",), 2000),
    "leaper": Game(500, (3, 10), (1.5, 10), ("extreme",)),
    "maze": Game(500, (5, 10), (4, 10), ("memory",)),
    "miner": Game(1000, (1.5, 13), (1.5, 20), ("memory",)),
    "ninja": Game(1000, (3.5, 10), (2, 10)),
    "plunder": Game(4000, (4.5, 30), (3, 30)),
    "starpilot": Game(1000, (2.5, 64), (1.5, 35), ("extreme",)),
}


def require_game(game: str) -> Game:
    if game not in GAMES:
        raise InputError(f"Procgen has no game {game!r}; use one of {', '.join(GAMES)}.")
    return GAMES[game]


def id_of(game: str) -> str:
    require_game(game)
    return f"LatentActions/Procgen-{game}-v0"


def game_of(name: object) -> str | None:
    """The game that an environment's id names, if it is one of Procgen's."""
    plain = name.removeprefix("latent_actions.envs:") if isinstance(name, str) else None
    return next((game for game in GAMES if plain in (id_of(game), id_of(game).removesuffix("-v0"))), None)
