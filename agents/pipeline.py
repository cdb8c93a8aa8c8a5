"""From recordings to an agent: the order in which a command checks, discards, trains, measures and reports."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from latent_actions.agents.reports.hints import command_line
from latent_actions.agents.reports.page import remove_report, write_report
from latent_actions.agents.reports.parts import cause
from latent_actions.agents.reports.subject import Subject
from latent_actions.agents.runs.budget import CHECKPOINT
from latent_actions.agents.runs.checking import check_inputs
from latent_actions.agents.runs.fingerprints import first_difference
from latent_actions.agents.runs.folder import DATA, EXPORT, REPORT, RunFolder, planned
from latent_actions.agents.runs.forecast import forecast
from latent_actions.agents.runs.measuring import measure_returns, played
from latent_actions.agents.runs.settings import RunSettings, Stage
from latent_actions.agents.runs.stages import Stages
from latent_actions.agents.runs.staleness import furthest_agent, stale_stages, trim_model
from latent_actions.data import Trajectories
from latent_actions.errors import InputError
from latent_actions.runtime.ranks import rank
from latent_actions.storage.files import PathLike
from latent_actions.storage.locks import locked
from latent_actions.training import Callback, Trainer, resolve_device
from latent_actions.training.distributed.rank_zero import broadcast_tasks, rank_zero_only


def train(
    *,
    out: PathLike,
    device: str = "auto",
    force: bool = False,
    progress: bool = False,
    mixed_precision: bool = False,
    callback: Callback | None = None,
    **settings: Any,
) -> RunFolder:
    """Do what `latent-actions train` does. The same call again resumes, and a later stage extends the run.

    Args:
        out: The run folder.
        force: Redo the stages in `out` that were made from other settings or data.
        callback: Called with a `TrainingStep` after every gradient step before fine-tuning.
        **settings: The command's other flags, such as `env`, `data`, `labels`, `dynamics` and `learning_rate`.

    Returns:
        The run, with its `path`, its `settings`, its finished `stages` and its `metrics`.
    """
    asked, out = RunSettings.of(settings), Path(out)
    trainer = Trainer(asked.seed, resolve_device(device), None, progress, mixed_precision, callback)
    if rank():
        stages = None
        for stage in broadcast_tasks():
            if stages is None:  # Not before the first call, by which the first rank has saved its recordings.
                stages = Stages(asked, out, trainer)
                stages.set_recordings(stages.given or Trajectories.load(out / DATA))
            stages.learn(stage)
        return RunFolder.open_or_new(out)
    with rank_zero_only():
        RunFolder.open_or_new(out)  # Not even a lock is put in a folder that is not ours.
        with locked(out):
            stages = Stages(asked, out, trainer)
            _bring_up_to_date(stages, asked.steps, force)
            _report(out, stages.given)
            return stages.folder


def _bring_up_to_date(stages: Stages, asked_steps: int | None, force: bool) -> None:
    """`asked_steps` is stored in place of the number settled on, so that a sweep knows the run by its own settings."""
    settings, folder = stages.settings, stages.folder
    stale = stale_stages(folder, settings, stages.fingerprints)
    if stale and not force:
        difference = first_difference(folder.resolved, stages.resolved)
        if folder.budget != settings.budget and "decoder" in folder.stages:
            difference = difference or f"budget: {folder.budget} then, {settings.budget} now"
        raise InputError(
            f"{folder.path} holds a different run, whose stages {', '.join(stale)} do not match these settings and "
            f"data{f' ({difference})' if difference else ''}; choose another --out, or add --force to redo them."
        )
    stored = folder.to_store(settings) | {"steps": asked_steps}
    folder.require_writable(stored)
    evaluated = not stale and folder.evaluated_as(stored) and not folder.due(stored)

    if stages.trainer.progress and settings.budget > 1 and "decoder" in (*stale, *folder.due(stored)):
        print(forecast(stages, stale), flush=True)

    # Before anything is replaced: these two find a wrong environment and wrong data.
    random_play = played("random", settings) if settings.env and not evaluated else None
    if "data" in stages.method.stages:
        stages.set_recordings(stages.recordings(afresh="data" in stale))
        if stale or folder.due(stored):
            check_inputs(stages.inputs, printed=stages.trainer.progress)

    if not evaluated:
        with suppress(OSError):
            remove_report(folder.path / REPORT)
        folder.forget_returns()
    folder.settings = stored
    folder.discard(stale, keep=settings.inputs, recording=stages.fingerprints["data"])
    trim_model(folder)
    _run_due(stages)

    if random_play and "decoder" in folder.stages:
        stages.export()
        measure_returns(stages, random_play)
    elif evaluated and not (folder.path / EXPORT).exists():
        stages.export()


def _run_due(stages: Stages) -> None:
    folder = stages.folder
    for stage in planned(folder.settings):
        if stage not in folder.stages or (stage == "finetune" and stage in folder.due(folder.settings)):
            stages.run(stage)
        elif not _goes_further(stages, stage):
            # Checkpoints outlive their stage only if a kill came just as it finished.
            folder.unfinished.remove(stages.checkpoints(stage))
            folder.unfinished.tidy()
        if stage == "decoder" and folder.budget < stages.settings.budget:
            stages.spend_budget()


def _goes_further(stages: Stages, stage: Stage) -> bool:
    """Whether a finished stage has checkpoints from an extension of it."""
    if stage == "finetune":
        return furthest_agent(stages.folder, stages.fingerprints) != stages.folder.latest_agent()
    return stage == "decoder" and any(stages.checkpoints(stage).glob(f"{CHECKPOINT}-*"))


def _report(path: Path, recordings: Trajectories | None) -> None:
    try:
        write_report([Subject.open(path, data=recordings, trusted=True)], path / REPORT)
    except Exception as error:
        remedy = f"The run is saved; try `{command_line('report', path)}`."
        warnings.warn(f"The report could not be written: {cause(error)} {remedy}", stacklevel=1)
