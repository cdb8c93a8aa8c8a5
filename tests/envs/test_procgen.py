"""Whichever back end is installed. This file needs neither torch nor conftest.py, and is also run on the other."""

import sys
import warnings
from contextlib import closing
from importlib.util import find_spec

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from latent_actions import InputError
from latent_actions.envs import collect, make_procgen
from latent_actions.envs.procgen import backends
from latent_actions.envs.procgen.demonstrators import SCRIPTS, Script
from latent_actions.envs.procgen.games import GAMES, id_of
from latent_actions.envs.procgen.options import TEST_LEVELS, Options
from latent_actions.envs.recorder import record

MAZE, STAY = id_of("maze"), 4
LOSES_LAST_FRAME = find_spec("procgen") is not None


def play(env, seed, steps=30):
    actions = np.random.default_rng(0).integers(15, size=(steps, 8))[:, : env.num_envs]
    return np.stack([env.reset(seed=seed)[0], *(env.step(action)[0] for action in actions)])


def changed(episode):
    """The share of the pixels that each transition changes."""
    return (episode.observations[1:] != episode.observations[:-1]).any(3).mean((1, 2))


@pytest.mark.parametrize("game", GAMES)
def test_every_game_passes_the_checker_and_starts_at_every_difficulty(game):
    with closing(make_procgen(game, render_mode="rgb_array")) as env, warnings.catch_warnings():
        warnings.filterwarnings("error", module="gymnasium")
        check_env(env.unwrapped)
        assert (env.reset(seed=0)[0] == env.render()).all()
    difficulties = ("easy", "hard", *GAMES[game].further)
    plays = {play(make_procgen(game, 4, difficulty=difficulty), 0, 40).tobytes() for difficulty in difficulties}
    assert len(plays) == len(difficulties)


def test_a_seed_repeats_in_one_environment_and_in_another():
    env = make_procgen("bigfish", 3)
    first, unseeded = play(env, 1), play(env, None)
    assert not (first[0] == unseeded[0]).all() and not (first[0] == play(env, 2)[0]).all()
    assert (first == play(env, 1)).all() and (unseeded == play(env, None)).all()
    assert (first[:, :2] == play(gym.make_vec(id_of("bigfish"), 2), 1)).all()
    assert len({frame.tobytes() for frame in first[0]}) == 3


def test_a_single_environment_plays_as_the_first_copy_does():
    single, vector = make_procgen("bigfish"), make_procgen("bigfish", 2)
    assert (single.reset(seed=3)[0] == vector.reset(seed=3)[0][0]).all()
    endings = 0
    for action in np.random.default_rng(0).integers(15, size=400):
        frame, *outcome, info = single.step(action)
        frames, *outcomes, infos = vector.step(np.array([action, STAY]))
        assert outcome == [values[0] for values in outcomes]
        if outcome[1]:
            endings += 1
            assert (frame == infos["final_obs"][0]).all() and info["level"] == infos["final_info"]["level"][0]
            with pytest.raises(gym.error.ResetNeeded):
                single.step(STAY)
            frame, info = single.reset()
        assert (frame == frames[0]).all() and info["level"] == infos["level"][0]
    assert endings > 1


def test_levels_come_from_the_range_and_by_default_are_not_test_levels():
    def levels(**settings):
        return make_procgen("maze", 40, **settings).reset(seed=0)[1]["level"]

    assert set(levels(start_level=7, num_levels=3)) == {7, 8, 9}
    assert len(set(levels())) == 40 and levels().max() < TEST_LEVELS.start
    assert levels(start_level=TEST_LEVELS.start).min() >= TEST_LEVELS.start


def test_every_rendering_option_shows():
    plain = play(make_procgen("coinrun", 2), 0, 5)
    rendering = Options("maze").rendering
    assert len(rendering) == 6
    for name in rendering:
        flipped = {name: name not in ("center_agent", "use_backgrounds")}
        assert (play(make_procgen("coinrun", 2, **flipped), 0, 5) != plain).any(), name


def test_a_time_out_truncates_and_a_win_terminates():
    env = make_procgen("maze", 6)
    frames, infos = env.reset(seed=0)
    rng, lengths, seen = np.random.default_rng(0), np.zeros(6, int), []
    for _ in range(500):
        before, levels = frames, infos["level"]
        frames, rewards, terminated, truncated, infos = env.step(np.array([STAY, *rng.choice([1, 3, 5, 7], 5)]))
        lengths += 1
        assert (terminated == (rewards == 10)).all() and (truncated == ((lengths == 500) & ~terminated)).all()
        assert ((infos["level"] != levels) == (terminated | truncated)).all()
        for copy in np.flatnonzero(terminated | truncated):
            seen.append(bool(terminated[copy]))
            assert infos["final_info"]["frame_lost"][copy] == LOSES_LAST_FRAME
            moved = (infos["final_obs"][copy] != before[copy]).any(2).mean()
            assert moved < 0.05 and (copy == 0 or truncated[copy] or (moved == 0) == LOSES_LAST_FRAME)
            lengths[copy] = 0
    assert set(seen) == {True, False}


def test_jumper_has_twice_the_time_in_memory_mode():
    env = make_procgen("jumper", 1, difficulty="memory", use_backgrounds=False)
    env.reset(seed=0)
    length = next(step for step in range(1, 3000) if env.step(np.array([STAY]))[3])
    assert length == GAMES["jumper"].time_limit_at("memory") == 2 * GAMES["jumper"].time_limit_at("hard")


