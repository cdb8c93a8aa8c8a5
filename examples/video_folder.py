"""From a folder of videos to an agent that acts on an environment's rendered frames. Needs `pip install ".[video]"`.

python examples/video_folder.py                 # films Forage's demonstrator first
python examples/video_folder.py VIDEOS ENV_ID   # your own, such as those of gymnasium.wrappers.RecordVideo
"""

import sys
from pathlib import Path
from typing import Any

import av
import gymnasium as gym

from latent_actions import LAPO, Trajectories
from latent_actions.agents import evaluate, ground
from latent_actions.envs import collect


def film(env_id: str, folder: Path, steps: int) -> None:
    """Stands in for your recordings: one H.264 file for each episode, and nothing about the actions."""
    folder.mkdir(parents=True)
    env = gym.wrappers.RenderCollection(gym.make(env_id, render_mode="rgb_array"), reset_clean=False)
    episodes, frames = collect(env, steps).episodes, iter(env.render())
    for index, episode in enumerate(episodes):
        pictures = [av.VideoFrame.from_ndarray(next(frames), "rgb24") for _ in episode.observations]
        with av.open(str(folder / f"episode-{index}.mp4"), "w") as video:
            stream = video.add_stream("libx264", rate=10, width=pictures[0].width, height=pictures[0].height)
            for picture in (*pictures, None):
                video.mux(stream.encode(picture))


def main(
    videos: str | Path = "runs/video_folder/videos",
    env_id: str = "LatentActions/Forage-v0",
    *,
    out: Path = Path("runs/video_folder/model"),
    steps: int = 10_000,
    episodes: int = 50,
    **settings: Any,
) -> dict[str, float]:
    if not Path(videos).exists():
        film(env_id, Path(videos), steps)

    # Here go crop=(top, left, height, width), resize=(height, width), frame_skip and frames_per_step.
    recordings = Trajectories.load(videos)
    model = LAPO(seed=0, progress=True, **settings).learn(recordings)

    # The model keeps those options, so these two render, crop and resize the environment to match.
    ground(model, env_id, steps=256)
    model.save(out)
    return {
        name: evaluate(player, env_id, episodes).mean for name, player in (("random", "random"), ("learned", model))
    }


if __name__ == "__main__":
    for name, mean in main(*sys.argv[1:]).items():
        print(f"{name:<14}{mean:8.2f}")
