"""What Apple's GPUs and NumPy 1 on Windows need, as far as this machine can show it."""

import warnings

import numpy as np
import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from latent_actions import EBVAE, LAPO, InputError, diagnose
from latent_actions.envs import collect
from latent_actions.training import agent_device, resolve_device
from tests.toy import toy_sizes  # noqa: F401

BRIEF = {"restarts": 1, "n_codes": 4, "action_steps": 2, "policy_steps": 2, "batch_size": 4, "device": "cpu"}


class NoDoublesOnTheDevice(TorchFunctionMode):
    """A float64 may meet only other float64s, and what `cpu()` has just returned."""

    def __init__(self):
        super().__init__()
        self.on_host = WeakIdKeyDictionary()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        if function is Tensor.cpu:
            result = result.view_as(result)
            self.on_host[result] = True
        given = tree_leaves((args, kwargs))
        if any(getattr(each, "dtype", None) is torch.float64 for each in tree_leaves(result)):
            assert not any(isinstance(each, torch.device) for each in given), function
            tensors = [each for each in given if isinstance(each, Tensor) and each.is_floating_point()]
            assert all(each.dtype is torch.float64 or each in self.on_host for each in tensors), function
        return result


@pytest.fixture
def narrow_integers(monkeypatch):
    def narrowed(function):
        def call(*args, **kwargs):
            result, asked = function(*args, **kwargs), (*args, *kwargs.values())
            explicit = any(each is np.int64 or isinstance(each, np.dtype | np.ndarray) for each in asked)
            fits = result.dtype == np.int64 and not explicit and (np.abs(result) < 2**31).all()
            return result.astype(np.int32) if fits else result

        return call

    for name in ("arange", "array", "asarray", "full", "zeros"):
        monkeypatch.setattr(np, name, narrowed(getattr(np, name)))


@pytest.mark.parametrize("case", ["mixture", "vq", "sprite", "encoder"])
def test_learning_needs_neither_doubles_on_the_device_nor_wide_default_integers(case, narrow_integers):
    with NoDoublesOnTheDevice(), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        if case == "sprite":
            data = collect("LatentActions/Forage-v0", 60)
        else:
            data = collect("LatentActions/PointMass-v0", 400, environments=range(3))
        if case == "encoder":
            codes = EBVAE(2, steps=20, width=8, device="cpu").learn(data).encode(data.episodes[0].observations)
            assert np.isfinite(codes).all()
            return
        model = LAPO(**BRIEF, **{"dynamics": "vq"} if case == "vq" else {}).learn(data)
        model.learn_decoder(data.keep_labels(32), head="features" if case == "vq" else "mlp")
        assert model.infer_actions(data).shape == (len(data),)
        assert case == "sprite" or diagnose(model, data).verdict


def test_the_check_for_doubles_finds_them():
    with NoDoublesOnTheDevice():
        assert torch.ones(1).cpu().double().exp().float().dtype is torch.float32
        for wrong in (torch.ones(1).double, lambda: torch.as_tensor(np.ones(1), device=torch.device("cpu"))):
            with pytest.raises(AssertionError):
                wrong()


def test_apples_gpu_is_said_to_be_untried_and_is_kept_from_agents_and_ranks(monkeypatch):
    monkeypatch.setattr(torch, "empty", lambda *_, **__: None)
    with pytest.warns(UserWarning, match="Nothing has been run on Apple's GPUs"):
        assert agent_device(resolve_device("mps")) == torch.device("cpu")
    assert agent_device(torch.device("cuda", 1)) == torch.device("cuda", 1)
    monkeypatch.setattr("latent_actions.training.devices.world_size", lambda: 2)
    with pytest.raises(InputError, match="run one process"):
        resolve_device("mps")