def test_the_action_on_the_last_step_allowed_is_taken():
    won = next(episode for episode in collect(MAZE, 60, epsilon=0).episodes if len(episode) > 2)
    level = {"start_level": won.level, "num_levels": 1}
    env = make_procgen("maze", 4, max_episode_steps=len(won) + LOSES_LAST_FRAME, **level)
    first = env.reset(seed=0)[0]
    for action in won.actions[: len(won) - 1 + LOSES_LAST_FRAME]:
        env.step(np.full(4, action))
    frames, rewards, terminated, truncated, _ = env.step(np.array([1, 3, 5, 7]))
    assert sorted(rewards) == [0, 0, 0, 10] and (terminated == (rewards > 0)).all() and (truncated != terminated).all()
    assert (frames == first).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda: MAZE,
        lambda: make_procgen("maze"),
        lambda: make_procgen("maze", 4, max_episode_steps=40),
        lambda: gym.make_vec(MAZE, 2, vectorization_mode="sync"),
    ],
    ids=["id", "single", "limited", "sync"],
)
def test_no_recorded_transition_spans_a_reset(make):
    data = collect(make(), 1500, epsilon=1)
    assert len(data) == 1500 and set(data.actions) == set(range(15))
    assert max(changed(episode).max() for episode in data.episodes) < 0.05
    assert len({episode.level for episode in data.episodes}) == len(data.episodes) > 3
    wins = [episode for episode in data.episodes if episode.ending == "terminated"]
    assert wins and all(episode.rewards.sum() == (0 if LOSES_LAST_FRAME else 10) for episode in wins)


@pytest.mark.parametrize(("limit", "length"), [(None, 500), (7, 7)])
def test_a_recorded_time_out_has_every_frame_that_was_drawn(limit, length):
    env = make_procgen("maze", 1, max_episode_steps=limit)
    first, *_ = record(env, lambda *_: (np.array([STAY]), np.array([False])), length + 2, seed=0)
    assert (len(first), first.ending) == (length - LOSES_LAST_FRAME, "truncated")
    assert first.level == env.reset(seed=0)[1]["level"]


@pytest.mark.parametrize(
    "make",
    [lambda: MAZE, lambda: make_procgen("maze"), lambda: gym.make_vec(MAZE, 2, vectorization_mode="sync")],
    ids=["id", "single", "sync"],
)
def test_the_script_wins_and_only_real_frames_are_recorded(make):
    env = make()
    data = collect(env, 400, epsilon=0)
    assert sum(episode.ending == "terminated" for episode in data.episodes) > 5
    for episode in data.episodes[:3]:
        real = make_procgen("maze", start_level=episode.level, num_levels=1)
        frames = [real.reset(seed=0)[0], *(real.step(action)[0] for action in episode.actions)]
        assert (episode.observations == frames).all() and episode.hidden_states is None
    assert isinstance(env, str) or "twin" not in env.reset()[1]


@pytest.mark.parametrize("game", SCRIPTS)
def test_every_twin_stays_in_step_through_resets(game):
    data = collect(id_of(game), 200, env_kwargs={"max_episode_steps": 90})  # One that strayed would raise.
    assert len(data.episodes) > 2 and not all(episode.explored.all() for episode in data.episodes)


def test_a_script_sees_the_twin_with_its_own_options_and_the_frame_before(monkeypatch):
    seen = []

    def preferences(frames, previous):
        seen.append((frames[0], previous[0]))
        return np.eye(15)[[7]]

    monkeypatch.setitem(SCRIPTS, "coinrun", Script(preferences, {"paint_vel_info": True}))
    settings = {"max_episode_steps": 4, "center_agent": False}
    data = collect(id_of("coinrun"), 8, epsilon=0, env_kwargs=settings)
    plain = {"use_backgrounds": False, "use_monochrome_assets": True, "paint_vel_info": True}
    for index, episode in enumerate(data.episodes[:2]):
        twin = make_procgen("coinrun", start_level=episode.level, num_levels=1, **plain)
        frames = np.stack([twin.reset(seed=0)[0], *(twin.step(7)[0] for _ in range(3))])
        shown, before = map(np.stack, zip(*seen[4 * index : 4 * index + 4], strict=True))
        assert (shown == frames).all() and (before == frames[[0, 0, 1, 2]]).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: make_procgen("pong"), "use one of bigfish"),
        (lambda: make_procgen("maze", difficulty="extreme"), "use easy or hard or memory"),
        (lambda: make_procgen("maze", distribution_mode="easy"), "use difficulty"),
        (lambda: make_procgen("maze", num_levels=-1), "at least 0"),
        (lambda: make_procgen("maze", start_level=2**31 - 5, num_levels=9), "last level"),
        (lambda: make_procgen("maze", use_backgrounds="no"), "true or false"),
        (lambda: make_procgen("maze", 0), "num_envs"),
        (lambda: make_procgen("maze", 2).reset(seed=[1, 2]), "one seed"),
        (lambda: make_procgen("maze", 2).step([0, -1]), "not a valid action"),
        (lambda: collect(MAZE, 5, env_kwargs={"restrict_themes": True}), "no scripted demonstrator"),
        (lambda: collect(MAZE, 5, env_kwargs={"difficulty": "hard"}), "no scripted demonstrator"),
    ],
)
def test_bad_input_is_refused_with_its_cure(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize(
    ("failure", "cure"),
    [
        (ModuleNotFoundError("No module named 'envpool'"), r'pip install "\.\[procgen\]"'),
        (ImportError("libQt5Gui.so.5: cannot open shared object file"), "apt-get install libqt5gui5"),
    ],
)
def test_what_is_missing_comes_with_its_install_command(failure, cure, monkeypatch):
    def import_module(name):
        if name == "procgen":
            return sys  # As a folder of recordings with that name would.
        raise failure

    monkeypatch.setattr(backends, "import_module", import_module)
    backends.installed_backend.cache_clear()
    with pytest.raises(InputError, match=cure):
        make_procgen("maze")
