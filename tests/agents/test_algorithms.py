from itertools import product

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, TQC, TRPO, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from latent_actions import InputError
from latent_actions.agents import LatentPolicy, LatentPPO, load_agent
from latent_actions.data import Preprocessing
from latent_actions.lapo.actor import Actor, ActorConfig
from latent_actions.spaces import action_spec

BOX = spaces.Box(np.float32([0, -3]), np.float32([4, -1]))
CHOICE, CHOICES, BUTTONS = (
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([3, 2], start=[1, 0]),
    spaces.MultiBinary(3),
)
FROM_ZERO = spaces.Discrete(3)
STATES = np.random.default_rng(0).uniform(40, 60, (32, 3)).astype(np.float32)
ON_POLICY = {"n_steps": 16, "seed": 0, "device": "cpu", "validate_every": 0}
OFF_POLICY = {"critic_warmup_steps": 64, "batch_size": 32, "train_freq": 16, "gradient_steps": 2, "seed": 0}
OFF_POLICY["validate_every"] = 0


class Dial(gym.Env):
    """Pays more for a larger first part of the action, and fails on any that is not in its space."""

    observation_space = spaces.Box(40, 60, (3,))

    def __init__(self, action_space, forbidden=None):
        self.action_space, self.forbidden = action_space, forbidden

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.choice(STATES), {}

    def step(self, action):
        assert self.action_space.contains(np.asarray(action, self.action_space.dtype))
        first = float(np.ravel(action)[0])
        assert first != self.forbidden
        return self.np_random.choice(STATES), 100 + first, True, False, {}

    def action_masks(self):
        return np.arange(action_spec(self.action_space).size) != 0


def clone_for(space):
    """Untrained, and so about as far from the best as from the worst."""
    torch.manual_seed(0)
    spec = action_spec(space)
    actor = Actor(ActorConfig(Preprocessing((3,)), spec, spec.size, network="mlp", width=16))
    actor.policy.trunk.fit(torch.tensor(STATES)[:, None])
    return actor


def greedy(agent):
    return agent.predict(STATES, deterministic=True)[0]


def assert_acts_as(agent, clone, atol=1e-5):
    np.testing.assert_allclose(greedy(agent), greedy(clone), atol=atol)


@pytest.mark.parametrize("space", [BOX, CHOICE, CHOICES, BUTTONS], ids=lambda space: type(space).__name__)
@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        (A2C, {"critic_warmup_steps": 16}),
        (TRPO, {"batch_size": 16, "n_critic_updates": 1, "cg_max_steps": 2}),
        (LatentPPO, {"batch_size": 16, "n_epochs": 1, "critic_warmup_steps": 16, "kl_coef": 0.1}),
    ],
)
def test_on_policy_algorithms_start_as_the_clone_and_learn_in_any_space(algorithm, options, space, tmp_path):
    clone = clone_for(space)
    agent = LatentPolicy.into(algorithm, clone, Dial(space), **ON_POLICY, **options)
    assert_acts_as(agent, clone)
    agent.learn(64).save(tmp_path / "agent.zip")
    assert agent.policy.mlp_extractor.adjustment.weight.any()
    np.testing.assert_array_equal(greedy(algorithm.load(tmp_path / "agent.zip", device="cpu")), greedy(agent))


@pytest.mark.parametrize("algorithm", [A2C, PPO, MaskablePPO])
def test_on_policy_algorithms_wait_for_the_critic_and_feel_the_penalty(algorithm):
    clone, states = clone_for(CHOICE), torch.tensor(STATES)

    def distances(kl_coef):
        options = {"critic_warmup_steps": 32, "kl_coef": kl_coef, "learning_rate": 1e-3, **ON_POLICY}
        options |= {} if algorithm is A2C else {"batch_size": 16}
        agent = LatentPolicy.into(algorithm, clone, Dial(CHOICE), **options)
        for steps in (32, 160):
            agent.learn(steps, reset_num_timesteps=False)
            logits = agent.policy.get_distribution(states).distribution.logits
            yield (logits - clone(states[:, None])).abs().mean().item()

    (waiting, held), (_, free) = distances(30), distances(0)
    assert waiting < 1e-6 < held < free / 3


@pytest.mark.parametrize("algorithm", [A2C, PPO])
def test_ppo_and_a2c_always_start_warm(algorithm):
    clone = clone_for(CHOICE)
    agent = LatentPolicy.into(
        algorithm, clone, Dial(CHOICE), n_steps=64, **{"batch_size": 64} if algorithm is PPO else {}
    )
    assert isinstance(agent, algorithm) and not agent.learn(64).policy.mlp_extractor.adjustment.weight.any()
    assert len(agent.validations.checks) == 2


@pytest.mark.learning
@pytest.mark.parametrize(
    ("algorithm", "space"),
    [*product([SAC, TD3, DDPG, TQC], [BOX]), *product([DQN, QRDQN], [CHOICE, FROM_ZERO])],
)
def test_off_policy_algorithms_wait_for_the_critic_and_then_improve(algorithm, space, training_seed, tmp_path):
    clone = clone_for(space)
    options = OFF_POLICY | {"gradient_steps": 6, "kl_decay_steps": 96, "seed": training_seed, "learning_rate": 3e-3}
    options["policy_kwargs"] = {"net_arch": [32], "averaging_rate": 0.2}
    agent = LatentPolicy.into(algorithm, clone, Dial(space), **options)
    assert isinstance(agent, algorithm)
    assert_acts_as(agent.learn(48), clone, atol=0.05)
    assert agent._n_updates > 0

    agent.learn(160, reset_num_timesteps=False).save(tmp_path / "agent.zip")
    before, after = greedy(clone), greedy(agent)
    assert (after - before).reshape(len(STATES), -1)[:, 0].mean() > 0.1
    plain = algorithm.load(tmp_path / "agent.zip", agent.get_env())
    np.testing.assert_array_equal(greedy(plain), greedy(agent))
    if not getattr(space, "start", 0):  # Stable-Baselines3's own DQN learns only actions that count from zero.
        assert plain.learn(32)._n_updates > agent._n_updates


