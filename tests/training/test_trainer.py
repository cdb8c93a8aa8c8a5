import numpy as np
import pytest
import torch

from latent_actions import InputError
from latent_actions.training import Schedule, Trainer, resolve_device


@pytest.mark.parametrize(("available", "expected"), [(True, "cuda"), (False, "cpu")])
def test_auto_uses_a_gpu_where_there_is_one(available, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
    assert resolve_device("auto").type == expected


def test_a_diverging_loss_stops_training():
    module, trainer = torch.nn.Linear(1, 1), Trainer(0, torch.device("cpu"))
    with pytest.raises(InputError, match="became nan"):
        trainer.fit("test", module, lambda rows: {"loss": module.bias.sum() * np.nan}, np.arange(4), Schedule(5, 2, 1))
