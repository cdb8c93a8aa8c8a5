"""How well are Procgen's actions read from its pixels with 256 labels, on levels that were never trained on?

Every inverse model sees the previous frame too. Times are seconds of one core.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.harness import Job, Row, main, table
from benchmarks.procgen_data import LABELS, model_path, recordings
from benchmarks.scoring import explored
from latent_actions import LAPO, Trajectories
from latent_actions.agents.baselines import supervised
from latent_actions.data.preprocessing import Preprocessing
from latent_actions.envs import make_procgen
from latent_actions.envs.procgen.demonstrators import SCRIPTS
from latent_actions.envs.procgen.games import GAMES
from latent_actions.identifiability.scores import accuracies, codes_in_use
from latent_actions.lapo.decoder import TableDecoder
from latent_actions.lapo.frames import Frames, Standardise, relative_to
from latent_actions.lapo.networks import normalised_convolution, patches
from latent_actions.lapo.settings import Settings
from latent_actions.lapo.sprite.model import SpriteModel
from latent_actions.lapo.sprite.pixels import crop
from latent_actions.training import Schedule, Trainer
from latent_actions.training.trainer import in_batches

ACTIONS, SCORED = 15, 4000
REPEATED = ("maze", "bigfish")
CEILING_STEPS, VQ_STEPS = 1900, 5500
APART = 0.05


def scored(test: Trajectories, guess: Callable[[np.ndarray], Tensor]) -> dict[str, Any]:
    rows = np.sort(np.random.default_rng(0).permutation(len(test))[:SCORED])
    guesses = in_batches(guess, rows, 64).argmax(1).cpu().numpy()
    overall, when_random = accuracies(guesses, test.actions[rows], explored(test)[rows])
    return {"accuracy": overall, "when_random": when_random}


def baselines(game: str, device: str) -> Row:
    data, test, trainer = recordings(game), recordings(game, test=True), Trainer(0, torch.device(device))
    frames = Frames(test, Preprocessing.for_observations(test.observation_shape, 2), trainer.device)
    with make_procgen(game) as env:
        row: Row = {"backend": env.unwrapped.backend}
    cases = {
        # The state says nothing about random play, however long one trains.
        "state only": (data, 1200 if game in SCRIPTS else 100, False),
        "few labels": (data.keep_labels(LABELS), None, True),
        "every label": (data, CEILING_STEPS, True),
    }
    for name, (labelled, steps, inverse) in cases.items():
        start, settings = time.process_time(), Settings(history=2, policy_steps=steps)
        network, _ = supervised(trainer, labelled, spaces.Discrete(ACTIONS), settings, inverse=inverse)
        row[name] = {"seconds": time.process_time() - start} | scored(test, partial(network.outputs, frames))
    return row


def latent(game: str, seed: int, settings: dict[str, Any], device: str) -> Row:
    data, test, start = recordings(game), recordings(game, test=True), time.process_time()
    model = LAPO(seed=seed, device=device, **settings).learn_actions(data)
    known = data.keep_labels(LABELS, seed=seed).actions
    rows, frames, held_out = np.flatnonzero(known >= 0), model._frames(data, ""), model._frames(test, "")
    targets = torch.as_tensor(known[rows], device=model.device)
    head = model._fit_head(frames, rows, targets, ACTIONS)
    row: Row = {"training_seconds": time.process_time() - start}
    row["head"] = scored(test, partial(model._infer, held_out, part=lambda found: head(found.features, found.latent)))
    if model.settings.categorical:
        model.save(model_path(game, seed))
        latents = model._infer(frames, rows, lambda found: found.latent)
        decoder = TableDecoder(latents.shape[1], ACTIONS).to(model.device)
        decoder.learn(model._trainer, latents, latents, targets)
        row["table"] = scored(test, partial(model._infer, held_out, part=lambda found: found.latent @ decoder.logits))
        row["codes"] = len(codes_in_use(model._infer(held_out, held_out.rows[::12], lambda f: f.codes).cpu().numpy()))
    if model.settings.categorical and seed == 0:
        row["tracked ceiling"] = tracked_ceiling(model, data, test)
    return row


def tracked_ceiling(model: LAPO, data: Trajectories, test: Trajectories) -> dict[str, Any]:
    """A supervised inverse model on every label that is also given stage 1's features and a view of its player.

    One that sees whole frames spends most of a few minutes on finding the player, which makes it a low ceiling.
    """
    sprites, start = model._action_model(""), time.process_time()
    assert isinstance(sprites, SpriteModel)

    def inputs(frames: Frames, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        clips = frames[rows]
        found, tracks = sprites.infer_with_tracks(clips)
        views = crop(clips.flatten(1, 2), tracks.positions[0, :, 1].round().long(), 20)
        return (255 * views).round().byte(), torch.cat([found.features, found.latent], 1)

    frames, actions = model._frames(data, ""), torch.as_tensor(data.actions, device=model.device)
    with torch.no_grad():
        parts = [inputs(frames, rows) for rows in np.array_split(frames.rows, len(data) // 64)]
    views, features = map(torch.cat, zip(*parts, strict=True))
    with model._trainer.seeded("tracked ceiling"):
        layers = (*normalised_convolution(36, 32, 3), *normalised_convolution(32, 48, 2, 2), nn.Flatten())
        seeing, standardise = (
            nn.Sequential(*layers, nn.Dropout(0.2), nn.Linear(768, 64)),
            Standardise(features.shape[1]),
        )
        deciding = nn.Sequential(nn.Linear(64 + features.shape[1], 128), nn.ReLU(), nn.Linear(128, ACTIONS))
    standardise.fit(features)

    def logits(views: Tensor, features: Tensor) -> Tensor:
        seen = seeing(patches(relative_to((views / 128 - 1).unflatten(1, (3, -1)), 1).flatten(1, 2), 2)).relu()
        return deciding(torch.cat([seen, standardise(features).clamp(-4, 4)], 1))

    def loss(rows: np.ndarray) -> dict[str, Tensor]:
        return {"loss": F.cross_entropy(logits(views[rows], features[rows]), actions[rows])}

    networks = nn.ModuleList([seeing, standardise, deciding]).to(model.device)
    model._trainer.fit("tracked ceiling", networks, loss, frames.rows, Schedule(2500, 64, 5e-3, weight_decay=0.2))
    held_out = model._frames(test, "")
    return {"seconds": time.process_time() - start} | scored(test, lambda rows: logits(*inputs(held_out, rows)))


def report(rows: dict[str, Row]) -> str:
    def accuracy(key: str, part: str) -> float:
        return rows[key][part]["accuracy"]

    def ceiling(game: str) -> float:
        return max(accuracy(f"{game}/baselines", "every label"), accuracy(f"{game}/0", "tracked ceiling"))

    games = [game for game in GAMES if f"{game}/baselines" in rows and f"{game}/0" in rows]
    lines, ways, wins = [], {}, 0
    for game in games:
        floor, few, whole = (
            accuracy(f"{game}/baselines", part) for part in ("state only", "few labels", "every label")
        )
        by_table, ours, tracked = (accuracy(f"{game}/0", part) for part in ("table", "head", "tracked ceiling"))
        wins += ours > few
        if ceiling(game) - floor > APART:
            ways[game] = (ours - floor) / (ceiling(game) - floor), (ours - floor) / max(whole - floor, APART)
        figures = (f"{value:.3f}" for value in (floor, few, by_table, ours, whole, tracked))
        way = f"{ways[game][0]:.2f}" if game in ways else "apart"
        lines.append([game + "*" * (game in SCRIPTS), rows[f"{game}/0"]["codes"], *figures, way])
    headings = ["game", "codes", "state only", "IDM, 256 labels", "ours, table", "ours, head", "IDM, every label"]
    repeats = (
        [
            f"{game}, {name}",
            *(
                f"{found['accuracy']:.3f} ({found['accuracy'] / ceiling(game):.3f})"
                if (found := run.get(part))
                else "–"
                for part in ("table", "head")
            ),
            f"{run['head']['when_random']:.3f}",
            f"{run['training_seconds']:.0f}",
        ]
        for game in REPEATED
        for name, key in (("seed 0", "0"), ("seed 1", "1"), ("seed 2", "2"), ("quantised", "vq"))
        if game in games and (run := rows.get(f"{game}/{key}"))
    )
    times = [(rows[f"{g}/0"]["training_seconds"], rows[f"{g}/baselines"]["every label"]["seconds"]) for g in games]
    return "\n\n".join(
        [
            table([*headings, "the same, tracked", "of the way"], lines),
            f"Better than the 256-label IDM on {wins} of {len(games)}. Mean of the way to the higher ceiling, and to "
            f"the whole-frame one: {np.mean(list(ways.values()), 0).round(2)}. Least and most seconds, ours and the "
            f"whole-frame ceiling's: {np.min(times, 0).round()}, {np.max(times, 0).round()}.",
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
