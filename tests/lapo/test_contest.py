"""Choice by evidence: of the reader, of the policy's history, and of how long to explore."""

from dataclasses import asdict, replace

import gymnasium as gym
import numpy as np
import pytest
import torch

from latent_actions import LAPO, Trajectories
from latent_actions.agents import ground
from latent_actions.agents.methods.exploration import DISCRETE_STEPS, MOST_ON_VECTORS, Draft, explore
from latent_actions.envs import collect
from latent_actions.identifiability.fit import Fit, Missed
from latent_actions.identifiability.measuring import contest_fit, missed_actions
from latent_actions.lapo.demonstrations import one_of
from latent_actions.lapo.labelling.contest import folds_of, training_places
from latent_actions.lapo.policies.trials import by_trials

BRIEF = {"restarts": 1, "action_steps": 3, "policy_steps": 3, "device": "cpu"}


@pytest.fixture(scope="module")
def collapsed(cart_pole, training_seed):
    """Its one code says nothing, so the other candidates have to do the reading."""
    model = LAPO(seed=training_seed, **BRIEF).learn(cart_pole)
    model.dynamics.mixture.count.fill_(1)
    return model


@pytest.fixture(autouse=True)
def short_networks(monkeypatch):
    monkeypatch.setattr("latent_actions.lapo.labelling.candidates.Joint.MOST_STEPS", 50)
    monkeypatch.setattr("latent_actions.lapo.labelling.contest.ENOUGH_HELD_OUT", 64)


def with_actions(data, change):
    episodes = data.episodes
    return Trajectories.from_episodes([e.observations for e in episodes], [change(e.actions) for e in episodes])


def verdict(model, labelled):
    model.learn_decoder(labelled)
    return contest_fit(model.trainer, model.contest, own_steps=False)


@pytest.mark.parametrize("count", [24, 33, 256, 1000, 20_000])
def test_no_label_is_fitted_on_and_scored_in_one_fold(count):
    folds = folds_of(count)
    assert len(np.unique(np.concatenate(folds))) == sum(map(len, folds)) >= min(count, 64) // 2
    for number, fold in enumerate(folds):
        assert not np.intersect1d(fold, training_places(count, number)).size


@pytest.mark.learning
def test_a_useless_table_loses_and_the_blend_is_measured_and_stored(collapsed, cart_pole, tmp_path):
    fit = verdict(collapsed, cart_pole.keep_labels(128))
    read = collapsed.infer_actions(cart_pole)
    assert (read == cart_pole.actions).mean() >= fit.interval[0] > 0.8 and fit.warning is None
    by_title = {one.title: one for one in fit.contest}
    assert by_title["a table of the codes of mixture"].weight == 0 and "the plain inverse dynamics model" in by_title
    assert sum(one.weight for one in fit.contest) == pytest.approx(1)
    collapsed.save(tmp_path)
    loaded = LAPO.load(tmp_path)
    assert np.array_equal(loaded.infer_actions(cart_pole), read)
    with pytest.warns(UserWarning, match="give the recordings as `videos`"):
        assert loaded.learn_decoder(collect("CartPole-v1", 64, epsilon=1, seed=1)).labeller is None


@pytest.mark.learning
def test_an_action_that_does_not_show_is_named_though_the_accuracy_is_good(collapsed, cart_pole, monkeypatch):
    monkeypatch.setattr("latent_actions.lapo.labelling.contest.ENOUGH_HELD_OUT", 256)
    rng = np.random.default_rng(0)
    data = with_actions(cart_pole, lambda actions: actions * (1 + (rng.random(len(actions)) < 0.2)))
    fit = verdict(collapsed, data.keep_labels(256))
    assert fit.score > 0.75 and [(one.action, one.taken_for) for one in fit.missed] == [(2, 1)]
    assert "2 is taken for 1" in fit.advice and Fit.from_json(asdict(fit)) == fit


