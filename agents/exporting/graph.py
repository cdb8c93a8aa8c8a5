"""Tracing an agent to an ONNX file, and checking that the file does what the agent does."""

import io
import math
import warnings
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from latent_actions import __version__
from latent_actions.agents.actors import actor_of
from latent_actions.agents.checkpoints.files import is_run_folder
from latent_actions.agents.evaluation.evaluate import samples_by_default
from latent_actions.agents.exporting.acting import Acting
from latent_actions.agents.exporting.observing import Observing
from latent_actions.agents.exporting.operators import PlainOperators
from latent_actions.agents.runs.folder import RunFolder
from latent_actions.agents.runs.loading import load_player
from latent_actions.agents.wrappers.capturing import make_env_for, needs_rendering
from latent_actions.data import Preprocessing
from latent_actions.data.extras import optional
from latent_actions.envs.factory import require_allowed
from latent_actions.errors import InputError, require_at_least
from latent_actions.storage.files import PathLike, replacing

OPSET, TRIALS, TOLERANCE = 17, 2, 1e-3
PRODUCER, MASKS = "latent-actions", "action_masks"
LARGEST_BATCH, MOST_INPUT_NUMBERS, MOST_FRAME_NUMBERS = 2**16, 2**27, 2**22
"""A whole batch is traced and tried in memory."""


class _Graph(nn.Module):
    def __init__(self, observing: Observing, acting: Acting) -> None:
        super().__init__()
        self.observing, self.acting = observing, acting

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        with PlainOperators():
            count = len(self.observing.parts)
            return self.acting(self.observing(inputs[:count]), *inputs[count:])


def export_onnx(
    agent: Any,
    out: PathLike,
    *,
    batch_size: int = 1,
    image_shape: Sequence[int] | None = None,
    deterministic: bool | None = None,
) -> Path:
    """Write an agent, with its preprocessing and any encoder, as an ONNX file that runs without this package.

    The graph takes `observation`, or an input for each entry of a Dict or Tuple, and MaskablePPO's `action_masks`. It
    gives the `action` and, unless that is continuous, the `probabilities`. It is tried on random inputs first.

    Args:
        agent: A run folder, a decoded `LAPO` or its folder, or a Stable-Baselines3 agent that started from one.
        out: The file. One that exists is replaced if its name ends in .onnx.
        batch_size: How many observations the graph takes at once.
        image_shape: The height, width and channels of the images that it will be given, for an agent that learned
            from videos. By default those of the run's environment, or else of the videos.
        deterministic: Give the most likely action, or else draw one. By default it acts as it is evaluated.

    Returns:
        The file's path.
    """
    require_at_least(1, batch_size=batch_size)
    onnx, out = optional("onnx", "export"), Path(out)
    if out.exists() and out.suffix.lower() != ".onnx":
        raise InputError(f"{out} exists, and is not an ONNX file; give a file name that ends in .onnx.")
    acting, run = _opened(agent)
    preprocessing = acting.config.preprocessing
    observing = Observing(preprocessing, image_shape or _drawn_shape(run, preprocessing))
    _require_room(observing, batch_size)
    if deterministic is None:
        deterministic = not (run.samples(preprocessing) if run else samples_by_default(preprocessing))
    rng, device = np.random.default_rng(0), next(acting.parameters()).device

    def examples() -> dict[str, np.ndarray]:
        masks = {MASKS: rng.random((batch_size, acting.spec.size)) < 0.8} if acting.masked else {}
        return observing.examples(batch_size, rng) | masks

    def traced(sampled: bool) -> Any:
        acting.sampled, inputs = sampled, examples()
        with torch.random.fork_rng([]):
            model = onnx.load_from_string(_traced(observing, acting, inputs, device))
        # Listing the weights as inputs kept torch from merging equal ones, over which ONNX Runtime's optimiser trips.
        del model.graph.input[len(inputs) :]
        return model

    # A continuous action that is drawn leaves nothing to compare, so its greedy twin is tried.
    model = traced(sampled=not (deterministic or acting.spec.continuous))
    _require_alike(model, _Graph(observing, acting), [examples() for _ in range(TRIALS)], device)
    if not (deterministic or acting.sampled):
        model = traced(sampled=True)
    model.producer_name, model.producer_version = PRODUCER, __version__
    facts = {
        "acting": "greedy" if deterministic else "sampled",
        "history": preprocessing.history,
        "action_repeat": preprocessing.capture.action_repeat,
    }
    onnx.helper.set_model_props(model, {name: str(value) for name, value in facts.items()})
    with replacing(out) as file:
        file.write(model.SerializeToString())
    return out


