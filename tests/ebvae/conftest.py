import warnings
from dataclasses import dataclass

import numpy as np
import pytest

from latent_actions import EBVAE
from latent_actions.envs.sensor import Sensor

MEANS = {"a": [0.0, 0.0], "b": [1.0, 2.0], "c": [2.5, -1.0]}


@dataclass(frozen=True)
class Mixture:
    observations: np.ndarray
    environments: np.ndarray
    codes: np.ndarray
    training_seed: int

    def learn(self, run=0, **settings):
        """Each `run` has a seed of its own."""
        options = {"latent_dim": 2, "steps": 300, "width": 32, "device": "cpu", "restarts": 1} | settings
        return EBVAE(seed=self.training_seed + 1000 * run, **options).learn(self.observations, self.environments)

    def barely_learn(self, **settings):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The environments are too alike")
            return self.learn(**{"steps": 8} | settings)


@pytest.fixture(scope="session")
def means():
    return MEANS


@pytest.fixture(scope="session")
def mix(training_seed):
    """Gaussian codes through a noisy sensor."""

    def make(means=MEANS, variances=None, sensor=0, seed=0, count=1000):
        rng = np.random.default_rng(seed)
        scales = {c: np.sqrt(variances[c]) if variances else 1 for c in means}
        codes = np.concatenate([means[c] + scales[c] * rng.normal(size=(count, 2)) for c in means])
        observations = Sensor(2, 8, sensor)(codes) + 0.05 * rng.normal(size=(len(codes), 8))
        return Mixture(observations, np.repeat(list(means), count), codes, training_seed)

    return make


@pytest.fixture(scope="session")
def mixture(mix):
    return mix()


@pytest.fixture(scope="session")
def encoder(mixture):
    return mixture.learn()
