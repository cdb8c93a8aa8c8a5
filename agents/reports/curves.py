"""Learning curves: a panel for each phase of training that was logged."""

import re
from pathlib import Path

import numpy as np

from latent_actions.agents.reports import charts
from latent_actions.agents.reports.logs import scalars
from latent_actions.agents.reports.markup import Html, figure, joined, note, tag
from latent_actions.agents.reports.subject import Missing, Subject
from latent_actions.agents.runs.folder import LOGS

TERMS = ("loss", "accuracy")
TRAINING_RETURN = "rollout/ep_rew_mean"
FINETUNING_TAGS = {
    TRAINING_RETURN: "return in training",
    "validation/return": "return in validation",
    "validation/distance": "distance from the recordings in validation",
    "train/cloning_loss": "cloning loss",
    "train/decoder_loss": "decoder's loss on own steps",
    "train/value_loss": "value loss",
    "train/approx_kl": "KL of an update",
    "train/critic_loss": "critic loss",
    "train/loss": "loss",
}


def curves(subject: Subject) -> Html:
    if subject.kind == "encoder":
        if not (log := subject.origin.get("tensorboard_log")):
            raise Missing("No logs are known for this encoder; train-encoder keeps them if given --tensorboard-log.")
        stages = {"Encoder": _phases(Path(log))}
    else:
        logs, algorithm = subject.path / LOGS, subject.run.algorithm.upper()
        stages = {
            "Latent actions": _phases(logs / "actions"),
            "Latent policy": _phases(logs / "policy"),
            "Decoder" if subject.has_codes else "Baseline": _phases(logs / "decoder"),
            algorithm: _finetuning(logs / "finetune", algorithm),
        }
    if not any(stages.values()):
        raise Missing("There are no TensorBoard logs to draw them from.")
    return joined((tag("h3", title), drawn) for title, drawn in stages.items() if drawn)


def _phases(folder: Path) -> Html | None:
    """Restarts share a panel, and numbered rounds are laid end to end."""
    panels: dict[str, dict[int, np.ndarray]] = {}
    for name, points in scalars(folder).items():
        phase, _, term = name.rpartition("/")
        if term not in TERMS or phase.startswith("diagnosis") or len(points) < 2:
            continue
        restart = re.search(r"/restart (\d+)", phase)
        words = re.sub(r"/restart \d+", "", phase).split("/")
        title = re.sub(r"round \d+", "rounds", ", ".join(words[1:] or words))
        if words[0] == "actions" and not restart:
            title = f"best restart, {title}"
        lines, index = panels.setdefault(f"{title}: {term}", {}), int(restart[1]) - 1 if restart else 0
        if index in lines:
            points = np.concatenate([lines[index], points + np.array([lines[index][-1, 0] + 1, 0])])
        lines[index] = points
    figures = []
    for title, lines in panels.items():
        restarts = max(lines) > 0 and charts.legend((index, f"restart {index + 1}") for index in sorted(lines))
        figures.append(figure(title, charts.lines(lines, "gradient steps", title), restarts))
    return tag("div.panels", figures) if figures else None


def _finetuning(folder: Path, algorithm: str) -> Html | None:
    logged = scalars(folder)
    figures = [
        figure(title, charts.lines({0: logged[name]}, f"steps of {algorithm}", title))
        for name, title in FINETUNING_TAGS.items()
        if name in logged
    ]
    remark = note("The return in training is of sampled actions, averaged over the latest episodes.")
    return joined(tag("div.panels", figures), remark) if figures else None
