import numpy as np
import pytest
from gymnasium.wrappers.vector import TransformReward

from latent_actions.envs import collect, make_procgen
from latent_actions.envs.procgen.demonstrators import SCRIPTS
from latent_actions.envs.procgen.demonstrators.frames import boxes
from latent_actions.envs.procgen.demonstrators.grids import UNREACHABLE, distances
from latent_actions.envs.procgen.env import PLAIN

COPIES = 8
STEPS = {"bigfish": 300, "bossfight": 400, "fruitbot": 250, "maze": 60, "miner": 60, "plunder": 500, "starpilot": 200}
SPECIAL_KEYS = {game: [9] for game in ("bossfight", "caveflyer", "dodgeball", "fruitbot", "plunder")}
SPECIAL_KEYS |= {game: [9, 10, 11, 12, 13, 14] for game in ("ninja", "starpilot")}
# One stray key drowns the frog, or wastes a ball.
LESS_NOISE = {"leaper": 0.1, "plunder": 0.1}


def recording(game, steps, **noise):
    env = make_procgen(game, COPIES)
    episodes = collect(env, COPIES * steps, seed=0, **noise).episodes
    env.close()
    return episodes


def earnings(game, epsilon):
    """From the environment: a recording on OpenAI's back end lacks each episode's last step, and so its reward."""
    rewards = []
    env = TransformReward(make_procgen(game, COPIES), lambda reward: rewards.append(reward.sum()) or reward)
    collect(env, COPIES * STEPS.get(game, 150), seed=0, epsilon=epsilon)
    env.close()
    return sum(rewards)


def twin_frames(game, actions):
    env = make_procgen(game, COPIES, **PLAIN | SCRIPTS[game].twin)
    frames = np.stack([env.reset(seed=0)[0], *(env.step(np.full(COPIES, action))[0] for action in actions)])
    env.close()
    return frames


@pytest.mark.parametrize("game", SCRIPTS)
def test_a_noisy_script_earns_far_more_than_random_play(game):
    scripted, random = (earnings(game, epsilon) for epsilon in (LESS_NOISE.get(game, 0.3), 1))
    assert scripted > 2 * max(random, COPIES)


@pytest.mark.parametrize("game", SCRIPTS)
def test_only_the_special_keys_that_do_nothing_are_ruled_out(game):
    still = twin_frames(game, [4] * 12)
    working = [key for key in range(9, 15) if not np.array_equal(twin_frames(game, [key] * 12), still)]
    assert working == SPECIAL_KEYS.get(game, [])
    for frames in (still[-1], np.zeros_like(still[-1])):
        scores = SCRIPTS[game].preferences(frames, still[-2])
        assert scores.shape == (COPIES, 15)
        assert np.isfinite(scores[:, [*range(9), *working]]).all()
        assert np.isneginf(np.delete(scores, [*range(9), *working], 1)).all()


@pytest.mark.parametrize("game", SCRIPTS)
def test_a_frame_is_scored_alike_alone_and_in_a_batch(game):
    previous, frames = twin_frames(game, [5, 7, 1] * 15)[-2:]
    alone = [SCRIPTS[game].preferences(frames[[copy]], previous[[copy]])[0] for copy in range(COPIES)]
    np.testing.assert_allclose(alone, SCRIPTS[game].preferences(frames, previous), atol=1e-9)


def test_boxes_part_touching_shades_and_neighbouring_frames():
    picture = np.zeros((3, 64, 64), np.uint8)
    picture[0, 60:, 10:14], picture[0, 61:63, 14:20], picture[0, :5, :5] = 7, 9, 8
    picture[1, :2, 10:14] = picture[1, 30:32, 10:14] = 7
    found = boxes(picture, [7, 9])
    assert found.shades.tolist() == [[7, 9], [7, 7], [0, 0]]
    assert found.centres[:2].tolist() == [[[12, 62], [17, 62]], [[12, 1], [12, 31]]]
    assert found.sizes[:2].tolist() == [[[4, 4], [6, 2]], [[4, 2], [4, 2]]]


def test_distances_go_round_walls_and_forbidden_descents():
    grid = np.array([[list("..#"), list("..#"), list("G#.")]])
    passable, goal, far = grid != "#", grid == "G", UNREACHABLE
    assert distances(passable, goal)[0].tolist() == [[2, 3, far], [1, 2, far], [0, far, far]]
    no_descent = np.zeros_like(goal)
    no_descent[0, 0, 0] = True
    assert distances(passable, goal, no_descent)[0, 0].tolist() == [4, 3, far]
