"""A checkpoint at play in the copies of one environment, with their views, masks and recurrent state."""

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, unwrap_vec_normalize

from latent_actions.agents.actors import actor_in
from latent_actions.agents.checkpoints.views import Echo, View, Wrappers
from latent_actions.envs.demonstrators import EPISODE_START, Infos, require_fitting_spaces, same_shapes
from latent_actions.errors import InputError
from latent_actions.spaces import action_spec

if TYPE_CHECKING:
    from latent_actions.agents.checkpoints.checkpoint import Checkpoint


class Playing:
    """`env` is a Gymnasium vector environment, a `VecEnv`, or a list of environments."""

    def __init__(self, checkpoint: "Checkpoint", env: Any) -> None:
        self.checkpoint, self.env = checkpoint, env
        if isinstance(env, VectorEnv):
            self.spaces = env.single_observation_space, env.single_action_space
        else:
            first = env if isinstance(env, VecEnv) else env[0]
            self.spaces = first.observation_space, first.action_space
        self.spec = action_spec(self.spaces[1])
        normaliser = unwrap_vec_normalize(env) if isinstance(env, VecEnv) else None
        self.statistics = checkpoint.statistics_in_use(normalised=bool(normaliser and normaliser.norm_obs))
        self.wrappers = self._missing_wrappers()
        self.views = [self._view(self.wrappers)]
        # One that was trained behind a wrapper may count its actions from zero.
        self.shifts = checkpoint.action_space != self.spec.space
        require_fitting_spaces(
            checkpoint, self.views[0].space, self.spec.stored_space if self.shifts else self.spec.space
        )
        self.first = actor.config.first_action if (actor := actor_in(checkpoint)) else 0
        self.shifts |= bool(np.any(self.first))
        self._require_fitting_statistics(self.views[0])
        self.takes_masks = "action_masks" in inspect.signature(checkpoint.model.predict).parameters
        self.state: Any = None
        self.last_actions: dict[int, Any] = {}

    def act(
        self, observations: Sequence[Any], infos: Infos, starts: np.ndarray, running: np.ndarray, deterministic: bool
    ) -> np.ndarray:
        """The environment's actions for the `running` copies."""
        # All copies run at first. A policy that then keeps a state must go on seeing them all.
        shown = running if self.state is None else np.arange(len(starts))
        self.views += [self._view(self.wrappers) for _ in range(len(starts) - len(self.views))]
        seen = [
            self.views[i].see(observations[i], starts[i] or i not in self.last_actions, self.last_actions.get(i))
            for i in shown.tolist()
        ]
        self.batch = (
            {key: np.stack([one[key] for one in seen]) for key in seen[0]}
            if isinstance(seen[0], dict)
            else np.stack(seen)
        )
        self.masks = self._masks(infos, shown)
        if not deterministic:
            _draw_noise(self.checkpoint.policy, len(shown))
        options: dict[str, Any] = {} if self.masks is None else {"action_masks": self.masks}
        actions, self.state = self.checkpoint.model.predict(
            self.batch, state=self.state, episode_start=starts[shown], deterministic=deterministic, **options
        )
        actions = actions - self.first if np.any(self.first) else actions
        if not deterministic and (rate := self.checkpoint.exploration_rate):
            random = torch.randint(self.spec.size, actions.shape).numpy()
            actions = np.where(torch.rand(len(actions)).numpy() < rate, random, actions)
        if temperature := self.checkpoint.temperature:
            scores = torch.as_tensor(self._preferred(actions.ravel()))
            actions = torch.multinomial((scores / temperature).softmax(1), 1).numpy()[:, 0]
        actions = self.spec.to_env(actions) if self.shifts else actions.reshape(len(shown), *self.spec.space.shape)
        self.last_actions.update(zip(shown.tolist(), actions, strict=True))
        return actions[np.isin(shown, running)]

    def preferences(self, observations: Sequence[Any], infos: Infos) -> np.ndarray:
        """As a `Demonstrator` gives them: logits or Q-values, where the policy has them."""
        if not self.shifts and np.any(getattr(self.spec.space, "start", 0)):
            raise InputError(
                f"{self.checkpoint.name} counts its actions from zero, as Stable-Baselines3 does, and was trained in "
                f"{self.spec.space} itself; train it behind a TransformAction wrapper that adds the start."
            )
        copies = np.arange(len(observations))
        starts = np.array([info.get(EPISODE_START, True) for info in infos] or [True] * len(copies))
        self.state = None if starts.all() else self.state
        actions = self.spec.from_env(self.act(observations, infos, starts, copies, deterministic=True))
        return self._preferred(actions) if self.spec.categorical else actions

    def _preferred(self, actions: np.ndarray) -> np.ndarray:
        """A score for each action, after the `predict` that chose these."""
        own = self._scores()
        scores = np.eye(self.spec.size)[actions] if own is None else own.cpu().numpy()
        return scores if self.masks is None else np.where(self.masks, scores, -np.inf)

    @torch.no_grad()
    def _scores(self) -> torch.Tensor | None:
        policy: Any = self.checkpoint.policy
        if hasattr(policy, "action_dist"):
            return policy.action_dist.distribution.logits  # `predict` left them there.
        if (network := getattr(policy, "q_net", getattr(policy, "quantile_net", None))) is None:
            return None
        values = getattr(network, "logits", network)(policy.obs_to_tensor(self.batch)[0])
        return values.mean(1) if values.ndim == 3 else values

    def _masks(self, infos: Infos, shown: np.ndarray) -> np.ndarray | None:
        """From the method that sb3-contrib calls, or else from Gymnasium's usual entry in the info."""
        if not self.takes_masks:
            return None
        masks = self._of_each("action_masks")
        if masks is None and infos and all("action_mask" in infos[copy] for copy in shown):
            masks = [info.get("action_mask") for info in infos]
        if masks is None:
            raise InputError(
                f"{self.checkpoint.name} was trained with action masks; give an environment with an `action_masks` "
                "method, as sb3-contrib's ActionMasker adds, or with an `action_mask` in its info."
            )
        allowed = np.array([np.ravel(masks[copy]) for copy in shown], bool)
        # After its last step an episode may allow nothing. That action is never taken.
        return allowed | ~allowed.any(1, keepdims=True)

    def _of_each(self, name: str) -> Sequence[Any] | None:
        """An attribute of each copy, called if it is a method. None if they have no such thing."""
        env = self.env
        if isinstance(env, VecEnv):
            found = env.get_attr(name) if env.has_attr(name) and name == "spec" else None
            return env.env_method(name) if env.has_attr(name) and name != "spec" else found
        if isinstance(env, VectorEnv):
            ask = getattr(env.unwrapped, "call", None)
            # An error in a worker would close an AsyncVectorEnv.
            return ask(name) if ask and all(ask("has_wrapper_attr", name)) else None
        found = [copy.get_wrapper_attr(name) for copy in env if copy.has_wrapper_attr(name)]
        return [value() if callable(value) else value for value in found] or None

    def _view(self, wrappers: Wrappers) -> View:
        spec = (self._of_each("spec") or [getattr(self.env, "spec", None)])[0] if wrappers else None
        checkpoint = self.checkpoint
        return View(
            Echo(*self.spaces, spec), checkpoint.observation_space, wrappers, self.statistics, checkpoint.frames
        )

    def _missing_wrappers(self) -> Wrappers:
        """Those to apply: all that the environment lacks, unless it has changed the observations as they would."""
        checkpoint = self.checkpoint
        if lacking := [name for name in checkpoint.vector_wrappers if name.rpartition(".")[2] not in _layers(self.env)]:
            raise InputError(
                f"{checkpoint.name} was trained behind {', '.join(lacking)}, which cannot be added here; in Python, "
                "give `evaluate` a VecEnv that is wrapped so."
            )
        if not checkpoint.wrappers:
            return []
        present = (self._of_each("__str__") or [""])[0]
        missing = [entry for entry in checkpoint.wrappers if f"<{entry[0].rpartition('.')[2]}<" not in present]
        bare, wrapped = (same_shapes(self._view(each).space, checkpoint.observation_space) for each in ([], missing))
        return [] if bare and not wrapped else missing

    def _require_fitting_statistics(self, view: View) -> None:
        held = self.statistics.observation_space if self.statistics else None
        if held is not None and not any(same_shapes(held, space) for space in (view.frame_space, view.space)):
            raise InputError(
                f"The VecNormalize statistics beside {self.checkpoint.name} are for other observations than this "
                "environment's; put its own there, and leave the stacking of frames to the checkpoint."
            )


def _layers(env: Any) -> list[str]:
    """The names of the wrappers around a `VecEnv`."""
    return [type(env).__name__, *_layers(env.venv)] if isinstance(env, VecEnvWrapper) else []


def _draw_noise(policy: Any, copies: int) -> None:
    """With gSDE a policy samples by noise that it keeps, so all its episodes would share one draw."""
    if getattr(getattr(policy, "actor", policy), "use_sde", False):
        policy.reset_noise(copies)
