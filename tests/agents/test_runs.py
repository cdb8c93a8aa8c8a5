from dataclasses import asdict, replace

import pytest

from latent_actions.agents.runs.folder import RunFolder
from latent_actions.agents.runs.inputs import settled
from latent_actions.agents.runs.settings import RunSettings
from latent_actions.agents.runs.staleness import fingerprints

FORAGE = "LatentActions/Forage-v0"


@pytest.mark.parametrize(
    ("env", "given", "steps"), [("CartPole-v1", None, 30_000), (FORAGE, None, 120_000), (FORAGE, 5, 5)]
)
def test_images_get_more_recordings_than_vectors(env, given, steps, tmp_path):
    assert settled(RunSettings(env=env, steps=given), RunFolder(tmp_path)).steps == steps


def test_a_run_from_the_earlier_defaults_is_not_stale_and_stays_greedy(tmp_path):
    today = RunSettings(env=FORAGE)
    stages = fingerprints(replace(today, steps=30_000, decoder="code"), None, None)
    folder = RunFolder(tmp_path, {"steps": 30_000, "decoder": "code"}, stages)
    resumed = settled(today, folder)
    assert not folder.stale(fingerprints(resumed, None, None))
    folder.settings = folder.to_store(asdict(resumed))
    assert folder.acting == "greedy"
