"""What does ordinary H.264 cost stage 1 on Forage, and how many resets are found inside one long video?

Videos are encoded as `RecordVideo` encodes them, with libx264's defaults (CRF 23, preset medium, 4:2:0). The test
recordings pass through the codec too.
"""

import os
import tempfile
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from pathlib import Path

import av
import gymnasium as gym
import numpy as np

from benchmarks.harness import Row, main, table
from benchmarks.recovery import FORAGE, POINT_MASS
from benchmarks.scoring import scores_of
from latent_actions import LAPO, Trajectories
from latent_actions.envs import collect
from latent_actions.envs.forage import ZOOM

STEPS, TEST_STEPS, SEED = 12_000, 4_000, 0
ZOOMS = {"lossless": None, "H.264, 64×64 observations": 1, "H.264, 256×256 rendered frames": ZOOM}
FILMED = {"Forage": FORAGE, "PointMass": POINT_MASS} | {
    name: name for name in ("CartPole-v1", "MountainCar-v0", "Acrobot-v1")
}
FILMED_STEPS = 1_000


def encode(path: Path, frames: Iterable[np.ndarray]) -> None:
    frames = iter(frames)
    first = next(frames)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=10, height=first.shape[0], width=first.shape[1])
        stream.thread_count = 1
        for frame in chain([first], frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")))
        container.mux(stream.encode())


def through_h264(data: Trajectories, zoom: int) -> tuple[Trajectories, float]:
    """The same episodes as they are read back from one video each, and how many times smaller the videos are."""
    with tempfile.TemporaryDirectory() as folder:
        for index, episode in enumerate(data.episodes):
            encode(Path(folder, f"{index}.mp4"), episode.observations.repeat(zoom, 1).repeat(zoom, 2))
        read, size = Trajectories.load(folder), sum(file.stat().st_size for file in Path(folder).iterdir())
    pairs = zip(data.episodes, read.episodes, strict=True)  # A false cut would stop the benchmark here.
    raw = zoom**2 * sum(episode.observations.nbytes for episode in data.episodes)
    return Trajectories(replace(truth, observations=seen.observations) for truth, seen in pairs), raw / size


def recovery(zoom: int | None, device: str) -> Row:
    training, test, compression = collect(FORAGE, STEPS, seed=SEED), collect(FORAGE, TEST_STEPS, seed=1000 + SEED), 1.0
    if zoom:
        (training, compression), (test, _) = through_h264(training, zoom), through_h264(test, zoom)
    model = LAPO(seed=SEED, device=device).learn_actions(training, hold_out=False)
    return asdict(scores_of(model, test)) | {"compression": compression}


def resets(name: str, device: str) -> Row:
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    env = gym.wrappers.RenderCollection(gym.make(name, render_mode="rgb_array"), reset_clean=False)
    data = collect(env, FILMED_STEPS, seed=2000 + SEED)
    true = set(np.cumsum([len(episode) + 1 for episode in data.episodes[:-1]]).tolist())
    with tempfile.TemporaryDirectory() as folder:
        encode(Path(folder, "long.mp4"), env.render())
        found = {episode.first_frame for episode in Trajectories.load(folder).episodes} - {0}
    return {"resets": len(true), "found": len(true & found), "false": len(found - true)}


def report(rows: dict[str, Row]) -> str:
    def line(name: str) -> list[object]:
        row, loss = rows[name], rows["lossless"]["informativeness"] - rows[name]["informativeness"]
        scores = (
            row[key] for key in ("determinism", "disentanglement", "informativeness", "informativeness_when_random")
        )
        return [name, f"{row['compression']:.0f}×", row["codes_in_use"], *(f"{s:.3f}" for s in (*scores, loss))]

    headings = ["", "compression", "codes", "determinism", "disentanglement", "informativeness", "on random steps"]
    cuts = ([name, *(rows[f"resets/{name}"][key] for key in ("resets", "found", "false"))] for name in FILMED)
    return f"{table([*headings, 'lost'], map(line, ZOOMS))}\n\n{table(['', 'resets', 'found', 'false cuts'], cuts)}"


if __name__ == "__main__":
    jobs = {name: partial(recovery, zoom) for name, zoom in ZOOMS.items()}
    main("video", jobs | {f"resets/{name}": partial(resets, env) for name, env in FILMED.items()}, report)
