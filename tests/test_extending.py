"""A user's own parts and settings, through the public interface alone."""

import json
import shutil
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO

from latent_actions import EBVAE, LAPO, InputError, register
from latent_actions.agents import evaluate, load_agent, sweep, train
from latent_actions.lapo.decoders import DECODERS
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.model import learned_by
from latent_actions.lapo.policies import BACKBONES
from latent_actions.registry import import_module
from latent_actions.scripts.main import main
from latent_actions.spaces.base import ACTION_SPACES
from tests import toy
from tests.scripts import victim
from tests.toy import toy_sizes  # noqa: F401

BRIEF = {"restarts": 1, "action_steps": 3, "policy_steps": 3, "device": "cpu"}
RUN = BRIEF | {"env": "CartPole-v1", "steps": 200, "labels": 32, "episodes": 1, "finetune_steps": 0}
OTHER_PARTS = """
import gymnasium as gym, numpy as np, torch
from own_model import Additive
from latent_actions import Decoder, DiscreteActions, Inference, register
from latent_actions.agents import Method

class Supervised(Additive):
    uses_labels, given = True, []
    def fit(self, trainer, name, frames, restart, labels=None):
        self.given.append(len(self.windows(labels.data)[labels.rows]))
        super().fit(trainer, name, frames, restart)

class Vector(Additive):
    categorical = False
    def infer(self, window):
        vector = self.units.change(window) @ self.effects.T
        return Inference(vector.argmax(1), vector, vector)

class Always(Decoder):
    def forward(self, features, latents):
        return latents.new_tensor([-9.0, 0.0]).log_softmax(0).expand(*latents.shape[:2], -1)
    def fit(self, trainer, features, latents, actions, power=1):
        pass

class Left(Method):
    title = "always <left>"
    def learn(self):
        return self.clone(self.videos, np.arange(50), torch.zeros(50, dtype=torch.long), self.known.spec)

class Button(DiscreteActions):
    size = 2
    suits = classmethod(lambda cls, space: space == gym.spaces.MultiBinary(1))
    parameters = lambda self: {}
    space_from = staticmethod(lambda parameters: gym.spaces.MultiBinary(1))
    to_env = lambda self, actions: np.asarray(actions, np.int8)[..., None]
    from_env = lambda self, actions: actions[..., 0]

def pressing(**settings):
    return gym.wrappers.TransformAction(gym.make("CartPole-v1", **settings), lambda a: a[0], gym.spaces.MultiBinary(1))
"""
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def own_folder(checkout, tmp_path, monkeypatch):
    """A working folder outside the checkout, with the example and some more parts."""
    shutil.copy(checkout / "examples" / "own_model.py", tmp_path)
    (tmp_path / "other_parts.py").write_text(OTHER_PARTS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for registry in (DYNAMICS, BACKBONES, DECODERS):  # Each test imports the example anew.
        monkeypatch.setattr(registry, "_known", {})
    yield tmp_path
    for name in ("own_model", "other_parts"):
        sys.modules.pop(name, None)


@pytest.mark.learning
def test_the_example_learns(own_folder, cart_pole, training_seed):
    model = LAPO(seed=training_seed, device="cpu", restarts=1, dynamics="own_model:Additive", network="own_model:Tanh")
    model.learn(cart_pole.without_actions()).learn_decoder(cart_pole.keep_labels(64), head="code")
    assert evaluate(model, "CartPole-v1", 2).mean > 200


def open_elsewhere(frames, actions):
    toy.shrink()
    with pytest.raises(InputError, match="`import own_model` first, or add --import own_model"):
        LAPO.load("run")
    assert main(["evaluate", "run"]) == 1 and "own_model" not in sys.modules
    assert main(["report", "run", "--import", "own_model", "--out", "again.html"]) == 0
    np.testing.assert_array_equal(LAPO.load("run").predict(frames, deterministic=True)[0], actions)


def test_the_example_opens_in_a_new_process_only_once_it_is_imported(own_folder, command, frames_of, cart_pole):
    line = "train --env CartPole-v1 --steps 300 --labels 64 --restarts 1 --finetune-steps 0 --episodes 1 --out run"
    command(f"{line} --dynamics own_model:Additive --network own_model:Tanh")
    command(f"{line} --import own_model --dynamics additive --network tanh")
    assert "informativeness" in command("diagnose run").out
    assert type(PPO.load("run/agent.zip").policy.actor.policy.trunk).__name__ == "Tanh"

    frames = frames_of(cart_pole)[:100]
    actions = LAPO.load("run").predict(frames, deterministic=True)[0]
    process = victim.PROCESSES.Process(target=open_elsewhere, args=(frames, actions))
    process.start()
    process.join()
    assert process.exitcode == 0
    page = (own_folder / "again.html").read_text()
    assert "--dynamics own_model:Additive" in page and "could not" not in page


def test_a_sweep_takes_an_own_model(own_folder):
    grid = "".join(f"{name} = {json.dumps(value)}\n" for name, value in RUN.items() if name != "device")
    (own_folder / "grid.toml").write_text(grid + 'decoder = "code"\n[axes]\ndynamics = ["own_model:Additive"]')
    (row,) = sweep("grid.toml", "out", device="cpu")
    (run,) = (own_folder / "out/runs").iterdir()
    assert row["finished"] == 1 and type(learned_by(LAPO.load(run)).dynamics).__name__ == "Additive"


def test_a_model_is_given_the_labels_only_if_it_uses_them(own_folder, cart_pole):
    settings = RUN | {"dynamics": "other_parts:Supervised", "out": "run"}
    train(**settings)
    assert sys.modules["other_parts"].Supervised.given == [26]  # The other fifth measures the decoder.
    with pytest.raises(InputError, match=r"stages actions, decoder .*\(labels: 32 then, 33 now\)"):
        train(**settings | {"labels": 33})
    with pytest.raises(InputError, match="mixture dynamics model takes no labels"):
        LAPO(**BRIEF).learn_actions(cart_pole, labelled=cart_pole)


def test_a_vector_latent_and_an_own_decoder_reach_the_agent(own_folder, frames_of, cart_pole):
    train(out="run", dynamics="other_parts:Vector", decoder="other_parts:Always", **RUN)
    assert load_agent("run").predict(frames_of(cart_pole)[:50], deterministic=True)[0].all()


@pytest.mark.full_size
def test_an_own_method_is_run_and_reported(own_folder, frames_of, cart_pole):
    run = train(out="run", method="other_parts:Left", **RUN | {"policy_steps": 20})
    assert list(run.stages) == ["data", "decoder"]
    assert not load_agent("run").predict(frames_of(cart_pole)[:50], deterministic=True)[0].any()
    assert "always &lt;left&gt;" in (run.path / "report.html").read_text()


def test_an_own_action_space_goes_through_a_whole_run(own_folder, monkeypatch):
    monkeypatch.setattr(ACTION_SPACES, "_aliases", {})
    monkeypatch.setattr("latent_actions.agents.sb3.defaults.ROLLOUT", 64)
    register("button")(import_module("other_parts").Button)
    settings = RUN | {"env": "other_parts:pressing", "epsilon": 1.0, "labels": None, "finetune_steps": 1}
    run = train(out="run", explore_steps=16, **settings)
    model, env = LAPO.load("run"), sys.modules["other_parts"].pressing()
    assert model.action_space == env.action_space and model.predict(env.reset()[0])[0] in env.action_space
    assert evaluate(model, env, 1).mean > 0 and "fine-tuned" in run.metrics["returns"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dynamics": "mixtur"}, "no dynamics model 'mixtur'; give 'auto', 'mixture'"),
        ({"dynamics": "absent:Model"}, "'absent' cannot be imported"),
        ({"network": "json:loads"}, "json has no policy network called loads"),
        ({"dynamics": gym.Env}, "is not a dynamics model"),
        ({"network": "player"}, "player network needs images"),
        ({"learning_rate": 0}, "learning_rate is 0"),
    ],
)
def test_a_wrong_part_is_named_before_any_training(settings, message, cart_pole, own_folder):
    with pytest.raises(InputError, match=message):
        LAPO(callback=pytest.fail, **settings).learn(cart_pole)


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(InputError, match="taken"):
        register("auto")(DECODERS["table"])


