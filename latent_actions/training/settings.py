"""The settings that every model has. The command line is built from them, so they import no torch."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from latent_actions.errors import require_at_least, require_choices, require_positive
from latent_actions.registry import LOSSES

if TYPE_CHECKING:
    from latent_actions.training.trainer import Trainer


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    learning_rate: float | None = None
    """The peak learning rate of every phase of stages 1 and 2, or of an encoder. By default each has its own."""
    batch_size: int | None = None
    """The batch size of the same phases. By default each has its own."""
    extra_loss: str | None = None
    """A module:function from a training step to a term that is added to its loss, or to None."""

    def __post_init__(self) -> None:
        require_choices(self)
        require_positive(learning_rate=self.learning_rate)
        require_at_least(2, batch_size=self.batch_size)
        if self.extra_loss is not None:
            object.__setattr__(self, "extra_loss", LOSSES.name_of(self.extra_loss))

    def applied_to(self, trainer: "Trainer") -> "Trainer":
        extra_loss = LOSSES[self.extra_loss] if self.extra_loss else None
        return replace(trainer, learning_rate=self.learning_rate, batch_size=self.batch_size, extra_loss=extra_loss)