def _require_room(observing: Observing, batch_size: int) -> None:
    history, frame = observing.preprocessing.history, observing.preprocessing.frame_shape
    given, seen = history * sum(math.prod(part.shape) for part in observing.parts.values()), history * math.prod(frame)
    if batch_size > (most := max(1, min(LARGEST_BATCH, MOST_INPUT_NUMBERS // given, MOST_FRAME_NUMBERS // seen))):
        raise InputError(f"batch_size is {batch_size:,}, which is too many to trace in memory; give at most {most:,}.")


def _require_alike(model: Any, graph: _Graph, trials: list[dict[str, np.ndarray]], device: torch.device) -> None:
    reference = _evaluator(model)
    for inputs in trials:
        masks = [torch.as_tensor(inputs[MASKS], device=device)] if graph.acting.masked else []
        with torch.no_grad(), torch.random.fork_rng([]):
            expected = graph.acting(graph.observing.as_in_training(inputs, device), *masks)[-1].cpu().numpy()
        with np.errstate(over="ignore", invalid="ignore"):  # Its sigmoid also computes the branch that it discards.
            found = reference.run(None, inputs)[-1]
        if not np.allclose(found, expected, TOLERANCE, TOLERANCE):
            raise InputError(
                "The ONNX graph acts otherwise than the agent, so it was not written; a network of your own must not "
                "branch on its input's values, or compute outside torch."
            )


def _evaluator(model: Any) -> Any:
    """Not ONNX Runtime, which reports its use over the network."""
    from onnx.reference import ReferenceEvaluator
    from onnx.reference.op_run import OpRun

    class GatherElements(OpRun):
        """Before 1.24, which Python 3.10 cannot have, onnx's own fails on an axis of more than a few dozen."""

        def _run(self, data: np.ndarray, indices: np.ndarray, axis: int = 0) -> tuple[np.ndarray]:
            return (torch.tensor(data).gather(axis, torch.tensor(indices).long() % data.shape[axis]).numpy(),)

    return ReferenceEvaluator(model, new_ops=[GatherElements])


def described(path: Path) -> str:
    """A line for each input of an exported file, and one for how to act with it."""
    onnx = optional("onnx", "export")
    model = onnx.load(path)
    lines = [f"input {onnx.helper.printable_value_info(value).removeprefix('%')}" for value in model.graph.input]
    return "\n".join([*lines, ", ".join(f"{fact.key}: {fact.value}" for fact in model.metadata_props)])


def _opened(agent: Any) -> tuple[Acting, RunFolder | None]:
    if not isinstance(agent, str | Path):
        return Acting(agent), None
    path = Path(agent)
    if any(path.glob("weights-*")):
        return Acting(actor_of(path)), None
    return Acting(load_player(path, "cpu")), RunFolder.open(path) if is_run_folder(path) else None


def _drawn_shape(run: RunFolder | None, preprocessing: Preprocessing) -> tuple[int, ...] | None:
    """Of the environment's frames, if those are what the agent acts on. They may differ from the videos'."""
    if run is None or preprocessing.capture.source != "frames" or not run.settings["env"]:
        return None
    require_allowed(run.settings["env"], run.settings["env_kwargs"], run.path, "give its frames' --image-shape")
    with closing(make_env_for(preprocessing, run.settings["env"], run.settings["env_kwargs"])) as env:
        if not needs_rendering(preprocessing, env.observation_space, env.metadata):
            return None
        env.reset(seed=0)
        return np.atleast_3d(np.asarray(env.render())).shape


def _traced(observing: Observing, acting: Acting, examples: dict[str, np.ndarray], device: torch.device) -> bytes:
    file: Any = io.BytesIO()
    loose = observing.parts if observing.loose else {}
    open_axes = {name: {part.ndim - 1: f"{name} size"} for name, part in examples.items() if name in loose}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # They say that the graph may differ from the agent, which is then tried.
        try:
            torch.onnx.export(
                _Graph(observing, acting).eval(),
                tuple(torch.as_tensor(part, device=device) for part in examples.values()),
                file,
                input_names=list(examples),
                output_names=acting.names,
                dynamic_axes=open_axes,
                opset_version=OPSET,
                do_constant_folding=False,
                keep_initializers_as_inputs=True,
                dynamo=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error).split(". ")[0].strip()
            raise InputError(f"The agent cannot be written as ONNX ({cause}); choose another --network.") from error
    return file.getvalue()
