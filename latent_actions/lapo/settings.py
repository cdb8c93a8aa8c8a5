"""Everything that can be chosen about a LAPO model."""

from dataclasses import dataclass
from typing import Literal, get_args, get_type_hints

from latent_actions.errors import InputError, require_at_least

Head = Literal["auto", "code", "state", "features"]
"""What stage 3 decodes."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How latent actions and the latent policy are learned."""

    latent: Literal["categorical", "vq", "continuous"] = "categorical"
    """The kind of latent action: Problem (1)'s, the original LAPO's quantised vector, or an unquantised one."""
    dynamics: Literal["auto", "mixture", "sprite", "layers", "free-form"] = "auto"
    """auto: a categorical latent gets "mixture" on vectors and "sprite" on images; all else gets "free-form"."""
    n_codes: int = 16
    """The most codes to use; the number of actions need not be known. For vq, the size of each codebook."""
    beta: float = 0.01
    """The weight of the entropy in Problem (1)."""
    estimator: Literal["exact", "gumbel"] = "exact"
    """The expectation over codes: summed exactly, or one straight-through Gumbel-softmax sample."""
    latent_size: int = 8
    """The width of a vq or continuous latent."""
    codebooks: int = 2
    """How many codebooks share a vq latent."""
    history: int = 1
    """How many frames, the current one included, make up the state."""
    future: int = 1
    """How many frames ahead a latent action explains."""
    restarts: int = 3
    """Stage 1 is run up to this often, and the held-out objective picks one run."""
    action_steps: int | None = None
    """Gradient steps for each restart of stage 1. By default, what suits the dynamics model."""
    policy_steps: int | None = None
    """Gradient steps for stage 2. By default, what suits the observations."""
    network: Literal["auto", "centred", "impala"] = "auto"
    """The policy's network for images. auto looks out from the player that "sprite" found, and is otherwise
    centred, which looks out from a spot that it learns."""
    preset: Literal["default", "published"] = "default"
    """published: the original LAPO's networks, latent and schedules for images, which take hours on a GPU."""

    @property
    def categorical(self) -> bool:
        return self.latent == "categorical" and self.preset == "default"

    def __post_init__(self) -> None:
        for name in ("latent", "dynamics", "estimator", "network", "preset"):
            choices = get_args(get_type_hints(Settings)[name])
            if getattr(self, name) not in choices:
                raise InputError(f"{name} is {getattr(self, name)!r}; use one of {choices}.")
        counts = ("latent_size", "codebooks", "history", "future", "restarts", "action_steps", "policy_steps")
        require_at_least(1, **{name: getattr(self, name) for name in counts})
        require_at_least(2, n_codes=self.n_codes)
        require_at_least(0, beta=self.beta)
        fixed = ("latent", "dynamics", "n_codes", "latent_size", "codebooks", "restarts", "network")
        changed = [name for name in fixed if getattr(self, name) != getattr(Settings, name)]
        if self.preset == "published" and changed:
            raise InputError(f"The published preset fixes {' and '.join(changed)}; leave out one or the other.")
        if self.latent != "categorical" and self.dynamics not in ("auto", "free-form"):
            raise InputError(f"The {self.dynamics} dynamics model needs a categorical latent; use dynamics 'auto'.")
        if self.latent == "vq" and self.latent_size % self.codebooks:
            raise InputError(f"latent_size is {self.latent_size}; give a multiple of the {self.codebooks} codebooks.")
        if self.latent == "vq" and self.n_codes**self.codebooks >= 2**63:
            raise InputError("The codebooks have more combinations than a 64-bit label can number; use fewer.")
