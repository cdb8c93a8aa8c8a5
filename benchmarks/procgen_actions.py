"""How well are Procgen's actions read from its pixels with 256 labels, on levels that were never trained on?

Every inverse model sees the previous frame too. Times are seconds of one core.
"""

import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from benchmarks.diagnosis import warnings_of
from benchmarks.harness import Job, Row, main, pooled, table
from benchmarks.procgen_data import DEVELOPED_ON, LABELS, model_path, recordings
from benchmarks.scoring import supervised
from latent_actions import LAPO, Trajectories, diagnose
from latent_actions.data.preprocessing import Preprocessing
from latent_actions.envs import make_procgen
from latent_actions.envs.procgen.games import GAMES
from latent_actions.identifiability.labelled import explored_in
from latent_actions.identifiability.scores import accuracies, codes_in_use
from latent_actions.lapo.decoders import DECODERS
from latent_actions.lapo.decoders.selection import fit_decoder
from latent_actions.lapo.demonstrations import Labels
from latent_actions.lapo.dynamics.base import Inference
from latent_actions.lapo.settings import Settings
from latent_actions.nn.frames import Frames
from latent_actions.training import Trainer

ACTIONS, SCORED = 15, 4000
REPEATED = ("maze", "bigfish")
CEILING_STEPS, VQ_STEPS = 1900, 5500
APART = 0.05
Guess = Callable[[np.ndarray], Tensor]
"""From test rows to a score for each action."""


def scored(test: Trajectories, guess: Guess, count: int = SCORED) -> dict[str, Any]:
    rows = np.sort(np.random.default_rng(0).permutation(len(test))[:count])
    guesses = guess(rows).argmax(1).cpu().numpy()
    overall, when_random = accuracies(guesses, test.actions[rows], explored_in(test, rows))
    return {"accuracy": overall, "when_random": when_random}


def baselines(game: str, device: str) -> Row:
    data, test, trainer = recordings(game), recordings(game, test=True), Trainer(0, torch.device(device))
    frames = Frames(test, Preprocessing.for_observations(test.observation_shape, 2), trainer.device)
    with make_procgen(game) as env:
        row: Row = {"backend": env.unwrapped.backend}
    cases = {
        # The state says nothing about random play, however long one trains.
        "state only": (data, 1200 if game in DEVELOPED_ON else 100, False),
        "few labels": (data.keep_labels(LABELS), None, True),
        "every label": (data, CEILING_STEPS, True),
    }
    for name, (labelled, steps, inverse) in cases.items():
        start, settings = time.process_time(), Settings(history=2, policy_steps=steps)
        network = supervised(
            trainer, Labels.of(labelled, spaces.Discrete(ACTIONS), trainer.device), settings, inverse=inverse
        )
        row[name] = {"seconds": time.process_time() - start} | scored(test, partial(network.outputs, frames))
    return row


def latent(game: str, seed: int, settings: dict[str, Any], device: str) -> Row:
    data, test, start = recordings(game), recordings(game, test=True), time.process_time()
    model = LAPO(seed=seed, device=device, **settings).learn_actions(data, hold_out=False)
    guess = by_head(model, data, test)
    row: Row = {"training_seconds": time.process_time() - start, "head": scored(test, guess)}
    if (actions := model.require_dynamics("the benchmark")).categorical:
        model.save(model_path(game, seed))
        row["table"] = scored(test, by_head(model, data, test, "table"))
        codes = actions.inferred(test, lambda found: found.codes, np.arange(0, len(test), 12))
        row["codes"] = len(codes_in_use(codes.cpu().numpy()))
        row["measurements"] = asdict(diagnose(model, data.without_actions()).measurements)
    return row


def by_head(model: LAPO, data: Trajectories, test: Trajectories, name: str = "features") -> Guess:
    actions = model.require_dynamics("the benchmark")
    decoder = fit_decoder(model.trainer, DECODERS[name], actions, None, _labels(model, data))

    def guess(found: Inference) -> torch.Tensor:
        return decoder(found.features[:, : decoder.n_features], found.latent[:, None])[:, 0]

    return partial(actions.inferred, test, guess, features=bool(decoder.n_features))


def _labels(model: LAPO, data: Trajectories) -> Labels:
    return Labels.of(data.keep_labels(LABELS, seed=model.seed), spaces.Discrete(ACTIONS), model.device)


def report(rows: dict[str, Row]) -> str:
    games = [game for game in GAMES if f"{game}/baselines" in rows and f"{game}/0" in rows]
    if not games:
        return ""
    lines, ways, wins = [], [], 0
    for game in games:
        beside, run = rows[f"{game}/baselines"], rows[f"{game}/0"]
        floor, few, ceiling = (beside[part]["accuracy"] for part in ("state only", "few labels", "every label"))
        ours, way = run["head"]["accuracy"], "–"
        wins += ours > few
        if ceiling - floor > APART:
            ways.append((ours - floor) / (ceiling - floor))
            way = f"{ways[-1]:.2f}"
        figures = (f"{value:.3f}" for value in (floor, few, run["table"]["accuracy"], ours, ceiling))
        seconds = f"{run['training_seconds']:.0f} / {beside['every label']['seconds']:.0f}"
        warned = ", ".join(f"`{name}`" for name in warnings_of(run)) or "none"
        lines.append([game + "†" * (game in DEVELOPED_ON), run["codes"], *figures, way, seconds, warned])

    def against_ceiling(game: str, run: Row, part: str) -> str:
        ceiling = rows[f"{game}/baselines"]["every label"]["accuracy"]
        return f"{run[part]['accuracy']:.3f} ({run[part]['accuracy'] / ceiling:.3f})" if part in run else "–"

    repeats = (
        [
            f"{game}, {name}",
            *(against_ceiling(game, run, p) for p in ("table", "head")),
            f"{run['head']['when_random']:.3f}",
            f"{run['training_seconds']:.0f}",
        ]
        for game in REPEATED
        for name, key in (("seed 0", "0"), ("seed 1", "1"), ("seed 2", "2"), ("VQ-VAE", "vq"))
        if game in games and (run := rows.get(f"{game}/{key}"))
    )
    headings = ["game", "codes", "state only", "IDM, 256 labels", "ours, table", "ours, head", "ceiling", "of the way"]
    return "\n\n".join(
        [
            table([*headings, "seconds, ours / ceiling", "warnings"], lines),
            pooled(
                (rows[f"{game}/0"] for game in games),
                f"Better than the 256-label IDM on {wins} of {len(games)}. Mean of the way: {np.mean(ways):.2f}, or "
                f"{np.minimum(ways, 1).mean():.2f} with no game counted above 1.",
            ),
            table(["", "table (of the ceiling)", "head (of the ceiling)", "head, on random steps", "seconds"], repeats),
        ]
    )


if __name__ == "__main__":
    jobs: dict[str, Job] = {}
    for name in sorted(GAMES, key=lambda game: game not in REPEATED):
        jobs[f"{name}/baselines"] = partial(baselines, name)
        jobs |= {f"{name}/{seed}": partial(latent, name, seed, {}) for seed in range(3 if name in REPEATED else 1)}
    quantised = {"latent": "vq", "history": 2, "restarts": 1, "action_steps": VQ_STEPS}
    jobs |= {f"{name}/vq": partial(latent, name, 0, quantised) for name in REPEATED}
    main("procgen_actions", jobs, report, reports_parts=True)
