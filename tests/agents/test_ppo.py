import json
from dataclasses import replace
from itertools import count

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from latent_actions import LAPO, InputError, Trajectories
from latent_actions.agents import LatentPolicy, LatentPPO
from latent_actions.agents.actors import actor_of
from latent_actions.agents.imitation.playing import Played
from latent_actions.agents.runs.finetuning import finetune
from latent_actions.agents.sb3.checkpoints import read_agent, save_agent
from latent_actions.nn.frames import to_tensor

POINT_MASS, FORAGE = "LatentActions/PointMass-v0", "LatentActions/Forage-v0"
BRIEF = {"n_steps": 32, "batch_size": 32, "n_epochs": 2, "seed": 0, "device": "cpu", "validate_every": 0}

LOAD_ELSEWHERE = """
import numpy as np
from stable_baselines3 import PPO

agent = PPO.load("agent.zip", device="cpu")
distribution = agent.policy.get_distribution(agent.policy.obs_to_tensor(np.load("frames.npy"))[0])
np.save("probabilities.npy", distribution.distribution.probs.detach().numpy())
"""


@torch.no_grad()
def probabilities(policy, frames):
    return policy.get_distribution(policy.obs_to_tensor(frames)[0]).distribution.probs


@torch.no_grad()
def decoded_probabilities(model, frames):
    actor = actor_of(model)
    return actor(to_tensor(frames[:, None], actor.config.preprocessing, model.device)).softmax(1)


@pytest.fixture
def frames(cart_pole, frames_of):
    return frames_of(cart_pole)[::50]


@pytest.fixture(scope="module")
def tuned(cart_pole_model):
    return LatentPPO.from_pretrained(cart_pole_model, "CartPole-v1", critic_warmup_steps=32, **BRIEF).learn(160)


@pytest.mark.parametrize(("task", "name"), [("cart_pole", "CartPole-v1"), ("forage", FORAGE)])
def test_it_starts_as_the_decoded_policy_and_stays_so_while_the_critic_warms_up(task, name, request, frames_of):
    model, frames = request.getfixturevalue(f"{task}_model"), frames_of(request.getfixturevalue(task))[::50]
    decoded = decoded_probabilities(model, frames)
    env = gym.wrappers.TransformReward(gym.make(name), lambda reward: reward + 1)  # Something for the critic.
    agent = LatentPPO.from_pretrained(model, env, critic_warmup_steps=64, ent_coef=0.1, **BRIEF)
    assert isinstance(agent, PPO)
    start = probabilities(agent.policy, frames)
    torch.testing.assert_close(start, decoded)

    agent.learn(64)
    assert torch.equal(probabilities(agent.policy, frames), start)
    assert agent.policy.predict_values(agent.policy.obs_to_tensor(frames)[0]).std() > 0

    agent.learn(128)
    assert not torch.equal(probabilities(agent.policy, frames), start)
    assert torch.equal(decoded_probabilities(model, frames), decoded)


def test_the_actor_learns_although_the_first_rollout_had_hardly_any_reward(cart_pole_model, frames):
    def moved(first_rewards):
        steps = count()
        env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda _: first_rewards if next(steps) < 32 else 1)
        agent = LatentPPO.from_pretrained(cart_pole_model, env, critic_warmup_steps=32, kl_coef=0, **BRIEF).learn(160)
        return (probabilities(agent.policy, frames) - decoded_probabilities(cart_pole_model, frames)).abs().mean()

    assert moved(1e-5) > moved(1) / 10


def test_a_new_unit_for_the_critic_changes_no_value(tuned, frames, tmp_path):
    save_agent(tuned, tmp_path)
    policy = read_agent(tmp_path, None, device="cpu").policy
    before = policy.predict_values(seen := policy.obs_to_tensor(frames)[0])
    policy.mlp_extractor.rescale_values(500.0)
    assert before.std() > 0 and policy.mlp_extractor.value_scale == 500
    torch.testing.assert_close(policy.predict_values(seen), before)


