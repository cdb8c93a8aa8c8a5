"""What release 87d0ca4 stored opens and acts the same, through public names alone. Never rewrite these fixtures.

`written.tar.xz` holds runs that were trained with the `settings` in its `expected.json`, less their logs and reports,
and a few models. Every phase was cut short, and all but 8 units of each wide layer were held at zero, so that the
weights compress. In `ensemble` and `rivals`, every decoder that was cross-validated was kept.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3 import PPO, SAC
from torch.optim.optimizer import register_optimizer_step_post_hook

from latent_actions import EBVAE, LAPO, Trajectories
from latent_actions.agents import load_agent, train

ARCHIVE = Path(__file__).parent / "fixtures" / "release-87d0ca4" / "written.tar.xz"
FINISHED = [
    "ensemble",  # A table, Gaussian processes, perceptrons, a joint model and an inverse dynamics model, on vectors.
    "explored",  # A table from the agent's own steps, and PPO.
    "sac",  # Continuous actions, the kernel decoder, and SAC.
    "budget",
]
STOPPED = "stopped"  # With `until="policy"`.
MODELS = [
    "rivals",  # Two dynamics models of images, and an ensemble over both.
    "features",
    "network",
    "classifier",
]


@pytest.fixture(scope="module")
def written(unpacked):
    return unpacked(ARCHIVE)


@pytest.fixture(scope="module")
def expected(written):
    return json.loads((written / "expected.json").read_text())


def some_observations(data):
    return np.concatenate([episode.observations[:-1] for episode in data.episodes])[::3]


def assert_same(found, recorded):
    np.testing.assert_allclose(found, recorded, rtol=1e-3, atol=1e-4)


def assert_behaves_as(model, data, recorded):
    assert_same(model.label(data), recorded["label"])
    assert_same(model.embed(data)[:4, :8], recorded["embed"])
    if "predict" not in recorded:
        assert model.action_space is None
        return
    observations = some_observations(data)
    actions, _ = model.predict(observations, episode_start=np.ones(len(observations), bool), deterministic=True)
    assert_same(actions, recorded["predict"])
    assert_same(model.infer_actions(data), recorded["infer_actions"])


@pytest.mark.parametrize("name", [*FINISHED, STOPPED, *MODELS])
def test_a_model_labels_and_acts_as_it_did_and_again_once_saved(name, written, expected, tmp_path):
    recorded = expected["models"][name]
    model, data = LAPO.load(written / name, device="cpu"), Trajectories.load(written / recorded["data"])
    assert_behaves_as(model, data, recorded)
    model.save(tmp_path / "again")
    assert_behaves_as(LAPO.load(tmp_path / "again", device="cpu"), data, recorded)


@pytest.mark.parametrize("name", FINISHED)
@pytest.mark.parametrize("archive", [False, True])
def test_an_agent_acts_as_it_did(name, archive, written, expected):
    if archive and np.__version__ < "2":
        pytest.skip("The archives hold pickles of NumPy 2.")
    recorded, algorithm = expected["agents"][name], SAC if name == "sac" else PPO
    load, path = (algorithm.load, written / name / "agent.zip") if archive else (load_agent, written / name)
    agent, observations = load(path, device="cpu"), some_observations(Trajectories.load(written / name / "data"))
    assert isinstance(agent, algorithm)
    assert agent.num_timesteps == recorded["steps"]
    assert_same(agent.predict(observations, deterministic=True)[0], recorded["predict"])
    if algorithm is PPO:
        distribution = agent.policy.get_distribution(agent.policy.obs_to_tensor(observations[:5])[0]).distribution
        assert_same(distribution.probs.detach(), recorded["probabilities"])


def test_a_tilted_encoder_encodes_and_decodes_as_it_did(written, expected):
    encoder = EBVAE.load(written / "tilted", device="cpu")
    states = encoder.encode(Trajectories.load(written / STOPPED / "data").episodes[0].observations[:8].copy())
    assert encoder.settings.family == "tilted"
    assert_same(states, expected["encoder"]["encode"])
    assert_same(encoder.decode(states), expected["encoder"]["decode"])


@pytest.mark.parametrize("name", [*FINISHED, STOPPED])
def test_the_same_settings_retrain_nothing(name, written, expected, tmp_path, no_report):
    def stored():
        return {file: file.read_bytes() for pattern in ("weights-*", "shard-*") for file in run.rglob(pattern)}

    run = shutil.copytree(written / name, tmp_path / name)
    before, updates = stored(), []
    with register_optimizer_step_post_hook(lambda *_: updates.append(1)):
        train(out=run, device="cpu", **expected["settings"][name])
    assert not updates
    assert stored() == before


def test_a_run_that_was_stopped_goes_on_from_its_latent_actions(written, expected, tmp_path, no_report):
    run, phases = shutil.copytree(written / STOPPED, tmp_path / STOPPED), set()
    settings = expected["settings"][STOPPED] | {"until": "decoder", "decoder": "code"}
    train(out=run, device="cpu", callback=lambda step: phases.add(step.phase.split("/")[0]), **settings)
    model = LAPO.load(run, device="cpu")
    assert not phases & {"actions", "policy"}
    assert model.action_space.n == 2
    assert_same(model.label(Trajectories.load(run / "data")), expected["models"][STOPPED]["label"])
