"""Noticing that training has turned to NaN, before it is saved."""

import torch
from torch import Tensor, nn

from latent_actions.errors import InputError
from latent_actions.storage.resuming import current_checkpoints


def diverged(event: str, cure: str = "look for extreme values in the data, or try another seed") -> InputError:
    if (checkpoints := current_checkpoints()) and checkpoints.folder.exists():
        event += f", and the last good checkpoint is kept in {checkpoints.folder}"
    return InputError(f"{event}; {cure}.")


def require_finite_losses(name: str, losses: list[Tensor], step: int) -> None:
    """`losses` are those of the steps up to `step`. Looking at several at once spares a GPU from waiting on each."""
    values = torch.stack(losses)
    if failures := (~values.isfinite()).flatten().nonzero().flatten().tolist():
        first = failures[0]
        raise diverged(f"The loss of {name} became {values[first].item()} at step {step - len(losses) + 1 + first}")


def is_sound(module: nn.Module) -> bool:
    """A finite loss can still have a gradient that is not."""
    finite = all(parameter.isfinite().all() for parameter in module.parameters())
    return finite and not any(buffer.isnan().any() for buffer in module.buffers())