def test_acting_and_updating_see_the_same_probabilities(forage_model, forage, frames_of):
    policy = LatentPPO.from_pretrained(forage_model, FORAGE, **BRIEF).policy
    observations = policy.obs_to_tensor(frames_of(forage)[::100])[0]
    policy.set_training_mode(False)
    actions, values, log_probabilities = policy(observations)
    policy.set_training_mode(True)
    torch.testing.assert_close(policy.evaluate_actions(observations, actions)[:2], (values, log_probabilities))


@pytest.mark.learning
def test_callbacks_wrappers_and_evaluate_policy_work(cart_pole_model, tmp_path):
    def make(copies):
        env = make_vec_env(lambda: gym.make("CartPole-v1", max_episode_steps=60), copies, seed=0)
        return VecNormalize(env, norm_obs=False)

    agent = LatentPPO.from_pretrained(cart_pole_model, make(2), **BRIEF)
    evaluation = EvalCallback(make(1), n_eval_episodes=1, eval_freq=32, best_model_save_path=tmp_path, verbose=0)
    agent.learn(64, [evaluation, CheckpointCallback(32, tmp_path)])
    assert {file.name for file in tmp_path.iterdir()} == {"best_model.zip", "rl_model_64_steps.zip"}
    assert evaluate_policy(agent, make(2), 2)[0] == 60


def test_plain_ppo_loads_the_agent_in_a_new_process(tuned, frames, python, tmp_path):
    tuned.save(tmp_path / "agent.zip")
    np.save(tmp_path / "frames.npy", frames)
    python("-c", LOAD_ELSEWHERE, cwd=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "probabilities.npy"), probabilities(tuned.policy, frames))
    json.dumps(tuned.policy_kwargs)


@pytest.mark.parametrize("algorithm", [LatentPPO, PPO])
def test_a_loaded_agent_goes_on_learning_without_another_warm_up(algorithm, tuned, frames, tmp_path):
    tuned.save(tmp_path / "agent.zip")
    loaded = algorithm.load(tmp_path / "agent.zip", gym.make("CartPole-v1"), device="cpu")
    assert torch.equal(probabilities(loaded.policy, frames), probabilities(tuned.policy, frames))
    assert not torch.equal(probabilities(loaded.learn(32).policy, frames), probabilities(tuned.policy, frames))


def test_the_policy_saves_and_loads_alone(tuned, frames, tmp_path):
    tuned.policy.save(tmp_path / "policy.pt")
    loaded = LatentPolicy.load(tmp_path / "policy.pt", device="cpu")
    assert torch.equal(probabilities(loaded, frames), probabilities(tuned.policy, frames))


@pytest.mark.parametrize(
    ("algorithm", "options"), [(PPO, BRIEF), (A2C, {"seed": 0, "device": "cpu", "n_steps": 32, "validate_every": 0})]
)
def test_the_policy_works_in_plain_algorithms(algorithm, options, cart_pole_model, frames, tmp_path):
    agent = LatentPolicy.into(algorithm, cart_pole_model, gym.make("CartPole-v1"), critic_warmup_steps=0, **options)
    start = probabilities(agent.policy, frames)
    assert isinstance(agent, algorithm)
    torch.testing.assert_close(start, decoded_probabilities(cart_pole_model, frames))
    agent.learn(32).save(tmp_path / "agent.zip")
    loaded = probabilities(algorithm.load(tmp_path / "agent.zip", device="cpu").policy, frames)
    assert torch.equal(loaded, probabilities(agent.policy, frames))
    assert not torch.equal(loaded, start)


def test_a_frozen_trunk_stays_as_it_was(cart_pole_model):
    options = {"critic_warmup_steps": 32, "policy_kwargs": {"freeze_trunk": True}, **BRIEF}
    agent = LatentPPO.from_pretrained(cart_pole_model, "CartPole-v1", **options).learn(128)
    trunks = [actor_of(source).policy.trunk.state_dict() for source in (agent, cart_pole_model)]
    torch.testing.assert_close(*trunks, rtol=0, atol=0)


class PaidToGoUp(gym.Wrapper):
    def step(self, action):
        observation, _, _, _, info = self.env.step(action)
        return observation, float(action == 4), True, False, info