def test_only_actions_with_enough_labels_count_as_missed():
    truth, read = np.repeat([4, 9, 3, 5], [50, 10, 7, 12]), np.repeat([4, 9, 4, 5], [59, 1, 13, 6])
    assert missed_actions(read, truth) == (Missed(action=9, held_out=10, right=1, taken_for=4),)


@pytest.mark.learning
@pytest.mark.parametrize("late", [1, -1])
def test_shifted_labels_are_named_with_the_shift_that_mends_them(late, collapsed, cart_pole):
    fit = verdict(collapsed, with_actions(cart_pole, lambda actions: np.roll(actions, late)).keep_labels(128))
    assert f"give `action_shift` as {late}" in fit.warning


@pytest.mark.learning
def test_labels_from_another_file_are_named(collapsed, cart_pole):
    fit = verdict(collapsed, with_actions(cart_pole, np.random.default_rng(0).permutation).keep_labels(128))
    assert "check that the labels belong to these recordings" in fit.warning


def test_own_steps_that_leave_the_recordings_in_dispute_get_a_warning():
    fit = Fit("accuracy", 0.99, (0.98, 1.0), 0.5, 500, own_steps=True, labels=2000, commonest=0.4, disputed=0.3)
    assert "give 256 labels" in fit.warning and replace(fit, disputed=0.05).warning is None


def test_too_few_labels_get_the_table_and_a_warning(collapsed, cart_pole):
    with pytest.warns(UserWarning, match="8 known actions are too few"):
        collapsed.learn_decoder(cart_pole.keep_labels(8))
    assert collapsed.contest is None and collapsed.labeller is None


@pytest.mark.learning
@pytest.mark.parametrize(("lag", "history"), [(0, 1), (1, 2)])
def test_a_policy_sees_as_many_frames_as_the_demonstrator_uses(lag, history, training_seed):
    states = np.random.default_rng(0).normal(size=(10, 201, 2)).astype(np.float32)
    data = Trajectories.from_episodes(list(states))
    seen = states[:, :-1, 0] - lag * np.roll(states[:, :-1, 0], 1, 1)
    model, actions = LAPO(seed=training_seed, policy_steps=200), torch.as_tensor(seen.ravel() > 0).long()
    frames, _ = by_trials(model.trainer, "test", data, actions, one_of(2), model.settings, data.preprocessing, "mlp")
    assert frames.preprocessing.history == history


def test_an_agent_that_needs_more_frames_than_were_asked_for_says_so(barely_trained, cart_pole):
    model = barely_trained(cart_pole, policy_history=2).learn_decoder(cart_pole.keep_labels(32), head="code")
    model.settings = LAPO().settings
    with pytest.warns(UserWarning, match="found to need 2 frames"):
        for observation in cart_pole.episodes[0].observations[:3]:
            model.predict(observation)


def test_a_given_history_is_kept():
    assert LAPO(history=1).settings.policy_history is None and LAPO().settings.policy_history == "auto"


@pytest.mark.parametrize(("settles", "steps"), [(True, DISCRETE_STEPS), (False, MOST_ON_VECTORS)])
def test_exploring_goes_on_while_the_reading_changes(settles, steps, collapsed, cart_pole):
    actor = collapsed.learn_decoder(cart_pole.keep_labels(32), head="code").actor

    def refit(own):
        return Draft(actor, torch.full((100,), 0 if settles else len(own)))

    assert len(explore(gym.make("CartPole-v1"), cart_pole.preprocessing, cart_pole, None, refit, 0)) == steps


@pytest.mark.learning
def test_own_steps_read_a_deterministic_demonstrator(training_seed):
    data = collect("CartPole-v1", 2000, epsilon=0)
    model = LAPO(seed=training_seed, **BRIEF | {"policy_history": 1}).learn(data.without_actions())
    assert (ground(model, "CartPole-v1", 128).infer_actions(data) == data.actions).mean() > 0.95
