"""Several processes, over gloo on this machine, against one."""

import copy
import signal
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import distributed, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from latent_actions import EBVAE, LAPO
from latent_actions.envs import collect
from latent_actions.lapo.model import learned_by
from latent_actions.lapo.policies.player.grid import Grid
from latent_actions.runtime.interrupts import Stopped, stopping_on_signals
from latent_actions.runtime.ranks import RankLost
from latent_actions.storage import resuming
from latent_actions.training import Schedule, Trainer
from latent_actions.training.distributed import process_group
from tests.training.launcher import PATIENCE, launch, new_store, printed, started, status

POINT_MASS, FORAGE = "LatentActions/PointMass-v0", "LatentActions/Forage-v0"
STEPS = 16


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@process_group.data_parallel()
def fit(batch_size=7, seed=0, device="cpu", thaw=False):
    """A loss that knows nothing of ranks. Returns the weights and the batches that it was given."""
    trainer, batches = Trainer(seed, torch.device(device)), []
    with trainer.seeded("weights"):
        layers = [nn.Conv2d(3, 4, 2, bias=False), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten(), nn.Linear(36, 1)]
        module = nn.Sequential(*layers).to(memory_format=torch.channels_last)
        module[4].bias.requires_grad_(False)
        module.unused, module.rare = nn.Parameter(torch.ones(2)), nn.Parameter(torch.ones(()))
        module.late = nn.Parameter(torch.ones(()), requires_grad=False)
        module.register_buffer("level", torch.tensor(0.0))
        module.register_buffer("constant", torch.tensor([0.1, -torch.inf]))
        inputs = 3 + torch.randn(16, 3, 4, 4).to(device)
    module.to(device)

    def loss(rows):
        batches.append(rows.tolist())
        module.late.requires_grad_(thaw and len(batches) > 3)
        outputs = module(inputs[rows])[:, 0] * module.late
        module.level.lerp_(outputs.detach().mean(), 0.1)
        errors = (outputs + torch.randn_like(outputs) - torch.rand(len(rows), device=device)).square()
        if 0 in rows:  # Mostly on one rank or none.
            errors = errors + (module.rare * (inputs[rows] == inputs[0]).all(3).all(2).all(1)).square()
        return {"loss": errors.mean()}

    trainer.fit("test", module, loss, np.arange(16), Schedule(STEPS, batch_size, 0.01, weight_decay=0.1))
    return {name: tensor.cpu().contiguous() for name, tensor in module.state_dict().items()}, batches


def fit_and_save(rank, batch_sizes, device="cpu", thaw=False):
    for size in batch_sizes:
        weights, batches = fit(size, device=torch.device(device, rank) if device == "cuda" else device, thaw=thaw)
        save_file(weights | {"batches": torch.tensor(batches)}, f"{size}-{rank}")


def test_three_ranks_share_each_batch_and_match_one_process():
    assert launch(fit_and_save, (7, 2), "cpu", True, size=3) == [0, 0, 0], printed()
    for size in (7, 2):
        (expected, batches), found = fit(size, thaw=True), [load_file(f"{size}-{rank}") for rank in range(3)]
        shards = [weights.pop("batches") for weights in found]
        assert (torch.cat(shards, 1) if size == 7 else shards[2]).tolist() == batches
        torch.testing.assert_close(found[0], expected, atol=1e-5, rtol=1e-5)
        torch.testing.assert_close(found[1:], found[:2], atol=0, rtol=0)
        assert found[0]["constant"].equal(expected["constant"]) and found[0]["unused"].tolist() == [1, 1]


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_match_one():
    assert launch(fit_and_save, (7,), "cuda") == [0, 0], printed()
    found = load_file("7-0")
    del found["batches"]
    torch.testing.assert_close(found, fit(device="cuda")[0], atol=1e-2, rtol=1e-2)


