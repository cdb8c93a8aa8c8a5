"""Python and the command line share one set of defaults, and a run records what was asked and what ran."""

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
from latent_actions.lapo.model import learned_by
from tests.toy import toy_sizes  # noqa: F401

BRIEF = {"restarts": 1, "action_steps": 3, "policy_steps": 3, "device": "cpu"}
FLAGS = "--env CartPole-v1 --restarts 1 --action-steps 3 --policy-steps 3 --device cpu --episodes 1 --finetune-steps 0"
RUN = BRIEF | {"env": "CartPole-v1", "steps": 400, "episodes": 1, "finetune_steps": 0}
pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("no_report")]


def assert_same_agent(first, second):
    weights = (learned_by(one).actor.state_dict() for one in (first, second))
    torch.testing.assert_close(*weights, rtol=0, atol=0, check_device=False)


@pytest.mark.parametrize("labels", [None, 200])
def test_the_stages_in_python_give_the_commands_agent(labels, command):
    command(f"train {FLAGS} --n-codes 2 --steps 400 --out run" + (f" --labels {labels}" if labels else ""))
    data = collect("CartPole-v1", 400)
    model = LAPO(n_codes=2, **BRIEF).learn_actions(data.without_actions())
    model.learn_decoder(data.keep_labels(labels)) if labels else ground(model, "CartPole-v1")
    assert_same_agent(model, LAPO.load("run"))


def test_train_resumes_and_extends_the_commands_run(command):
    command(f"train {FLAGS} --steps 400 --until actions --out run")
    phases = set()
    run = train(out="run", callback=lambda step: phases.add(step.phase.partition("/")[0]), **RUN)
    assert list(run.stages) == ["data", "actions", "decoder"] and phases <= {"decoder"}
    command(f"train {FLAGS} --steps 400 --out whole")
    assert_same_agent(LAPO.load("run"), LAPO.load("whole"))
    with pytest.raises(InputError, match="no setting 'learning_rat'; did you mean learning_rate"):
        train(out="run", learning_rat=0.1, **RUN)


def test_naming_what_a_run_chose_changes_nothing_and_neither_does_a_new_default(tmp_path, monkeypatch):
    settings = RUN | {"labels": 32, "finetune_steps": 1, "out": tmp_path}
    run = train(**settings)
    assert run.settings["lapo"]["network"] == run.settings["reward"] == "auto"
    monkeypatch.setattr(MixtureModel, "vector_schedule", replace(MixtureModel.vector_schedule, learning_rate=1))
    with pytest.raises(InputError, match=r'stages finetune do not .*reward: "auto" then, "both" now'):
        train(**settings, reward="both")
    train(**settings, dynamics="mixture", network="mlp", reward=run.ran["finetune"]["reward"], callback=pytest.fail)


def test_a_run_trains_only_what_its_route_uses_and_can_change_its_route(tmp_path):
    def trained(**settings):
        phases = set()
        run = train(**RUN, labels=32, out=tmp_path, callback=lambda step: phases.add(step.phase), **settings)
        return list(run.stages)[2:], {"policy", "decoder/cloning"} & phases

    assert trained() == (["decoder"], {"decoder/cloning"})
    assert trained(decoder="code", force=True) == (["policy", "decoder"], {"policy"})
    with pytest.raises(InputError, match='decoder: "code" then, "auto" now'):
        trained()
    assert trained(force=True) == (["policy", "decoder"], {"decoder/cloning"})


def test_the_actions_in_the_data_are_used_unless_they_are_limited(cart_pole, tmp_path):
    def used(name, **settings):
        metrics = train(**RUN | {"steps": None}, data=tmp_path / "data", out=tmp_path / name, **settings).metrics
        return metrics["decoder"]["labels"], metrics["decoder"]["environment_steps"] > 0

    cart_pole.keep_labels(300).save(tmp_path / "data")
    assert [used("all"), used("some", labels=32), used("none", no_actions=True)] == [(300, 0), (32, 0), (0, 1)]
    with pytest.raises(InputError, match="would now be used; --no-actions leaves them out"):
        used("none")
    assert "decoder" in train(**BRIEF, data=tmp_path / "data", out=tmp_path / "no environment").stages


@pytest.mark.full_size
@pytest.mark.parametrize("settings", [{"decoder": "features"}, {"decoder": "code"}, {"method": "bc-all"}], ids=str)
def test_the_agent_learns_from_every_one_of_a_few_episodes(settings, cart_pole, tmp_path):
    episodes, cloned = [episode.cut(0, 12) for episode in cart_pole.episodes[:4]], set()
    Trajectories(episodes, action_space=cart_pole.action_space).save(tmp_path / "data")

    def note(step):
        if step.phase in ("policy", "cloning", "decoder/cloning") and step.step == 0:
            step.module.trunk.register_forward_pre_hook(lambda _, given: cloned.update(map(bytes, given[0].numpy())))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("latent_actions.lapo.dynamics.selection.FEWEST_TRANSITIONS", 8)
        train(
            **BRIEF,
            **settings,
            data=tmp_path / "data",
            labels=8,
            policy_batch_size=512,
            out=tmp_path / "run",
            callback=note,
        )
    assert cloned >= {bytes(state) for episode in episodes for state in episode.observations[:-1]}


def test_a_stored_setting_that_is_not_known_gets_one_sentence(command, tmp_path):
    config = train(**RUN, until="actions", out=tmp_path / "run").path / "config.json"
    config.write_text(config.read_text().replace('"algorithm": "auto"', '"algorithm": "muzero"'))
    for line in ("evaluate run", "report run", "export run --out agent.onnx"):
        assert "has 'muzero' for algorithm" in command(line, 1).err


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
    learned = learned_by(model)
    learned.trainer.callback = lambda step: trained.update(map(bytes, step.values["window"].numpy()))
    model.learn_actions(cart_pole)
    learned.trainer.callback = None
    measured, infer = set(), learned.dynamics.outcomes
    learned.dynamics.outcomes = lambda window, tried: (
        measured.update(map(bytes, window.numpy())) or infer(window, tried)
    )
    diagnose(model, cart_pole.without_actions())
    assert len(trained) > len(cart_pole) / 2 and len(measured) > 100 and not trained & measured


def test_a_run_from_scratch_is_loaded_with_its_own_settings(tmp_path):
    train(env="CartPole-v1", method="ppo", finetune_steps=0, episodes=1, out=tmp_path, device="cpu")
    agent = load_agent(tmp_path, "CartPole-v1")
    assert (agent.kl_coef, agent.critic_warmup_steps, agent.n_epochs) == (0, 0, 10)


def test_an_environment_given_by_name_takes_settings_and_copies(barely_trained, cart_pole, tmp_path):
    model = barely_trained(cart_pole).learn_decoder(cart_pole.keep_labels(32))
    short = {"env_kwargs": {"max_episode_steps": 3}}
    agents = [
        LatentPPO.from_pretrained(model, "CartPole-v1", n_envs=2, **short),
        LatentPolicy.into(PPO, model, "CartPole-v1", **short),
    ]
    assert [[spec.max_episode_steps for spec in agent.env.get_attr("spec")] for agent in agents] == [[3, 3], [3]]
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
    assert (sorted(batched.returns), sorted(batched.lengths)) == (sorted(single.returns), sorted(single.lengths))
    assert np.sum(single.returns) > 2 * np.sum(single.lengths)
