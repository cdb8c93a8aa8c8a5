import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from scipy import stats
from scipy.spatial.distance import pdist

from latent_actions import InputError
from latent_actions.envs import collect, forage, point_mass
from latent_actions.envs.sensor import Sensor

POINT_MASS, FORAGE = "LatentActions/PointMass-v0", "LatentActions/Forage-v0"
VARIANTS = [
    (POINT_MASS, {}),
    (POINT_MASS, {"environment": 2, "noise": 0.1, "slip": 0.2, "islands": 2}),
    (FORAGE, {}),
    (FORAGE, {"environment": 1, "distractors": 2}),
]


def visited(data):
    return np.concatenate([episode.hidden_states for episode in data.episodes])


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize(("name", "settings"), VARIANTS)
def test_gymnasium_accepts_the_environment(name, settings):
    check_env(gym.make(name, **settings).unwrapped)


@pytest.mark.parametrize("name", [POINT_MASS, FORAGE])
def test_rendering_follows_the_state(name):
    env = gym.make(name, render_mode="rgb_array")
    env.reset(seed=0)
    before = env.render()
    env.step(1)
    assert before.dtype == np.uint8
    assert before.shape[2:] == (3,)
    assert (env.render() != before).any()


@pytest.mark.parametrize(("name", "settings"), VARIANTS)
def test_the_native_vector_version_equals_copies_of_the_single_one(name, settings):
    native, copies = (gym.make_vec(name, 3, mode, **settings) for mode in (None, "sync"))
    assert not isinstance(native, gym.vector.SyncVectorEnv)
    assert data_equivalence(native.reset(seed=5), copies.reset(seed=5))
    for actions in np.random.default_rng(0).integers(5, size=(100, 3)):
        assert data_equivalence(native.step(actions), copies.step(actions))


@pytest.mark.parametrize("name", [POINT_MASS, FORAGE])
def test_bad_actions_and_settings_are_refused(name):
    env = gym.make(name).unwrapped
    env.reset(seed=0)
    with pytest.raises(InputError, match="not a valid action"):
        env.step(-1)
    with pytest.raises(InputError, match="0 or more"):
        gym.make(name, environment=-1)


def test_point_mass_environments_visit_equal_gaussians_whose_means_span_the_hidden_space():
    states = [visited(collect(gym.make_vec(POINT_MASS, 250, environment=c), 16_000)) for c in range(5)]
    means = np.array([hidden.mean(0) for hidden in states])
    assert np.linalg.svd(means[1:] - means[0], compute_uv=False).min() > 0.7
    covariances = np.array([np.cov(hidden.T) for hidden in states])
    assert np.abs(covariances - covariances.mean(0)).max() < 0.25
    assert max(np.abs(stats.skew(hidden)).max() for hidden in states) < 0.4
    assert max(np.abs(stats.kurtosis(hidden)).max() for hidden in states) < 0.8


@pytest.mark.parametrize("environment", [0, 3, 9])
def test_point_mass_environments_share_the_sensor_and_the_dynamics(environment):
    for episode in collect(POINT_MASS, 64, environments=[environment]).episodes:
        hidden = episode.hidden_states
        np.testing.assert_allclose(episode.observations, Sensor(4, 12, 0)(hidden), atol=1e-4)
        moves = point_mass.moves(hidden[:-1, :2], "smooth")[np.arange(len(episode)), episode.actions]
        np.testing.assert_allclose(np.diff(hidden, axis=0), np.pad(moves, ((0, 0), (0, 2))), atol=1e-5)


def test_point_mass_actions_are_distinct_and_vary_smoothly_with_the_state():
    positions = np.random.default_rng(0).normal(0, 2, (200, 2))
    moves = point_mass.moves(positions, "smooth")
    assert min(pdist(choices).min() for choices in moves) > 0.5 * point_mass.STRIDE
    assert moves[:, 1:].std(0).min() > 0.05 * point_mass.STRIDE
    assert np.abs(point_mass.moves(positions + 0.01, "smooth") - moves).max() < 0.02 * point_mass.STRIDE


@pytest.mark.parametrize("seed", range(3))
def test_the_sensor_is_injective_nonlinear_and_chosen_by_its_seed(seed):
    hidden = np.random.default_rng(0).normal(0, 2, (500, 4))
    observed = Sensor(4, 12, seed)(hidden)
    assert (pdist(observed) / pdist(hidden)).min() > 0.1
    affine = np.column_stack([hidden, np.ones(len(hidden))])
    assert (observed - affine @ np.linalg.lstsq(affine, observed, rcond=None)[0]).std() > 0.1 * observed.std()
    assert not np.allclose(observed, Sensor(4, 12, seed + 1)(hidden))


def test_sensor_noise_is_additive():
    episodes = collect(POINT_MASS, 320, env_kwargs={"noise": 0.1, "sensor_seed": 2}).episodes
    noise = np.concatenate([e.observations - Sensor(4, 12, 2)(e.hidden_states) for e in episodes])
    assert noise.std() == pytest.approx(0.1, rel=0.1)


def test_forage_has_a_new_level_and_background_each_episode():
    env = gym.make(FORAGE)
    frames, infos = zip(env.reset(seed=0), env.reset(), env.reset(), strict=True)
    assert (frames[0].shape, frames[0].dtype) == ((64, 64, 3), np.uint8)
    assert len({info["level"] for info in infos}) == 3
    assert (frames[0] != frames[1]).mean() > 0.9


def test_forage_pays_for_food_and_charges_for_hazards():
    episodes = collect(FORAGE, 1000, epsilon=1).episodes
    assert {-1, 1} <= set(np.concatenate([episode.rewards for episode in episodes]))
    for episode in episodes:
        remaining = forage.read_hidden_state(episode.hidden_states)[2].astype(int)
        np.testing.assert_array_equal(episode.rewards, -np.diff(remaining, axis=0) @ forage.VALUES)


@pytest.mark.parametrize("distractors", [0, 3])
def test_only_distractors_move_while_the_forager_stays(distractors):
    env = gym.make(FORAGE, distractors=distractors)
    assert (env.reset(seed=0)[0] != env.step(0)[0]).any() == bool(distractors)


def test_forage_environments_shift_the_states_late_in_an_episode():
    def late(environment):
        episodes = collect(gym.make_vec(FORAGE, 16, environment=environment), 1200).episodes
        return np.concatenate([episode.hidden_states[15:] for episode in episodes]).mean(0)

    centred = late(0)
    assert (late(1) - centred)[0] > 8
    assert (late(3) - centred)[2] > 15
