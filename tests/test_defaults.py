"""Python and the command line share one set of defaults, and a run knows which it was made with."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from latent_actions import LAPO, InputError, Trajectories, diagnose
from latent_actions.agents import LatentPolicy, LatentPPO, evaluate, ground, load_agent, train
from latent_actions.data.capture import Capture
from latent_actions.envs import collect
from latent_actions.lapo.dynamics.mixture.model import MixtureModel
from tests.toy import toy_sizes  # noqa: F401

BRIEF = {"restarts": 1, "action_steps": 3, "policy_steps": 3, "device": "cpu"}
FLAGS = "--env CartPole-v1 --restarts 1 --action-steps 3 --policy-steps 3 --device cpu --episodes 1 --finetune-steps 0"
RUN = BRIEF | {"env": "CartPole-v1", "steps": 400, "episodes": 1, "finetune_steps": 0}
pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("no_report")]


def assert_same_agent(first, second):
    torch.testing.assert_close(first.actor.state_dict(), second.actor.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("labels", [None, 200])
def test_the_stages_in_python_give_the_commands_agent(labels, command):
    command(f"train {FLAGS} --n-codes 2 --steps 400 --out run" + (f" --labels {labels}" if labels else ""))
    data = collect("CartPole-v1", 400)
    model = LAPO(n_codes=2, **BRIEF).learn(data.without_actions())
    model.learn_decoder(data.split()[0].keep_labels(labels)) if labels else ground(model, "CartPole-v1")
    assert_same_agent(model, LAPO.load("run"))


def test_train_resumes_and_extends_the_commands_run(command):
    command(f"train {FLAGS} --steps 400 --until policy --out run")
    phases = set()
    run = train(out="run", callback=lambda step: phases.add(step.phase.partition("/")[0]), **RUN)
    assert list(run.stages) == ["data", "actions", "policy", "decoder"] and phases <= {"decoder"}
    command(f"train {FLAGS} --steps 400 --out whole")
    assert_same_agent(LAPO.load("run"), LAPO.load("whole"))
    with pytest.raises(InputError, match="no setting 'learning_rat'; did you mean learning_rate"):
        train(out="run", learning_rat=0.1, **RUN)


def test_a_changed_default_makes_a_run_stale_and_naming_a_default_does_not(tmp_path, monkeypatch):
    settings = RUN | {"action_steps": None, "until": "actions", "out": tmp_path}
    monkeypatch.setattr(MixtureModel, "vector_schedule", replace(MixtureModel.vector_schedule, steps=3))
    train(**settings)
    train(**settings | {"dynamics": "mixture", "action_steps": 3, "epsilon": 0.3}, callback=pytest.fail)
    monkeypatch.setattr(MixtureModel, "vector_schedule", replace(MixtureModel.vector_schedule, steps=4))
    with pytest.raises(InputError, match=r'stages actions do not .*"steps": 3} then, {"steps": 4} now'):
        train(**settings)
    monkeypatch.setattr("latent_actions.envs.demonstrators.DEFAULT_EPSILON", 0.2)
    with pytest.raises(InputError, match=r"stages data, actions do not .*epsilon: 0.3 then, 0.2 now"):
        train(**settings)


def test_a_labelled_decoder_is_stale_for_another_action_space(cart_pole, tmp_path):
    def run(n_actions):
        Trajectories(cart_pole.episodes[:2], action_space=gym.spaces.Discrete(n_actions)).save(tmp_path / "data")
        train(data=tmp_path / "data", labels=8, out=tmp_path / "run", **BRIEF)

    run(2)
    with pytest.raises(InputError, match=r"stages decoder do not .*action_space"):
        run(3)


@pytest.mark.full_size
def test_diagnose_measures_on_nothing_that_was_trained_on(cart_pole):
    trained = set()
    model = LAPO(dynamics="free-form", batch_size=4000, **BRIEF)
    model.trainer.callback = lambda step: trained.update(map(bytes, step.values["window"].numpy()))
    model.learn_actions(cart_pole).trainer.callback = None
    measured, infer = set(), model.dynamics.outcomes
    model.dynamics.outcomes = lambda window, tried: measured.update(map(bytes, window.numpy())) or infer(window, tried)
    diagnose(model, cart_pole.without_actions())
    assert len(trained) > len(cart_pole) / 2 and len(measured) > 100 and not trained & measured


def test_a_run_from_scratch_is_loaded_with_its_own_settings(tmp_path):
    train(env="CartPole-v1", method="ppo", finetune_steps=0, episodes=1, out=tmp_path, device="cpu")
    agent = load_agent(tmp_path, "CartPole-v1")
    assert (agent.cautious, agent.critic_warmup_steps, agent.n_epochs) == (False, 0, 10)


def test_an_environment_given_by_name_takes_settings_and_copies(barely_trained, cart_pole, tmp_path, monkeypatch):
    model = barely_trained(cart_pole).learn_decoder(cart_pole.keep_labels(32))
    short = {"env_kwargs": {"max_episode_steps": 3}}
    agents = [
        LatentPPO.from_pretrained(model, "CartPole-v1", n_envs=2, **short),
        LatentPolicy.into(PPO, model, "CartPole-v1", **short),
    ]
    assert [[spec.max_episode_steps for spec in agent.env.get_attr("spec")] for agent in agents] == [[3, 3], [3]]
    monkeypatch.setattr("latent_actions.Backbone.ppo_preset", "procgen")
    assert LatentPPO.from_pretrained(model, "CartPole-v1").kl_coef > 0 == agents[0].kl_coef
    model.save(tmp_path)
    with pytest.raises(InputError, match="does not accept the settings"):
        ground(LAPO.load(tmp_path), "CartPole-v1", env_kwargs={"colour": 1})
    with pytest.raises(InputError, match="`env_kwargs` configures a new environment"):
        ground(LAPO.load(tmp_path), gym.make("CartPole-v1"), **short)


@pytest.mark.parametrize("history", [1, 2])
def test_a_vec_env_repeats_each_action_as_a_single_environment_does(history, cart_pole):
    data = Trajectories(cart_pole.episodes, capture=Capture(frame_skip=3, action_repeat=3))
    model = LAPO(history=history, **BRIEF | {"policy_steps": 30}).learn(data).learn_decoder(data, head="state")
    single = evaluate(model, "CartPole-v1", 2)
    batched = evaluate(model, DummyVecEnv([lambda: gym.make("CartPole-v1")] * 2), 2)
    assert sorted(zip(*vars(batched).values(), strict=True)) == sorted(zip(*vars(single).values(), strict=True))
    assert np.sum(single.returns) > 2 * np.sum(single.lengths)
