import numpy as np
import pytest
import torch

from latent_actions import InputError
from latent_actions.storage import resuming
from latent_actions.storage.resuming import checkpointing, resumable
from latent_actions.training import Schedule, Trainer


def fit(spoil=lambda step, loss: loss, steps=40):
    """A phase with dropout, batch statistics, a weight that is not contiguous and one that gets no gradient."""
    trainer, losses = Trainer(0, torch.device("cpu")), []
    with trainer.seeded("weights"):
        layers = [torch.nn.Conv2d(3, 4, 2), torch.nn.BatchNorm2d(4), torch.nn.Dropout()]
        module = torch.nn.Sequential(*layers).to(memory_format=torch.channels_last)
        module.unused = torch.nn.Parameter(torch.zeros(2))
        inputs = torch.randn(16, 3, 4, 4)

    def loss(rows):
        losses.append(spoil(len(losses), (module(inputs[rows]) - 1).square().mean()))
        return {"loss": losses[-1]}

    trainer.fit("test", module, loss, np.arange(16), Schedule(steps, 4, 0.01))
    return torch.cat([tensor.flatten() for tensor in module.state_dict().values()]).tolist(), len(losses)


@pytest.mark.parametrize(
    ("spoil", "event"),
    [
        (lambda step, loss: loss * (np.nan if step == 13 else 1), "loss of test became nan at step 13"),
        (lambda step, loss: loss + ((0 * loss).sqrt() if step == 13 else 0), "weights of test became nan at step 13"),
    ],
)
def test_nan_is_never_saved_and_the_checkpoint_before_it_resumes_exactly(spoil, event, tmp_path, monkeypatch):
    monkeypatch.setattr(resuming, "SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(InputError, match=f"{event}, and the last good checkpoint is kept"), checkpointing(tmp_path):
        fit(spoil)
    monkeypatch.undo()
    with checkpointing(tmp_path):
        resumed = fit()
    assert resumed == (fit()[0], 40 - 13)


def test_nan_is_given_its_own_step_between_checks():
    with pytest.raises(InputError, match="became nan at step 13;"):
        fit(lambda step, loss: loss * (np.nan if step == 13 else 1))


def test_phases_that_share_a_name_keep_their_own_results(tmp_path):
    with checkpointing(tmp_path):
        first, second = fit()[0], fit(lambda step, loss: -loss)[0]
    with checkpointing(tmp_path):
        assert [fit(), fit()] == [(first, 0), (second, 0)]
    with checkpointing(tmp_path):
        assert fit(steps=5)[1] == 5


def test_a_damaged_checkpoint_is_named_with_its_cure(tmp_path):
    with checkpointing(tmp_path):
        fit()
    (file,) = tmp_path.rglob("*.safetensors")
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match=f"{file.name} is damaged .*; delete {file.parent},"), checkpointing(tmp_path):
        fit()


def test_a_task_resumes_only_under_its_own_fingerprint(tmp_path):
    def begin(settings, **options):
        with pytest.raises(KeyboardInterrupt), resumable(tmp_path, "task", resuming.fingerprint(settings), **options):
            taken = fit()[1]
            raise KeyboardInterrupt
        return taken

    assert [begin(1), begin(1), begin(2, force=True), begin(1)] == [40, 0, 40, 0]
    with pytest.raises(InputError, match="--force"):
        begin(3)
    with resumable(tmp_path, "task", resuming.fingerprint(2)) as resumed:
        assert resumed
    assert not list(tmp_path.iterdir())
