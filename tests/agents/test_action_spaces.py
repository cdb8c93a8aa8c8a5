"""Box, MultiDiscrete and MultiBinary actions, from recordings to an agent."""

import csv

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from latent_actions import LAPO, Episode, Trajectories, diagnose
from latent_actions.agents import evaluate, ground, report, train
from latent_actions.agents.reports import rollout
from latent_actions.envs import collect
from latent_actions.errors import InputError
from latent_actions.lapo.model import learned_by
from latent_actions.runtime import trust
from latent_actions.scripts.main import main
from tests.toy import toy_sizes  # noqa: F401

SPACES = {
    "box": spaces.Box(np.float32([0, -5]), np.float32([2, 5])),
    "multi-discrete": spaces.MultiDiscrete([3, 3], start=[-1, -1]),
    "multi-binary": spaces.MultiBinary(2),
}


class Homing(gym.Env):
    """Each part of the action pushes along its own axis, and the reward is for staying near the origin."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, kind="box", render_mode=None):
        self.action_space = SPACES[kind]
        self.centre, self.reach = {"box": ([1, 0], [1, 5]), "multi-discrete": (0, 1), "multi-binary": (0.5, 0.5)}[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = self.np_random.uniform(-1, 1, 2), 0
        return self.position.astype(np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.position, self.steps = self.position + 0.1 * (action - self.centre) / self.reach, self.steps + 1
        return self.position.astype(np.float32), -np.abs(self.position).sum(), False, self.steps == 16, {}

    def predict(self, positions, *_, **__):
        """The demonstrator."""
        actions = self.centre + np.clip(-4 * positions, -1, 1) * self.reach
        return actions.astype(np.float32) if self.action_space == SPACES["box"] else actions.round().astype(int), None


def normalised_return(model, env):
    agent, random, expert = (evaluate(player, env, 10, deterministic=True).mean for player in (model, "random", env))
    return (agent - random) / (expert - random)


@pytest.mark.learning
@pytest.mark.full_size
@pytest.mark.parametrize("kind", SPACES)
def test_a_few_labels_give_an_agent_and_a_score_beside_the_state_alone(kind, training_seed, tmp_path):
    env = Homing(kind)
    data = collect(env, 1600, policy=env, epsilon=0.3, seed=training_seed)
    labelled = data.keep_labels(100, seed=training_seed)
    model = LAPO(seed=training_seed, action_steps=100, policy_steps=120, width=32, batch_size=128)
    model.learn_actions(data, labelled=labelled).learn_decoder(labelled, videos=data).save(tmp_path)
    model = LAPO.load(tmp_path)
    spec = learned_by(model).actor.config.actions
    assert spec.score(spec.from_env(model.infer_actions(data)), data.actions) > 0.97
    assert normalised_return(model, env) > 0.75
    if kind == "box":
        fit = diagnose(model, labelled).fit
        assert fit.held_out == 100 and fit.score > 0.97 and fit.state_only < fit.score - 0.05
        # The labels have held the latent's first numbers to the action.
        latents = learned_by(model).dynamics.inferred(data, lambda found: found.latent[:, :2])
        assert spec.score(spec.nearest(latents).cpu().numpy(), data.actions) > 0.9


@pytest.mark.learning
@pytest.mark.full_size
def test_steps_of_its_own_replace_the_labels_of_a_deterministic_demonstrator(training_seed):
    env = Homing()
    videos = collect(env, 1600, policy=env, noise=0, seed=training_seed).without_actions()
    model = LAPO(seed=training_seed, action_steps=20, policy_steps=100, width=32, batch_size=128)
    model.learn(videos, action_space=env.action_space)
    assert "nothing to check" in diagnose(model, videos).verdict
    assert normalised_return(ground(model, env, 120), env) > 0.85


@pytest.mark.learning
@pytest.mark.full_size
def test_two_ways_of_acting_are_not_averaged(training_seed):
    rng = np.random.default_rng(training_seed)
    swerves = rng.choice([-0.8, 0.8], (100, 16, 1)).astype(np.float32)
    episodes = [Episode(np.cumsum([rng.normal(size=1), *0.1 * each], 0), each) for each in swerves]
    data = Trajectories(episodes, action_space=spaces.Box(-1, 1, (1,)))
    model = LAPO(seed=training_seed, action_steps=1, policy_steps=200, width=32, batch_size=128)
    model.learn_actions(data).learn_decoder(data.keep_labels(64), videos=data)
    states = rng.normal(size=(200, 1)).astype(np.float32)
    assert np.abs(model.predict(states, deterministic=True)[0]).min() > 0.6
    torch.manual_seed(training_seed)
    sampled = model.predict(states)[0]
    assert 0.3 < (sampled > 0).mean() < 0.7 and np.abs(sampled).max() <= 1


@pytest.mark.parametrize(
    ("settings", "head"), [({}, "code"), ({}, "state"), ({}, "network"), ({"dynamics": "mixture"}, "code")]
)
@pytest.mark.parametrize("kind", ["box", "multi-discrete"])
def test_every_decoder_acts_within_the_space_and_is_stored(kind, settings, head, tmp_path):
    data = collect(Homing(kind), 160, epsilon=1)
    model = LAPO(restarts=1, **settings).learn(data).learn_decoder(data, head=head, finetune_policy=True)
    model.save(tmp_path)
    actions = LAPO.load(tmp_path).infer_actions(data)
    assert np.array_equal(actions, model.infer_actions(data))
    assert all(map(SPACES[kind].contains, [*actions, *model.predict(data.episodes[0].observations)[0]]))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("box", {"labels": 64}),
        ("multi-binary", {"explore_steps": 64}),
        ("multi-discrete", {"explore_steps": 64, "method": "idm"}),
    ],
)
def test_a_run_reports_on_them_and_labels_recordings(kind, options, tmp_path):
    data, out, labels = (tmp_path / name for name in ("data", "run", "labels.csv"))
    recorded = collect(Homing(kind), 320, epsilon=1)
    recorded.save(data)
    env = {"env": f"{__name__}:Homing", "env_kwargs": {"kind": kind}}
    given = {"data": data, "no_actions": "explore_steps" in options}
    decoder = train(out=out, episodes=2, finetune_steps=0, **given, **env, **options).metrics["decoder"]
    assert (decoder["labels"], decoder["environment_steps"]) == ((64, 0) if "labels" in options else (0, 64))
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "could not be drawn" not in page and "part 1" in page
    if "method" not in options:
        assert decoder["fit"]["held_out"] == 16 and "on 16 held-out" in page
        assert ("on the recordings themselves is unknown" in page) == ("explore_steps" in options)
        assert main(["label", str(out), str(data), "--out", str(labels)]) == 0
        rows = csv.DictReader(labels.read_text(encoding="utf-8-sig").splitlines())
        written = [[float(row["action_0"]), float(row["action_1"])] for row in rows]
        assert np.allclose(written, LAPO.load(out).infer_actions(recorded))


def test_an_action_size_that_the_space_does_not_have_is_refused():
    with pytest.raises(InputError, match=r"action_size is 3 and Box.* takes 2"):
        LAPO(action_size=3).learn_actions(collect(Homing(), 64, epsilon=1))


class WithoutOpenGL(Homing):
    mujoco_renderer, tries = None, 0

    def render(self):
        WithoutOpenGL.tries += 1
        raise RuntimeError("no OpenGL")


def test_mujoco_is_not_asked_to_draw_again_after_it_has_failed(tmp_path, monkeypatch):
    monkeypatch.setattr(rollout, "_mujoco_errors", [])
    monkeypatch.setenv(trust.VARIABLE, __name__)
    train(env=f"{__name__}:WithoutOpenGL", method="ppo", out=tmp_path, episodes=1, finetune_steps=0)
    assert "no OpenGL. Without a display, set MUJOCO_GL" in report(tmp_path).read_text(encoding="utf-8")
    assert WithoutOpenGL.tries == 1
