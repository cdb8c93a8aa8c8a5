"""Everything that can be chosen about a LAPO model."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from latent_actions.errors import InputError, require_at_least, require_positive
from latent_actions.lapo.dynamics import DYNAMICS
from latent_actions.lapo.policies import BACKBONES
from latent_actions.registry import LOSSES
from latent_actions.training.settings import TrainingSettings

if TYPE_CHECKING:
    from latent_actions.spaces import ActionSpec


@dataclass(frozen=True, kw_only=True)
class Settings(TrainingSettings):
    """How latent actions and the latent policy are learned. A setting that names a class also takes the class."""

    dynamics: str = "auto"
    """Stage 1's model: mixture, symbols, patches, sprite, layers, free-form, joint, keypoints, or your module:Class.
    vq is the original LAPO's VQ-VAE, continuous has no quantiser, and published has that paper's sizes, for a GPU.
    auto: for Discrete actions mixture on vectors, symbols on categories, and on images the better of sprite and
    patches. Other actions get joint, or on images keypoints if that predicts the labels better."""
    n_codes: int = 16
    """The most codes to use; the number of actions need not be known. For vq, the size of each codebook."""
    beta: float = 0.01
    """The weight of the entropy in Problem (1)."""
    estimator: Literal["exact", "gumbel"] = "exact"
    """The expectation over codes: summed exactly, or one straight-through Gumbel-softmax sample."""
    latent_size: int = 8
    """The width of a vq or continuous latent. That of joint is `action_size` wider."""
    action_size: int | None = None
    """How many numbers describe an action that is not Discrete. By default, what the action space says."""
    codebooks: int = 2
    """How many codebooks share a vq latent."""
    history: int | None = None
    """How many frames, the current one included, make up the state. By default 1; see `policy_history`."""
    future: int = 1
    """How many frames ahead a latent action explains."""
    restarts: int = 3
    """Stage 1 is run up to this often, and the validation loss picks one run.
    patches, symbols, joint and keypoints run once."""
    action_steps: int | None = None
    """Gradient steps for each restart of stage 1. By default, what suits the dynamics model."""
    policy_steps: int | None = None
    """Gradient steps of behaviour cloning. By default, what suits the observations."""
    network: str = "auto"
    """The policy's backbone: mlp, chunks, player, cnn, centred, impala, or your own as module:Class.
    auto: on vectors mlp, or chunks where people's continuous actions need it.
    On images player after sprite, cnn after patches, and otherwise centred."""
    width: int | None = None
    """The width of the fully connected hidden layers of stages 1 and 2. By default 128, or 256 on images.
    The sprite and layers models have none."""
    policy_history: int | Literal["auto"] | None = None
    """In place of `history`, for the policy alone.
    auto, the default unless `history` is given: as many frames as validation shows the agent to need."""
    policy_learning_rate: float | None = None
    """In place of `learning_rate`, for the policy alone."""
    policy_batch_size: int | None = None
    """In place of `batch_size`, for the policy alone."""
    policy_width: int | None = None
    """In place of `width`, for the policy alone."""

    def for_policy(self) -> "Settings":
        """With the policy's own values in place of those that it shares with stage 1."""
        own = {name: getattr(self, f"policy_{name}") for name in ("history", "learning_rate", "batch_size", "width")}
        return replace(self, **{name: value for name, value in own.items() if value not in (None, "auto")})

    @property
    def policy_frames(self) -> int:
        """The fewest that a policy sees."""
        return self.for_policy().history or 1

    def for_actions(self, actions: "ActionSpec | None") -> "Settings":
        """With what these actions, if they are known, tell stage 1."""
        if actions is None:
            return self
        size = None if actions.categorical else actions.vector_size
        if self.action_size not in (None, size):
            raise InputError(
                f"action_size is {self.action_size} and {actions.space} takes {size or 'none'}; leave it out."
            )
        return replace(self, action_size=size)

    def import_parts(self) -> None:
        """Only for settings that the user gave: stored ones must not be able to run code."""
        DYNAMICS.load(self.dynamics)
        BACKBONES.load(self.network)
        LOSSES.load(self.extra_loss)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.history is None:
            object.__setattr__(self, "history", 1)
            object.__setattr__(self, "policy_history", "auto" if self.policy_history is None else self.policy_history)
        if isinstance(self.policy_history, str) and self.policy_history != "auto":
            raise InputError(f"policy_history is {self.policy_history!r}; give a number of frames, or 'auto'.")
        object.__setattr__(self, "dynamics", DYNAMICS.name_of(self.dynamics))
        object.__setattr__(self, "network", BACKBONES.name_of(self.network))
        counts = ("latent_size", "codebooks", "history", "future", "restarts", "action_steps", "policy_steps")
        sizes = ("width", "action_size", "policy_width", *["policy_history"] * (self.policy_history != "auto"))
        require_at_least(1, **{name: getattr(self, name) for name in (*counts, *sizes)})
        require_at_least(2, n_codes=self.n_codes, policy_batch_size=self.policy_batch_size)
        require_at_least(0, beta=self.beta)
        require_positive(policy_learning_rate=self.policy_learning_rate)
        fixed = ("n_codes", "latent_size", "codebooks", "restarts")
        changed = [name for name in fixed if getattr(self, name) != getattr(Settings, name)]
        if self.dynamics == "published" and changed:
            raise InputError(f"The published model fixes {' and '.join(changed)}; leave out one or the other.")
        if self.dynamics == "vq" and self.latent_size % self.codebooks:
            raise InputError(f"latent_size is {self.latent_size}; give a multiple of the {self.codebooks} codebooks.")
        if self.dynamics == "vq" and self.n_codes**self.codebooks >= 2**63:
            raise InputError("The codebooks have more combinations than a 64-bit label can number; use fewer.")


def upgraded_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Stored `Settings` in today's form. Earlier releases chose stage 1's model by `latent` and `preset` too."""
    settings = dict(stored)
    latent, preset = settings.pop("latent", "categorical"), settings.pop("preset", "default")
    if preset != "default" or latent != "categorical":
        settings["dynamics"] = latent if preset == "default" else preset
    return settings