@pytest.mark.learning
@pytest.mark.parametrize("head", ["code", "state"])
def test_an_action_that_no_label_shows_warns_and_stays_reachable(
    head, point_mass_model, point_mass, frames_of, training_seed, tmp_path
):
    point_mass_model.save(tmp_path)
    episodes = [replace(e, actions=np.where(e.actions == 4, -1, e.actions)) for e in point_mass.episodes[:8]]
    with pytest.warns(UserWarning, match="never show action 4"):
        model = LAPO.load(tmp_path).learn_decoder(
            Trajectories(episodes), action_space=point_mass.action_space, head=head, videos=point_mass
        )
    options = BRIEF | {
        "n_steps": 128,
        "n_epochs": 5,
        "learning_rate": 3e-3,
        "target_kl": None,
        "critic_warmup_steps": 0,
        "kl_coef": 0,
        "seed": training_seed,
    }
    agent = LatentPPO.from_pretrained(model, PaidToGoUp(gym.make(POINT_MASS)), **options)
    frames = frames_of(point_mass)[::50]
    before = probabilities(agent.policy, frames)[:, 4]
    assert before.min() > 1e-3
    assert probabilities(agent.learn(768).policy, frames)[:, 4].mean() > 2 * before.mean()


@pytest.mark.parametrize(
    ("algorithm", "name", "cause"),
    [
        (PPO, "Pendulum-v1", "has the actions Box"),
        (PPO, "Acrobot-v1", "decoded for 2"),
        (PPO, "Blackjack-v1", "matches the recordings"),
    ],
)
def test_what_does_not_fit_is_refused(algorithm, name, cause, cart_pole_model):
    with pytest.raises(InputError, match=cause):
        LatentPolicy.into(algorithm, cart_pole_model, name)


@pytest.mark.parametrize(
    ("returns", "best", "stopped"), [([1, 4, 2, 2], 1, True), ([5, 3, 6, 2], 0, False), ([1, 3, 3.5, 4], 3, False)]
)
def test_validation_ends_with_the_best_policy_if_that_clearly_beats_the_start(
    returns, best, stopped, cart_pole_model, frames, monkeypatch, tmp_path
):
    met, scores = [], iter(returns)

    def scripted(env, act, *_):
        met.append(probabilities(act.__self__.policy, frames))
        return Played(list(next(scores) + np.array([[-1.5], [1.5]]) * (len(met) == 1)), [True] * 2, [False] * 2, [], 7)

    monkeypatch.setattr("latent_actions.agents.sb3.validation.play", scripted)
    monkeypatch.setattr("latent_actions.agents.sb3.validation.stop_requested", lambda: stopped)
    options = BRIEF | {"validate_every": 32, "critic_warmup_steps": 0}
    agent = LatentPPO.from_pretrained(cart_pole_model, "CartPole-v1", **options).learn(96)
    if stopped:
        save_agent(agent, tmp_path)
        agent, stopped = read_agent(tmp_path, "CartPole-v1", **options), False
        finetune(agent, 96, None, progress=False)
    assert (agent.num_timesteps, agent.validation_steps) == (96, 28) and not torch.equal(met[1], met[2])
    assert torch.equal(probabilities(agent.policy, frames), met[best])
    assert agent.policy.predict_values(agent.policy.obs_to_tensor(frames)[0]).std() > 0


def test_every_policy_is_validated_on_the_same_episodes_and_training_goes_on_with_others(cart_pole_model):
    seeds = []

    class Watched(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed, options=options)

    env = VecNormalize(DummyVecEnv([lambda: Watched(gym.make("CartPole-v1", max_episode_steps=2))]), norm_obs=False)
    options = BRIEF | {"validate_every": 32, "critic_warmup_steps": 0}
    agent = LatentPPO.from_pretrained(cart_pole_model, env, **options).learn(192)
    _, *given = (seed for seed in seeds if seed is not None)
    assert len(set(given[::2])) == 1 and len(set(given)) == 4 and agent.validation_steps == 3 * 48 * 2
    assert agent.validations.checks[-1]["return"] == 2 and env.norm_reward
