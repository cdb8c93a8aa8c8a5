"""What a run makes of --code-names."""

import warnings
from contextlib import closing

from latent_actions.agents.runs.folder import MODEL, RunFolder
from latent_actions.agents.runs.settings import RunSettings, Stage
from latent_actions.data import Trajectories
from latent_actions.data.readers.code_names import CodeNames
from latent_actions.envs.factory import make_env
from latent_actions.errors import InputError
from latent_actions.lapo.codes.naming import labels_from_names
from latent_actions.lapo.model import LAPO, learned_by
from latent_actions.spaces import ActionSpec


def read_code_names(settings: RunSettings, actions: ActionSpec | None) -> CodeNames | None:
    if settings.code_names is None:
        return None
    names = settings.reading.action_names
    if settings.env is not None and not names:
        with closing(make_env(settings.env, settings.env_kwargs)) as env:
            if env.has_wrapper_attr("get_action_meanings"):
                names = tuple(env.get_wrapper_attr("get_action_meanings")())
    named = CodeNames.read(settings.code_names, actions.space if actions else None, names)
    if named.invented:
        numbers = ", ".join(f"{index} for {name}" for index, name in enumerate(named.invented))
        warnings.warn(f"The agent will answer {numbers}; for another order, give --action-names.", stacklevel=1)
    return named


def require_named_codes(folder: RunFolder, stale: list[Stage]) -> None:
    """Stage 1 numbers its codes anew each time that it is trained, so the names would go to the wrong ones."""
    if "actions" not in folder.stages or "actions" in stale:
        cause = "these settings would learn other codes than it has" if "actions" in folder.stages else "it has none"
        raise InputError(
            f"--code-names is for the codes that {folder.path} has learned, and {cause}; train without it first, "
            "name the codes in that run's report, and add it to the same command."
        )


def require_codes_in_use(folder: RunFolder, named: CodeNames, recordings: Trajectories) -> None:
    """Refuse a name for a code that the run's model does not have, as the decoder stage would."""
    learned = learned_by(LAPO.load(folder.path / MODEL, device="cpu"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That stage gives the same ones.
        labels_from_names(learned.models[0], recordings, named.actions, learned.trainer.rng("names"))
