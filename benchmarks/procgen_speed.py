"""Steps of random play for each second of processor time: the bare back end, the VecEnv, and `collect`."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Row, main, table
from latent_actions.agents import ProcgenVecEnv
from latent_actions.envs import collect
from latent_actions.envs.procgen.backends import backend_name, installed_backend
from latent_actions.envs.procgen.games import id_of
from latent_actions.envs.procgen.options import Options

COPIES, STEPS = 32, 400


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def run(game: str, device: str) -> Row:
    with closing(ProcgenVecEnv(game, COPIES)) as env:
        env.seed(0)
        env.reset()
        # The seed that the VecEnv drew, so that both play the same levels.
        backend = installed_backend()(Options(game), COPIES, int(np.random.default_rng(0).integers(2**31)))
        backend.restart()
        # Built as the VecEnv builds its own, so both give their frames channels last.
        bare = backend._pool.step if backend.package == "envpool" else partial(_act_and_observe, backend._games)
        # In turns, so that a change in the machine's load falls on both alike.
        actions = np.random.default_rng(0).integers(15, size=(STEPS, COPIES))
        spent = np.sum([[seconds(partial(step, action)) for step in (bare, env.step)] for action in actions], 0)
        backend.close()
    recording = seconds(partial(collect, id_of(game), COPIES * STEPS, epsilon=1))
    rates = COPIES * STEPS / np.array([*spent, recording])
    return dict(zip(("bare", "vec_env", "collect"), rates.tolist(), strict=True)) | {"backend": backend_name()}


def _act_and_observe(games: Any, actions: np.ndarray) -> None:
    games.act(actions)
    games.observe()


def report(rows: dict[str, Row]) -> str:
    lines = (
        [game, *(f"{row[key]:,.0f}" for key in ("bare", "vec_env", "collect")), f"{row['vec_env'] / row['bare']:.2f}"]
        for game, row in rows.items()
    )
    return table(["game", "bare", "`ProcgenVecEnv`", "`collect`", "VecEnv / bare"], lines)


if __name__ == "__main__":
    main("procgen_speed", {game: partial(run, game) for game in ("bigfish", "coinrun", "maze")}, report)
