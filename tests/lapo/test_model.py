from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from latent_actions import LAPO, InputError, Trajectories
from latent_actions.agents import LatentPPO, evaluate, ground
from latent_actions.agents.evaluation.returns import normalised
from latent_actions.data.preprocessing import Preprocessing
from latent_actions.envs import collect
from latent_actions.envs.scripted import scripted_demonstrator
from latent_actions.lapo.dynamics.free_form.published import PublishedModel
from latent_actions.lapo.model import learned_by
from latent_actions.lapo.settings import Settings
from latent_actions.training import Schedule
from tests.toy import toy_sizes  # noqa: F401

POINT_MASS, FORAGE = "LatentActions/PointMass-v0", "LatentActions/Forage-v0"
KINDS = {
    "exact": {},
    "gumbel": {"estimator": "gumbel"},
    "free-form": {"dynamics": "free-form"},
    "vq": {"dynamics": "vq"},
    "continuous": {"dynamics": "continuous"},
    "windows": {"history": 2, "future": 2},
}


@pytest.fixture(scope="module", params=[POINT_MASS, FORAGE], ids=["vectors", "images"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def few(name):
    return collect(name, 40, epsilon=0.8)


@pytest.fixture(scope="module")
def small(name, few):
    """For tests that need no environment."""
    return cropped(few) if name == FORAGE else few


@pytest.fixture(scope="module")
def learn(barely_trained):
    return lambda data, **settings: barely_trained(data, action_steps=2, policy_steps=2, batch_size=2, **settings)


def cropped(data):
    return Trajectories(replace(e, observations=e.observations[:, :20, :16]) for e in data.episodes)


def accuracy_on_random_steps(model, data):
    """Where the demonstrator acted at random, the state alone does no better than chance."""
    explored = np.concatenate([episode.explored for episode in data.episodes])
    return (model.infer_actions(data.without_actions()) == data.actions)[explored].mean()


@pytest.mark.learning
def test_actions_are_recovered_from_vectors(point_mass_model):
    assert accuracy_on_random_steps(point_mass_model, collect(POINT_MASS, 1000, seed=1)) > 0.7


@pytest.mark.learning
def test_actions_are_recovered_from_images(forage_model):
    assert accuracy_on_random_steps(forage_model, collect(FORAGE, 400, seed=1)) > 0.8


@pytest.mark.learning
def test_the_decoded_policy_acts_nearly_as_well_as_the_demonstrator(point_mass_model):
    agents = (point_mass_model, "random", scripted_demonstrator(gym.make(POINT_MASS)))
    assert normalised(*(evaluate(agent, POINT_MASS, 30).mean for agent in agents)) > 0.8


def test_predicted_frames_are_logged(forage_model, forage_logs, logged_tags):
    assert "actions/frame, next frame, predicted" in logged_tags(forage_logs)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.usefixtures("barely_decoded")
def test_every_kind_of_model_goes_through_every_stage_and_a_file(kind, name, few, learn, frames_of, tmp_path):
    model = learn(few, **KINDS[kind]).learn_decoder(few)
    model.save(tmp_path)
    loaded = LAPO.load(tmp_path, device="cpu")
    assert {file.suffix for file in tmp_path.iterdir()} == {".json", ".safetensors"}
    for method, dimensions, dtype in (("label", 1, "i"), ("embed", 2, "f"), ("infer_actions", 1, "i")):
        found = getattr(model, method)(few)
        assert (len(found), found.ndim, found.dtype.kind) == (len(few), dimensions, dtype)
        assert np.isfinite(found).all()
        np.testing.assert_array_equal(getattr(loaded, method)(few), found)
    greedy = [each.predict(frames_of(few), deterministic=True)[0] for each in (model, loaded)]
    np.testing.assert_array_equal(*greedy)
    agent = LatentPPO.from_pretrained(loaded, name, n_steps=8, batch_size=8, n_epochs=1, critic_warmup_steps=0, seed=0)
    assert all(parameter.isfinite().all() for parameter in agent.learn(8).policy.parameters())


def test_shuffling_the_true_actions_changes_nothing_in_stages_1_and_2(small, learn, contents, tmp_path):
    rng = np.random.default_rng(0)
    shuffled = Trajectories(replace(e, actions=rng.permutation(e.actions), rewards=-e.rewards) for e in small.episodes)
    assert (shuffled.actions != small.actions).any()
    for folder, data in (("true", small), ("shuffled", shuffled), ("none", small.without_actions())):
        learn(data).save(tmp_path / folder)
    assert contents(tmp_path / "true") == contents(tmp_path / "shuffled") == contents(tmp_path / "none")


def test_a_seed_alone_decides_the_model_and_global_randomness_is_left_alone(small, learn, contents, tmp_path):
    for index, seed in enumerate((1, 1, 2)):
        state = torch.manual_seed(index).get_state()
        learn(small, seed=seed, restarts=2).learn_decoder(small).save(tmp_path / str(index))
        assert torch.equal(torch.get_rng_state(), state)
    assert contents(tmp_path / "0") == contents(tmp_path / "1") != contents(tmp_path / "2")


@pytest.mark.parametrize(
    "settings", [{"dynamics": "layers"}, {"network": "impala"}, {"dynamics": "published"}], ids=str
)
@pytest.mark.usefixtures("barely_decoded")
def test_the_other_image_models_reach_an_agent_through_a_file(settings, frames_of, tmp_path):
    data = cropped(collect(FORAGE, 40, epsilon=1))
    model = LAPO(device="cpu", action_steps=2, policy_steps=2, batch_size=2, **settings).learn(data).learn_decoder(data)
    model.save(tmp_path)
    loaded = LAPO.load(tmp_path, device="cpu")
    np.testing.assert_array_equal(loaded.embed(data), model.embed(data))
    np.testing.assert_array_equal(*(m.predict(frames_of(data), deterministic=True)[0] for m in (model, loaded)))


def test_the_published_preset_has_the_published_sizes():
    model = PublishedModel(Preprocessing.for_observations((64, 64, 3)), Settings(dynamics="published"))
    assert sum(parameter.numel() for parameter in model.parameters()) == pytest.approx(11.5e6, rel=0.03)
    assert (model.history, model.latent_size, model.quantiser.entries.shape) == (2, 128, (2, 64, 16))
    assert model.schedule == Schedule(50_000, 128, 3e-4)


@pytest.mark.learning
def test_the_features_need_no_latent_policy_and_can_be_grounded(cart_pole_model, cart_pole, tmp_path, monkeypatch):
    monkeypatch.setattr("latent_actions.lapo.decoders.gaussian_process.SUPPORT", 128)  # 150 labels then exceed it.
    cart_pole_model.save(tmp_path)
    model = ground(LAPO.load(tmp_path), "CartPole-v1", 64, head="features", videos=cart_pole.without_actions())
    assert accuracy_on_random_steps(model, cart_pole) > 0.9
    learned_by(model).latent_policy = None
    model.learn_decoder(cart_pole.keep_labels(150), head="features").save(tmp_path)
    assert evaluate(LAPO.load(tmp_path), "CartPole-v1", 2).mean > 200


@pytest.mark.learning
@pytest.mark.parametrize("options", [{"head": "state"}, {"head": "features"}, {"finetune_policy": True}])
def test_the_other_decoders_work_too(options, cart_pole_model, cart_pole, frames_of, tmp_path):
    cart_pole_model.save(tmp_path)
    model = LAPO.load(tmp_path).learn_decoder(cart_pole.keep_labels(256), **options)
    assert accuracy_on_random_steps(model, cart_pole) > 0.9
    model.save(tmp_path)
    greedy = [m.predict(frames_of(cart_pole), deterministic=True)[0] for m in (model, LAPO.load(tmp_path))]
    np.testing.assert_array_equal(*greedy)
    assert (greedy[0] == cart_pole.actions).mean() > 0.7


@pytest.mark.parametrize("finetune_policy", [False, True])
def test_stage_3_changes_the_policy_only_when_asked(finetune_policy, paper_model, cart_pole, tmp_path):
    paper_model.save(tmp_path)
    model = LAPO.load(tmp_path).learn_decoder(cart_pole.keep_labels(16), finetune_policy=finetune_policy)
    before, after = (LatentPPO.from_pretrained(m, "CartPole-v1", device="cpu") for m in (paper_model, model))
    weights = [agent.policy.actor.policy.head.weight for agent in (before, after)]
    assert torch.equal(*weights) != finetune_policy


@pytest.mark.learning
def test_predict_takes_one_observation_or_a_batch(cart_pole_model, cart_pole, frames_of):
    frames = frames_of(cart_pole)[:200]
    greedy, state = cart_pole_model.predict(frames, deterministic=True)
    single = cart_pole_model.predict(frames[3], deterministic=True)[0]
    assert (greedy.shape, single.shape, single, state) == ((200,), (), greedy[3], None)
    torch.manual_seed(0)
    assert 0 < (cart_pole_model.predict(frames)[0] != greedy).mean() < 0.5


def test_stages_out_of_order_name_the_missing_one(cart_pole, tmp_path):
    model = LAPO(restarts=1, n_codes=2, action_steps=3, policy_steps=1)
    for call in (model.learn_policy, model.learn_decoder, model.label, lambda data: model.save(tmp_path)):
        with pytest.raises(InputError, match="call learn_actions first"):
            call(cart_pole)
    model.learn_actions(cart_pole)
    model.learn_policy(cart_pole)
    for call in (model.infer_actions, model.predict, lambda data: LatentPPO.from_pretrained(model, "CartPole-v1")):
        with pytest.raises(InputError, match="call learn_decoder or ground first"):
            call(cart_pole)
    assert model.learn_decoder(cart_pole, head="code").learn_actions(cart_pole).action_space is None


def test_data_that_does_not_fit_is_refused(cart_pole_model, cart_pole, point_mass, tmp_path):
    cart_pole_model.save(tmp_path)
    for call, cause in (
        (lambda: cart_pole_model.label(point_mass), r"\(12,\).*\(4,\)"),
        (lambda: cart_pole_model.predict(np.zeros(3)), r"\(3,\).*\(4,\)"),
        (lambda: cart_pole_model.predict(np.full(4, np.nan)), "NaN"),
        (lambda: cart_pole_model.learn_decoder(cart_pole.without_actions()), "no known actions"),
        (lambda: cart_pole_model.learn_decoder(cart_pole, action_space=spaces.Box(0, 1)), "one whole number"),
        (lambda: LAPO().learn(collect("CartPole-v1", 5)), "record at least"),
        (lambda: LAPO(dynamics="layers").learn(cart_pole), "needs images"),
        (lambda: LAPO(dynamics="published", n_codes=4), "fixes n_codes"),
        (lambda: LAPO(network="impala").learn(cart_pole), "needs images"),
        (lambda: ground(LAPO.load(tmp_path), "CartPole-v1", head="features"), "`videos`"),
    ):
        with pytest.raises(InputError, match=cause):
            call()


def test_damaged_weights_are_noticed(cart_pole_model, tmp_path):
    cart_pole_model.save(tmp_path)
    weights = next(tmp_path.glob("*.safetensors"))
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    with pytest.raises(InputError, match="damaged"):
        LAPO.load(tmp_path)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("kind", KINDS)
def test_a_model_trained_on_the_gpu_repeats_and_loads_on_the_cpu(kind, name, few, learn, contents, tmp_path):
    for folder in ("first", "again"):
        model = learn(few, device="auto", **KINDS[kind]).learn_decoder(few)
        model.save(tmp_path / folder)
    assert model.device.type == "cuda"
    assert contents(tmp_path / "first") == contents(tmp_path / "again")
    assert (LAPO.load(tmp_path / "first", device="cpu").label(few) == model.label(few)).mean() > 0.9
    agent = LatentPPO.from_pretrained(model, name, n_steps=8, batch_size=8, critic_warmup_steps=8).learn(24)
    assert agent.device.type == "cuda"
    assert np.isfinite(evaluate(agent, name, 1).mean)