def test_the_penalty_holds_the_policy_near_the_clone():
    clone = clone_for(BOX)

    def distance(kl_coef):
        agent = LatentPolicy.into(SAC, clone, Dial(BOX), kl_coef=kl_coef, **OFF_POLICY).learn(256)
        return np.abs(greedy(agent) - greedy(clone)).mean()

    assert distance(10) < distance(0) / 3


def test_the_greedy_action_trails_the_actor_unless_it_was_stored_without_an_average():
    clone = clone_for(BOX)
    averaged, latest = (
        LatentPolicy.into(SAC, clone, Dial(BOX), policy_kwargs={"averaging_rate": rate}, **OFF_POLICY).learn(192)
        for rate in (0.01, 1)
    )
    moved = [np.abs(greedy(agent) - greedy(clone)).mean() for agent in (averaged, latest)]
    assert 0 < moved[0] < moved[1] / 2

    weights = averaged.policy.state_dict()
    averaged.policy.load_state_dict({name: value for name, value in weights.items() if "average" not in name})
    assert np.abs(greedy(averaged) - greedy(clone)).mean() > 2 * moved[0]


def test_a_loaded_agent_refills_its_buffer_before_it_changes(tmp_path):
    agent = LatentPolicy.into(SAC, clone_for(BOX), Dial(BOX), **OFF_POLICY).learn(96)
    agent.save(tmp_path / "agent.zip")
    loaded = load_agent(tmp_path / "agent.zip", Dial(BOX))
    np.testing.assert_array_equal(greedy(loaded.learn(16)), greedy(agent))
    assert not np.array_equal(greedy(loaded.learn(48)), greedy(agent))


def test_a_replay_buffer_of_the_users_own_gets_the_observations():
    agent = LatentPolicy.into(TD3, clone_for(BOX), Dial(BOX), replay_buffer_class=ReplayBuffer, **OFF_POLICY).learn(80)
    assert agent._n_updates > 0
    assert agent.replay_buffer.observations[:80].min() >= 40


@pytest.mark.parametrize(("space", "forbidden"), [(CHOICE, -1), (CHOICES, 1), (BUTTONS, 0)])
def test_maskable_ppo_starts_as_the_clone_and_obeys_the_masks(space, forbidden, tmp_path):
    clone = clone_for(space)
    agent = LatentPolicy.into(
        MaskablePPO, clone, Dial(space, forbidden), critic_warmup_steps=16, **ON_POLICY | {"validate_every": 16}
    )
    assert_acts_as(agent, clone)
    agent.learn(48).save(tmp_path / "agent.zip")
    np.testing.assert_array_equal(greedy(MaskablePPO.load(tmp_path / "agent.zip")), greedy(agent))


@pytest.mark.parametrize(("algorithm", "options"), [(LatentPPO, ON_POLICY | {"batch_size": 16}), (SAC, OFF_POLICY)])
def test_behind_vec_normalize_the_policy_sees_the_observations_themselves(algorithm, options):
    first, second = (VecNormalize(make_vec_env(lambda: Dial(BOX), 2)) for _ in range(2))
    with pytest.warns(UserWarning, match="now has norm_obs=False"):
        agent = LatentPolicy.into(algorithm, clone_for(BOX), first, **options)
    agent.set_env(second)
    with pytest.warns(UserWarning, match="now has norm_obs=False"):
        agent.learn(64)
    assert agent._n_updates > 0
    assert min(first.reset().min(), agent._last_obs.min()) >= 40
    assert second.norm_reward


def test_settings_that_change_nothing_are_accepted():
    clone = clone_for(BOX)
    assert_acts_as(LatentPolicy.into(PPO, clone, Dial(BOX), policy_kwargs={"ortho_init": False}), clone)


@pytest.mark.parametrize(
    ("algorithm", "space", "options", "cause"),
    [
        (SAC, CHOICE, {}, "SAC cannot take the actions .* A2C, DQN"),
        (DQN, BOX, {}, "DQN cannot take the actions .* A2C, SAC, TD3"),
        (DQN, CHOICES, {}, "DQN cannot take"),
        (MaskablePPO, BOX, {}, "MaskablePPO cannot take"),
        (RecurrentPPO, CHOICE, {}, "needs a recurrent policy"),
        (ARS, BOX, {}, "policy of its own"),
        (TRPO, BOX, {"policy_kwargs": {"freeze_trunk": True}}, "frozen part"),
        (TRPO, BOX, {"kl_coef": 1}, "trust region"),
        (PPO, BOX, {"policy_kwargs": {"ortho_init": True}}, "overwrite the pretrained weights"),
        (PPO, BOX, {"policy_kwargs": {"net_arch": [8]}}, "layers are the pretrained model's"),
        (PPO, BOX, {"policy_kwargs": {"log_std_init": 0}}, "takes only freeze_trunk"),
        (SAC, BOX, {"use_sde": True}, "noise of its own"),
        (PPO, BOX, {"preset": "bold"}, "no setting `preset`"),
        (SAC, BOX, {"kl_coef": -1}, "kl.coef"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(algorithm, space, options, cause):
    with pytest.raises(InputError, match=cause):
        LatentPolicy.into(algorithm, clone_for(space), Dial(space), **options)
