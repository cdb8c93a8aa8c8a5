"""Opening a run's agent, or a Stable-Baselines3 checkpoint."""

import inspect
from contextlib import suppress
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv

from latent_actions.agents.actors import actor_in
from latent_actions.agents.checkpoints.algorithms import algorithm_of, load_algorithm
from latent_actions.agents.checkpoints.archive import Archive
from latent_actions.agents.checkpoints.checkpoint import Checkpoint, CheckpointDemonstrator
from latent_actions.agents.checkpoints.files import CheckpointFiles, is_factory, is_run_folder
from latent_actions.agents.checkpoints.impala import is_state_dict
from latent_actions.agents.methods import METHODS
from latent_actions.agents.runs.folder import RunFolder
from latent_actions.agents.sb3.checkpoints import read_agent
from latent_actions.agents.sb3.defaults import FROM_SCRATCH
from latent_actions.agents.wrappers.adapters import training_env
from latent_actions.envs.demonstrators import Demonstrator
from latent_actions.envs.factory import make_env
from latent_actions.errors import InputError
from latent_actions.registry import import_module
from latent_actions.runtime.trust import UntrustedError
from latent_actions.storage.files import PathLike
from latent_actions.training import agent_device, resolve_device


def load_agent(run: PathLike, env: GymEnv | str | None = None, *, device: str = "auto") -> Any:
    """The latest agent of a run folder, fine-tuned or else decoded, without unpickling anything.

    Given a Stable-Baselines3 checkpoint or an RL Zoo folder instead, load that, unpickling only known classes and those
    of modules that you `trust`. PPO, A2C, DQN and our own agents come whole, and take `env` to go on training. Of any
    other algorithm, a file from the time of Gym, or without `env` one that needs wrappers or holds code for its
    training, only the policy is loaded, which has `predict` and which `evaluate` and `collect` take.
    """
    path, target = Path(run), agent_device(resolve_device(device))
    if is_run_folder(path):
        folder = RunFolder.open(path)
        return read_agent(folder.latest_agent(), env, device=target, **agent_options_of(folder))
    checkpoint = Checkpoint.read(path, target)
    archive = None if is_state_dict(path) else Archive(CheckpointFiles.at(path).archive)
    algorithm = None if archive is None else algorithm_of(archive)
    if env is None:
        if archive and algorithm and checkpoint.fits_an_algorithm and not path.is_dir():
            with suppress(UntrustedError):  # Playing needs none of what only training uses, such as a schedule.
                return load_algorithm(algorithm, archive, checkpoint, None)
        return checkpoint
    if archive is None or algorithm is None:
        raise InputError(
            f"{run} does not say which algorithm made it; to train it further, load it with that algorithm's own "
            "class, as in SAC.load(path, env). To play it, leave out `env`."
        )
    if actor_in(checkpoint):
        env = training_env(checkpoint, env)
    return load_algorithm(algorithm, archive, checkpoint, make_env(env) if isinstance(env, str) else env)


def load_player(source: PathLike, device: str = "auto") -> Any:
    """`load_agent` for playing alone, which of a checkpoint needs only the policy."""
    if is_run_folder(Path(source)):
        return load_agent(source, device=device)
    return Checkpoint.read(Path(source), agent_device(resolve_device(device)))


def agent_options_of(run: RunFolder) -> dict[str, Any]:
    """Those of its latest agent, whose critic makes sense only under the discount that it learned with."""
    return {"algorithm": run.algorithm} | algorithm_options(run.settings, run.finetuned_with.get("gamma"))


def algorithm_options(settings: dict[str, Any], gamma: float | None = None) -> dict[str, Any]:
    """Those that a run's stored `settings` give, over the defaults."""
    options = FROM_SCRATCH if METHODS[settings.get("method", "lapo")].from_scratch else {}
    named = {
        "gamma": settings["gamma"] if gamma is None else gamma,
        "learning_rate": settings["finetune_learning_rate"],
    }
    return options | settings["hyperparams"] | {name: value for name, value in named.items() if value is not None}


def load_demonstrator(checkpoint: PathLike | BaseAlgorithm) -> Any:
    """A model of any Stable-Baselines3 algorithm, its file, an RL Zoo folder or a run, as a `policy` for `collect`.

    Unlike the bare model it offers its logits or Q-values, which is what a temperature acts on, takes the
    environment's action masks, and sees through the statistics and wrappers that it was trained behind.

    It also takes the state dict of Procgen's usual IMPALA network, and `module:factory`, a function without arguments
    that returns such a model or any other `policy`.
    """
    if not isinstance(checkpoint, BaseAlgorithm | Checkpoint) and is_factory(checkpoint):
        model = _made_by(str(checkpoint))
        if not isinstance(model, BaseAlgorithm | BasePolicy | Checkpoint):
            return model
    else:
        model = checkpoint if isinstance(checkpoint, BaseAlgorithm | Checkpoint) else load_player(checkpoint, "cpu")
    return CheckpointDemonstrator.of(model if isinstance(model, Checkpoint) else Checkpoint.of(model))


def _made_by(name: str) -> Any:
    module, _, attribute = name.partition(":")
    if not callable(factory := getattr(import_module(module), attribute, None)):
        raise InputError(f"{module} has no function {attribute}; check the name.")
    cure = "let it take no arguments, and return a function of the observation or a model with `predict`"
    try:
        inspect.signature(factory).bind()
    except TypeError as error:
        raise InputError(f"{name} is to make the policy, and needs arguments; {cure}.") from error
    policy = factory()
    if not (callable(policy) or hasattr(policy, "predict") or isinstance(policy, Demonstrator)):
        raise InputError(f"{name} returned a {type(policy).__name__}; {cure}.")
    return policy
