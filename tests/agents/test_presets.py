import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.env_util import make_vec_env

from latent_actions import InputError
from latent_actions.agents import LatentPPO
from latent_actions.agents.sb3.checkpoints import read_agent, save_agent
from latent_actions.agents.sb3.kl_penalty import kl_penalty
from latent_actions.agents.sb3.refitting import own_steps
from latent_actions.envs import collect
from latent_actions.lapo.model import learned_by

POINT_MASS, FORAGE = "LatentActions/PointMass-v0", "LatentActions/Forage-v0"
BRIEF = {"preset": "procgen", "n_steps": 32, "batch_size": 32, "critic_warmup_steps": 0, "seed": 0, "device": "cpu"}
TWO_STEPS = {"action_steps": 2, "policy_steps": 2, "batch_size": 4}


@pytest.fixture(scope="module")
def glimpses():
    return collect(FORAGE, 40, epsilon=1)


def paying(reward):
    """An environment that pays only for action 4."""

    class Paying(gym.Wrapper):
        def step(self, action):
            observation, _, *rest = self.env.step(action)
            return observation, reward * float(action == 4), *rest

    return Paying(gym.make(POINT_MASS))


def test_the_procgen_preset_has_the_benchmarks_settings(cart_pole_model):
    agent = LatentPPO.from_pretrained(cart_pole_model, make_vec_env("CartPole-v1", 4), preset="procgen", gamma=0.9)
    assert (agent.n_steps, agent.batch_size, agent.n_epochs, agent.ent_coef, agent.gamma) == (256, 128, 3, 0.01, 0.9)
    with pytest.raises(InputError, match="use one of"):
        LatentPPO.from_pretrained(cart_pole_model, "CartPole-v1", preset="atari")


def test_cached_features_give_the_same_update_without_running_the_trunk(forage_model, monkeypatch):
    def update():
        agent = LatentPPO.from_pretrained(forage_model, make_vec_env(FORAGE, 2, seed=0), refit_steps=0, **BRIEF)
        frames = []
        agent.policy.actor.policy.trunk.register_forward_hook(lambda _, inputs, __: frames.append(len(inputs[0])))
        return agent.learn(64).policy.state_dict(), sum(frames), agent.rollout_buffer.observations.dtype

    cached, few, stored = update()
    monkeypatch.setattr("latent_actions.Backbone.caches_features", False)
    plain, many, _ = update()
    torch.testing.assert_close(cached, plain, atol=1e-4, rtol=1e-3)
    assert few < 72 and many > 4 * 64 and stored == np.uint8


def test_an_unfrozen_trunk_finds_the_player_and_asks_the_cloned_policy_once_a_step(forage_model, monkeypatch):
    def update():
        options = BRIEF | {"refit_steps": 0, "kl_coef": 3.0, "learning_rate": 1e-2}
        networks = {"freeze_trunk": False, "optimizer_class": torch.optim.SGD}  # Adam would magnify rounding.
        agent = LatentPPO.from_pretrained(
            forage_model, make_vec_env(FORAGE, 2, seed=0), policy_kwargs=networks, **options
        )
        trunk, found, summarised = agent.policy.actor.policy.trunk, [], []
        # The cloned policy is copied with these hooks.
        trunk.finder.register_forward_hook(lambda _, __, positions: found.append(len(positions)))
        trunk.summary[0].register_forward_hook(lambda _, __, features: summarised.append(len(features)))
        return agent.learn(64).policy.state_dict(), sum(found), sum(summarised)

    cached, found, summarised = update()
    monkeypatch.setattr("latent_actions.Backbone.caches_features", False)
    plain, *counts = update()
    torch.testing.assert_close(cached, plain, atol=1e-6, rtol=1e-4)
    assert (found, summarised, counts) == (2 + 64, 2 + 5 * 64, [2 + 7 * 64] * 2)


@pytest.mark.parametrize("network", ["centred", "impala"])
def test_a_batch_taken_in_parts_gives_the_same_update(network, barely_trained, glimpses, monkeypatch):
    model = barely_trained(glimpses, network=network, **TWO_STEPS).learn_decoder(glimpses, head="code")

    def update(most):
        monkeypatch.setattr("latent_actions.agents.sb3.policy.CPU_BATCH", most)
        networks = {"freeze_trunk": False, "optimizer_class": torch.optim.SGD}
        options = BRIEF | {"refit_steps": 0, "n_epochs": 1, "learning_rate": 0.1, "ent_coef": 1.0}
        agent, sizes = LatentPPO.from_pretrained(model, FORAGE, policy_kwargs=networks, **options), []
        agent.policy.actor.policy.trunk.register_forward_hook(lambda _, inputs, __: sizes.append(len(inputs[0])))
        return agent.learn(32).policy.state_dict(), max(sizes)

    (parts, small), (whole, large) = update(12), update(32)
    torch.testing.assert_close(parts, whole, atol=1e-6, rtol=1e-4)
    assert (small, large) == (12, 32)


