"""What a GPU needs of a step, as far as a CPU can show it."""

import warnings

import numpy as np
import pytest
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from latent_actions import EBVAE, LAPO, InputError
from latent_actions.ebvae.priors import FamilyPriors, Priors
from latent_actions.envs import collect
from latent_actions.lapo.dynamics.sprite.locator import SEEN, Locator
from latent_actions.lapo.model import learned_by
from latent_actions.lapo.stored import networks_of
from latent_actions.training import Trainer, resolve_device, transfers
from latent_actions.training.precision import MixedPrecision

CPU, META = torch.device("cpu"), torch.device("meta")
BRIEF = {"restarts": 1, "n_codes": 4, "action_steps": 2, "policy_steps": 2, "batch_size": 4}
needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def images():
    return collect("LatentActions/Forage-v0", 60)


@pytest.fixture(scope="module")
def vectors():
    return collect("LatentActions/PointMass-v0", 400, environments=range(3))


def learn(case, images, vectors, **options):
    if case == "encoder":
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The environments are too alike")
            return EBVAE(2, steps=20, width=8, **options).learn(vectors)
    settings = {"mixture": {"action_steps": 20}, "sprite": {}}.get(case, {"dynamics": case})
    return LAPO(**BRIEF | settings, **options).learn(vectors if case == "mixture" else images)


class NoReading(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        reads = ("item", "__int__", "__float__", "__bool__", "__index__", "nonzero", "numpy", "cpu", "unique")
        assert getattr(function, "__name__", "") not in reads
        return function(*args, **kwargs or {})


@pytest.mark.parametrize(
    ("case", "device"),
    [(case, "cpu") for case in ("mixture", "vq", "sprite", "layers", "encoder")]
    + [pytest.param(case, "cuda", marks=needs_a_gpu) for case in ("mixture", "vq", "sprite", "encoder")],
)
def test_no_loss_reads_a_value_after_its_first_step(case, device, images, vectors, monkeypatch):
    fit, watched = Trainer.fit, []

    def strict(trainer, name, module, loss, *arguments, **options):
        calls = []

        def watching(rows):
            calls.append(rows)
            if len(calls) == 1:
                return loss(rows)
            watched.append(name)
            if device == "cpu":
                with NoReading():
                    return loss(rows)
            torch.cuda.set_sync_debug_mode("error")
            try:
                return loss(rows)
            finally:
                torch.cuda.set_sync_debug_mode("default")

        fit(trainer, name, module, watching, *arguments, **options)

    monkeypatch.setattr(Trainer, "fit", strict)
    learn(case, images, vectors, device=device)
    assert watched


def test_free_priors_read_no_value_off_the_cpu():
    priors = Priors(FamilyPriors(3, 2, learn_means=True, learn_variances=True), 3, 2, 2).to(META)
    assert priors.log_prob(torch.zeros(5, 2, device=META), torch.arange(5, device=META)).shape == (5,)


def test_a_count_is_read_again_once_it_has_changed():
    module = nn.Module()
    module.register_buffer("count", torch.tensor(3))
    assert transfers.on_host(module.count) == 3
    module.load_state_dict({"count": torch.tensor(5)})
    assert transfers.on_host(module.count) == 5
    with torch.inference_mode():
        assert transfers.on_host(torch.tensor(7)) == 7


def test_numpy_rows_are_uploaded_before_they_index_a_device(monkeypatch):
    sent, upload = [], transfers.upload
    monkeypatch.setattr(transfers, "upload", lambda *arguments: sent.append(1) or upload(*arguments))
    values, rows = torch.zeros(9, 3, device=META), np.arange(4)
    with transfers.UploadedIndices():
        shapes = [values[rows].shape, values[rows, 1].shape, values[1:].shape, torch.zeros(9)[rows].shape]
    assert shapes == [(4, 3), (4,), (8, 3), (4,)] and len(sent) == 2


@needs_a_gpu
def test_uploads_arrive_whole():
    arrays = np.random.default_rng(0).integers(256, size=(20, 2**20), dtype=np.uint8)
    sums = [transfers.upload(array, torch.device("cuda")).sum() for array in arrays]
    assert torch.stack(sums).tolist() == arrays.sum(1).tolist()


def test_each_rank_takes_its_own_gpu(monkeypatch):
    for name, value in {"RANK": 3, "LOCAL_RANK": 1, "WORLD_SIZE": 4, "MASTER_ADDR": "", "MASTER_PORT": 0}.items():
        monkeypatch.setenv(name, str(value))
    for name, value in {"is_available": True, "device_count": 2, "set_device": None}.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    assert resolve_device("auto") == resolve_device("cuda") == torch.device("cuda", 1)
    monkeypatch.setenv("LOCAL_RANK", "2")
    with pytest.raises(InputError, match="more ranks than its 2 GPUs"):
        resolve_device("auto")


def test_mixed_precision_rounds_wide_convolutions_and_nothing_else():
    with Trainer(0, CPU).seeded("test"):
        wide, locator = nn.Conv2d(32, 32, 3), Locator(3)
        features, crops, square = torch.randn(2, 32, 5, 5), torch.rand(2, 3, SEEN, SEEN), torch.randn(64, 64)

    def compute() -> list[Tensor]:
        return [wide(features), locator(crops)[0], torch.linalg.cholesky(square @ square.T + torch.eye(64))]

    with MixedPrecision(CPU):
        rounded, *untouched = compute()
    exact, *expected = compute()
    torch.testing.assert_close(untouched, expected, atol=0, rtol=0)
    torch.testing.assert_close(rounded, exact, atol=0.02, rtol=0)
    assert not rounded.equal(exact)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_a_gpu)])
def test_mixed_precision_trains_nearly_the_same_model(device, images, vectors):
    """The quantised model on images, and the policy whose trunk takes Fourier transforms."""
    exact, mixed = (learn("vq", images, vectors, device=device, mixed_precision=mixed) for mixed in (False, True))
    assert {weights.dtype for weights in networks_of(learned_by(mixed)).parameters()} == {torch.float32}
    difference = np.abs(mixed.embed(images) - exact.embed(images))
    assert 0 < difference.mean() < 0.2 * np.abs(exact.embed(images)).mean()