def learn_everything(rank, out):
    """A user's script. Each rank leaves what its models make of the data."""
    warnings.simplefilter("ignore")
    vectors, images = collect(POINT_MASS, 400, environments=range(4)), collect(FORAGE, 48)
    brief = {"device": "cpu", "restarts": 1, "n_codes": 4, "action_steps": 8, "policy_steps": 4}
    cases = {
        "vq": (vectors, {"dynamics": "vq", "restarts": 2}),
        "gumbel": (vectors, {"dynamics": "free-form", "estimator": "gumbel"}),
        "sprite": (images, {"action_steps": 1, "policy_steps": 1, "batch_size": 4, "network": "centred"}),
    }
    found = {}
    for name, (data, settings) in cases.items():
        model = LAPO(**brief | settings, tensorboard_log=f"{out}/logs/{name}").learn(data)
        model.save(f"{out}/{name}")
        found[name] = torch.tensor(LAPO.load(f"{out}/{name}", device="cpu").embed(data))
        frames = learned_by(model).dynamics.windows(data).past(np.arange(32))[:, -1:]
        found[f"{name} policy"] = learned_by(model).latent_policy(frames).detach()
    encoder = EBVAE(2, steps=24, width=16, device="cpu").learn(vectors)
    found["encoder"] = torch.tensor(encoder.encode(vectors.episodes[0].observations))
    if rank == 0:
        encoder.save(f"{out}/encoder")
    save_file(found, f"{out}/found-{rank}")


def test_a_script_learns_the_same_models_on_two_ranks_and_one_of_them_writes():
    with started(learn_everything, "two") as ranks:
        learn_everything(0, "one")
        assert [status(process) for process in ranks] == [0, 0], printed()
    torch.testing.assert_close(load_file("two/found-0"), load_file("two/found-1"), atol=0, rtol=0)
    two, one = load_file("two/found-0"), load_file("one/found-0")
    for name in ("vq", "vq policy", "gumbel", "gumbel policy", "encoder"):  # The sprite is compared by phase, below.
        torch.testing.assert_close(two[name], one[name], atol=1e-3, rtol=1e-3)
    assert len({file.name.split(".")[-2] for file in Path("two/logs").rglob("events.*")}) == 1  # The process's id.
    assert EBVAE.load("two/encoder").latent_dim == 2


def compare_each_phase(rank):
    fit_phase, compared = Trainer.fit, []

    def one_step(trainer, name, module, loss, rows, schedule, **options):
        found, before = {}, copy.deepcopy(module.state_dict())

        def note(*_):
            found.update(
                {key: value.grad.clone() for key, value in module.named_parameters() if value.grad is not None}
            )
            found.update({key: value.clone() for key, value in module.named_buffers()})

        with register_optimizer_step_post_hook(note):
            fit_phase(trainer, name, module, loss, rows, replace(schedule, steps=1), **options)
        module.load_state_dict(before)
        return found

    def checked(*arguments, **options):
        with process_group.single_process(), process_group.data_parallel():
            expected = one_step(*arguments, **options)
        found = one_step(*arguments, **options)
        if arguments[1] == "policy":  # Rounding breaks a few ties in its minima and maxima the other way.
            for key, wanted in expected.items():
                assert (found[key] - wanted).float().norm() < 0.02 * wanted.float().norm() + 1e-4, key
        else:
            torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)
        compared.append(arguments[1])
        fit_phase(*arguments, **options)

    def counted(grid, foregrounds):
        compared.append(f"{len(foregrounds)}-foregrounds")
        return insides(grid, foregrounds)

    images, insides = collect(FORAGE, 48), Grid.insides
    Trainer.fit, Grid.insides, Trainer.has_bfloat16 = checked, counted, False
    LAPO(device="cpu", restarts=1, action_steps=1, policy_steps=1, batch_size=4).learn(images)
    LAPO(device="cpu", restarts=1, n_codes=4, action_steps=12).learn_actions(collect(POINT_MASS, 400))
    print(*compared)