def test_the_settings_reach_each_stage_and_come_back_from_a_file(cart_pole, frames_of, tmp_path):
    batches, steps = {}, {}

    def note(step):
        for key in step.values.keys() & {"window", "outputs"}:
            batches[step.phase] = len(step.values[key])
        steps.setdefault(step.phase, []).append(step.module.state_dict().get("head.bias", torch.zeros(1)).clone())

    settings = {"batch_size": 7, "policy_batch_size": 9, "width": 12, "policy_width": 20, "policy_history": 3}
    model = LAPO(callback=note, learning_rate=1e-6, **settings, **BRIEF).learn(cart_pole).learn_decoder(cart_pole)
    assert batches == {"actions/objective": 7, "policy": 9, "decoder/cloning": 9}
    assert 0 < (steps["policy"][1] - steps["policy"][0]).abs().max() < 2e-6  # Adam's step is at most its rate.
    model.save(tmp_path)
    loaded, frames = LAPO.load(tmp_path), frames_of(cart_pole)[:9]
    assert (learned_by(loaded).dynamics.mixture.curved.in_features, learned_by(loaded).dynamics.history) == (12, 1)
    assert (learned_by(loaded).actor.policy.head.in_features, loaded.predict(frames)[1][0].shape) == (20, (9, 2, 4))
    np.testing.assert_array_equal(loaded.infer_actions(cart_pole), model.infer_actions(cart_pole))


@pytest.mark.full_size
def test_each_model_keeps_its_own_extra_loss(cart_pole, frames_of):
    def favouring(code):
        return lambda step: -100 * step.values["outputs"][:, code].mean() if step.phase == "policy" else None

    models = {code: LAPO(extra_loss=favouring(code), **BRIEF | {"policy_steps": 20}) for code in (3, 5)}
    for code, model in models.items():
        logits = learned_by(model.learn(cart_pole)).latent_policy(torch.tensor(frames_of(cart_pole)[:20, None]))
        assert (logits.argmax(1) == code).all()


def test_the_encoder_takes_the_same_settings(tmp_path):
    rng, seen = np.random.default_rng(0), []
    options = {"steps": 2, "batch_size": 8, "learning_rate": 1e-3, "device": "cpu"}
    encoder = EBVAE(1, extra_loss=lambda step: torch.tensor(2.0), callback=seen.append, **options)
    encoder.learn(rng.normal(size=(100, 2)), np.arange(100) % 2).save(tmp_path)
    assert seen and all(step.values["extra"] == 2 for step in seen)
    assert EBVAE.load(tmp_path).settings == encoder.learned.settings
