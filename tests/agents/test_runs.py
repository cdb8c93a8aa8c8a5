import pytest

from latent_actions.agents.runs.inputs import with_steps
from latent_actions.agents.runs.settings import RunSettings

FORAGE = "LatentActions/Forage-v0"


@pytest.mark.parametrize(
    ("env", "given", "steps"), [("CartPole-v1", None, 30_000), (FORAGE, None, 120_000), (FORAGE, 5, 5)]
)
def test_images_get_more_recordings_than_vectors(env, given, steps):
    assert with_steps(RunSettings(env=env, steps=given)).steps == steps