def test_the_phases_of_the_mixture_and_the_sprite_have_one_process_s_gradients_and_statistics():
    """Their end results cannot be compared: Adam blows up the rounding in a gradient that is zero."""
    assert launch(compare_each_phase) == [0, 0], printed()
    assert all(name in printed() for name in ("drift", "round 3", "experts", "objective"))
    assert all(name in printed() for name in ("detector", "further", "layer 1", "pushes", "effects", "policy"))
    assert " 0-foregrounds" in printed()  # A rank's shard need have no row whose foreground is known.
    assert "strides" not in printed() and "find_unused_parameters" not in printed()


def signal_at(step, number):
    taken = []
    register_optimizer_step_post_hook(
        lambda *_: taken.append(1) or (len(taken) == step and signal.raise_signal(number))
    )


def fit_resumably(rank, victim=None, number=None):
    resuming.SECONDS_BETWEEN_SAVES = 0 if number == signal.SIGKILL else 1e9
    if rank == victim:
        signal_at(5, number)
    try:
        with stopping_on_signals(), resuming.checkpointing(Path(f"checkpoints-{rank}")):
            fit_and_save(rank, (7,))
    except (Stopped, RankLost) as error:
        return 143 if isinstance(error, Stopped) else str(error)


def test_a_killed_rank_and_a_stopped_one_cost_nothing():
    assert launch(fit_and_save, (7,)) == [0, 0], printed()
    expected = {name: tensor.clone() for name, tensor in load_file("7-1").items()}  # The file is written again.
    store = new_store()  # One store, as when torchrun restarts a job.
    assert launch(fit_resumably, 1, signal.SIGKILL, store=store) == [1, -signal.SIGKILL]
    assert "Another rank has ended" in printed()
    assert launch(fit_resumably, 1, signal.SIGTERM, store=store) == [143, 143], printed()
    with resuming.checkpointing(Path("checkpoints-0")), pytest.MonkeyPatch.context() as patch:
        patch.setattr("latent_actions.training.phases.Phase.save", lambda *_: None)
        alone = fit()[0]
    assert launch(fit_resumably, store=store) == [0, 0], printed()
    resumed = load_file("7-1")
    assert resumed.pop("batches").equal(expected.pop("batches")[5 + 6 :])
    torch.testing.assert_close(resumed, expected, atol=0, rtol=0)
    torch.testing.assert_close(alone, expected, atol=1e-5, rtol=1e-5)
    assert not Path("checkpoints-1").exists()


def freeze_in_a_step(rank):
    if rank:
        process_group.TIMEOUT = 1
        link = process_group.join().messages
        assert link.timeout == 1
        link.timeout = PATIENCE  # Only a collective is to time out, however slow the machine.
    else:
        signal_at(5, signal.SIGSTOP)
    fit()


def test_a_rank_that_freezes_in_a_step_is_given_up():
    with started(freeze_in_a_step) as (_, waiting):
        assert status(waiting) == 1
    assert "RankLost: Another rank has ended or does not answer" in printed(), printed()


def fail_in_backward(rank):
    module = nn.Linear(1, 1)

    def loss(rows):
        outputs = module.bias.exp()
        return {"loss": outputs.add_(1).sum()}

    with process_group.data_parallel(), pytest.raises(RuntimeError, match="inplace") as raised:
        Trainer(0, torch.device("cpu")).fit("faulty", module, loss, np.arange(4), Schedule(1, 2, 0.1))
    assert not isinstance(raised.value, RankLost)


def fit_in_own_group(rank):
    distributed.init_process_group("gloo")
    fit()
    distributed.barrier()
    fail_in_backward(rank)
    fit(seed=rank)


def test_a_program_may_have_its_own_group_and_errors_but_not_a_seed_for_each_rank():
    assert launch(fit_in_own_group) == [1, 1]
    assert printed().count("give every rank the same data, seed and settings") == 2, printed()
