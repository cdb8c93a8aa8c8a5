"""The returns of Procgen's scripted demonstrators on easy test levels, beside random play and the benchmark's range."""

import time
from contextlib import closing
from functools import partial

import numpy as np
from scipy import stats

from benchmarks.harness import Row, main, table
from latent_actions.envs import make_procgen
from latent_actions.envs.demonstrators import DEFAULT_EPSILON, Noise
from latent_actions.envs.procgen.backends import backend_name
from latent_actions.envs.procgen.demonstrators import SCRIPTS
from latent_actions.envs.procgen.demonstrators.script import N_ACTIONS
from latent_actions.envs.procgen.games import GAMES
from latent_actions.envs.procgen.options import TEST_LEVELS
from latent_actions.envs.procgen.twins import twinned
from latent_actions.envs.scripted import scripted_demonstrator

COPIES, EPISODES_EACH = 16, 6
"""Every copy plays as many episodes as the others, so that short ones are not counted more often."""
PLAYERS = {"script": 0.0, "noisy": DEFAULT_EPSILON, "random": 1.0}


def play(game: str, epsilon: float) -> Row:
    """Random play is over all 15 actions; a script's noise leaves out the special keys that do nothing."""
    rng, noise = np.random.default_rng(0), Noise(epsilon)
    returns, played = np.zeros((COPIES, EPISODES_EACH)), np.zeros(COPIES, int)
    calls, steps, deciding = 0, 0, 0.0
    env = make_procgen(game, COPIES, start_level=TEST_LEVELS.start)
    with closing(env), twinned(env, scripted_demonstrator(env) if epsilon < 1 else None):
        infos = env.reset(seed=0)[1]
        while (counted := played < EPISODES_EACH).any():
            start, scores = time.process_time(), np.zeros((COPIES, N_ACTIONS))
            if epsilon < 1:
                scores = SCRIPTS[game].preferences(infos["twin"], infos["previous_twin"])
            deciding += time.process_time() - start
            _, rewards, terminated, truncated, infos = env.step(noise.choose(scores, rng)[0])
            returns[counted, played[counted]] += rewards[counted]
            played += terminated | truncated
            calls, steps = calls + 1, steps + int(counted.sum())
    row = {"mean": returns.mean(), "error": stats.sem(returns, axis=None), "length": steps / returns.size}
    return row | ({"decisions_per_second": calls * COPIES / deciding} if epsilon < 1 else {})


def run(game: str, device: str) -> Row:
    players = {name: play(game, epsilon) for name, epsilon in PLAYERS.items()}
    return players | {"episodes": COPIES * EPISODES_EACH, "backend": backend_name()}


def report(rows: dict[str, Row]) -> str:
    def line(game: str, row: Row) -> list[str]:
        low, high = GAMES[game].easy
        returns = [f"{row[name]['mean']:.1f} ± {row[name]['error']:.1f}" for name in PLAYERS]
        share, speed = (row["script"]["mean"] - low) / (high - low), row["noisy"]["decisions_per_second"]
        return [game, f"{low:g} to {high:g}", f"{share:.2f}", *returns, f"{round(speed, -2):,.0f}", row["backend"]]

    headings = ["game", "range", "share of range", "script", f"at ε = {DEFAULT_EPSILON}", "random"]
    return table([*headings, "decisions a second", "back end"], (line(game, row) for game, row in rows.items()))


if __name__ == "__main__":
    main("procgen_demonstrators", {game: partial(run, game) for game in SCRIPTS}, report)