@pytest.mark.parametrize(("head", "frozen", "runs"), [("code", False, 0), ("state", True, 0), ("state", False, 1)])
@pytest.mark.usefixtures("barely_decoded")
def test_refitting_runs_the_trunk_only_for_features_that_it_needs_and_lacks(head, frozen, runs, forage_model, forage):
    model = copy.deepcopy(forage_model).learn_decoder(forage.keep_labels(64), head=head)
    options = BRIEF | {"n_steps": 16, "policy_kwargs": {"freeze_trunk": frozen}}
    agent = LatentPPO.from_pretrained(model, make_vec_env(FORAGE, 2, seed=0), **options)
    agent.train = lambda: None
    given, calls = (agent.learn(32).policy, agent._inverse_model, agent.rollout_buffer), []
    with agent.policy.actor.policy.trunk.register_forward_hook(lambda *_: calls.append(1)):
        own = own_steps(*given, agent._cache.features)
    assert len(calls) == runs
    torch.testing.assert_close(vars(own), vars(own_steps(*given, None)), atol=1e-4, rtol=1e-4)


def test_the_kl_penalty_is_the_gradient_of_the_divergence(cart_pole_model):
    cloned, networks = (LatentPPO.from_pretrained(cart_pole_model, "CartPole-v1").policy.mlp_extractor for _ in "ab")
    frames, bias = torch.randn(8, 1, 4), networks.adjustment.bias
    bias.data[0] = 1.0
    divergence = torch.distributions.kl_divergence(
        *(torch.distributions.Categorical(logits=one.forward_actor(frames)) for one in (cloned, networks))
    ).mean()
    with kl_penalty(networks, cloned.forward_actor, 0.5) as logged:
        (found,) = torch.autograd.grad(0 * networks(frames)[0].sum(), bias)
    torch.testing.assert_close((found, logged[0]), (0.5 * torch.autograd.grad(divergence, bias)[0], divergence))


@pytest.mark.learning
def test_the_kl_penalty_holds_the_policy_until_it_has_faded(point_mass_model, point_mass, frames_of, training_seed):
    def chance_of_the_paid_action(agent):
        frames = agent.policy.obs_to_tensor(frames_of(point_mass)[::50])[0]
        return agent.policy.get_distribution(frames).distribution.probs[:, 4].mean().item()

    options = BRIEF | {"learning_rate": 3e-3, "gamma": 0.1, "refit_steps": 0, "kl_coef": 30.0, "kl_decay_steps": 512}
    agent = LatentPPO.from_pretrained(point_mass_model, paying(1.0), **options | {"seed": training_seed})
    start = chance_of_the_paid_action(agent)
    assert chance_of_the_paid_action(agent.learn(384)) == pytest.approx(start, abs=0.1)
    assert chance_of_the_paid_action(agent.learn(512)) > start + 0.2


def test_the_scale_of_the_rewards_does_not_matter(point_mass_model):
    small, large = (LatentPPO.from_pretrained(point_mass_model, paying(r), **BRIEF).learn(96) for r in (10.0, 1e4))
    assert small.rollout_buffer.rewards.any()
    np.testing.assert_allclose(small.rollout_buffer.rewards, large.rollout_buffer.rewards, rtol=0.01, atol=1e-3)


@pytest.mark.learning
def test_refitting_mends_a_wrong_decoder_without_any_reward(point_mass_model, point_mass, training_seed):
    options = BRIEF | {"n_steps": 256, "learning_rate": 0.0, "seed": training_seed}
    model = copy.deepcopy(point_mass_model).learn_decoder(point_mass.keep_labels(128), head="code")
    agent = LatentPPO.from_pretrained(model, paying(0.0), **options)
    table = agent.policy.actor.decoder.logits.data
    codes = point_mass_model.label(point_mass)
    used = [np.bincount(codes[point_mass.actions == action]).argmax() for action in range(5)]
    table.copy_(table.roll(1, 1) / 3)
    assert table[used].argmax(1).tolist() == [1, 2, 3, 4, 0]
    agent.learn(1024)
    assert table[used].argmax(1).tolist() == [0, 1, 2, 3, 4]


def test_a_checkpoint_keeps_the_cloned_policy_and_the_scale_of_the_rewards(point_mass_model, tmp_path):
    agent = LatentPPO.from_pretrained(point_mass_model, paying(5.0), **BRIEF).learn(64)
    save_agent(agent, tmp_path / "agent")
    loaded = read_agent(tmp_path / "agent", paying(5.0), **BRIEF)
    torch.testing.assert_close(loaded._cloned.state_dict(), agent._cloned.state_dict(), rtol=0, atol=0)
    agent.save(tmp_path / "agent.zip")
    for other in (loaded, LatentPPO.load(tmp_path / "agent.zip", paying(5.0))):
        assert other._returns_seen.var == agent._returns_seen.var != 1
        assert other.learn(32, reset_num_timesteps=False).num_timesteps == 96


def test_a_history_of_images_is_refitted_on_and_cached(barely_trained, glimpses):
    model = barely_trained(glimpses, history=2, **TWO_STEPS).learn_decoder(glimpses, head="code")
    agent = LatentPPO.from_pretrained(model, FORAGE, **BRIEF | {"learning_rate": 0.0})
    assert not torch.equal(agent.learn(64).policy.actor.decoder.logits, learned_by(model).actor.decoder.logits)


def test_the_bold_procgen_preset_keeps_the_backbone_frozen_and_drops_the_penalties(forage_model):
    agent = LatentPPO.from_pretrained(forage_model, "LatentActions/Forage-v0", preset="procgen-bold", n_envs=2)
    assert (agent.gamma, agent.ent_coef, agent.kl_coef, agent.n_steps, agent.batch_size) == (0.98, 0, 0, 128, 32)
    assert agent.normalise_rewards and not any(p.requires_grad for p in agent.policy.actor.policy.trunk.parameters())
