"""The CPU stands in for Apple's GPUs: whatever they lack must be given a tensor that has just left the device."""

import warnings

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from latent_actions import EBVAE, Trajectories
from latent_actions.envs import collect
from latent_actions.nn.frames import to_tensor
from latent_actions.runtime import portable
from latent_actions.spaces import action_spec
from tests.toy import toy_sizes  # noqa: F401

LACKED = {torch.special.log_ndtr, torch.linalg.eigh, Tensor.slogdet, F.adaptive_avg_pool2d}


class AppleKernels(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.on_host, self.used = WeakIdKeyDictionary(), set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if function is Tensor.cpu:
            result = result.view_as(result)
            self.on_host[result] = True
        if function in LACKED and args[0].dtype is not torch.float64:
            assert args[0] in self.on_host, function
            self.used.add(function)
        return result


@pytest.fixture
def device(monkeypatch):
    monkeypatch.setattr(portable, "LACKING", ("cpu",))
    with AppleKernels() as mode:
        yield mode


def pictures(side):
    frames = np.random.default_rng(0).integers(255, size=(3, 40, side, side, 1), dtype=np.uint8)
    return Trajectories.from_episodes(list(frames), environments=range(3))


def test_a_continuous_action_on_its_bound_has_a_loss_and_a_gradient(device):
    spec = action_spec(spaces.Box(-1, 1, (2,)))
    outputs = torch.zeros(1, spec.size, requires_grad=True)
    spec.loss(outputs, torch.ones(1, 2)).backward()
    assert device.used == {torch.special.log_ndtr}
    assert (outputs.grad[0, 1:3] < 0).all()


def test_large_images_are_resized(device):
    data = pictures(210)
    frames = to_tensor(data.episodes[0].observations[None, :1], data.preprocessing, torch.device("cpu"))
    assert device.used == {F.adaptive_avg_pool2d}
    assert frames.mean().item() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("family", ["means", "tilted"])
def test_an_encoder_learns(family, device):
    data = pictures(20) if family == "means" else collect("LatentActions/PointMass-v0", 400, environments=range(4))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        encoder = EBVAE(1, family=family, other_priors="free", steps=4, width=8, restarts=1, device="cpu").learn(data)
    assert {torch.linalg.eigh, Tensor.slogdet} <= device.used
    assert np.isfinite(encoder.encode(data.episodes[0].observations)).all()
