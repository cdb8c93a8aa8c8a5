"""Ten times the input takes at most twelve times the work. Calls are counted, since times are too noisy for a test."""

import shutil
from cProfile import Profile

import numpy as np
import pytest

from latent_actions import Trajectories

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
KINDS = ["images", "videos", "labels", "minari"]


@pytest.mark.parametrize("kind", KINDS)
def test_reading_takes_a_fixed_amount_of_work_for_each_file_or_row(kind, tmp_path, write_images, write_video, noise):
    def calls(count):
        folder, labels = tmp_path / str(count), None
        if kind == "images":
            write_images(folder, noise(count), "1700000000.{:03}.png")
        elif kind == "videos":
            write_video(folder / "0.mkv", noise(2))
            for index in range(1, count):
                shutil.copy(folder / "0.mkv", folder / f"{index}.mkv")
        else:
            episodes = Trajectories.from_episodes([np.arange(3.0)] * count)
            episodes.save(folder, format="minari" if kind == "minari" else "native")
        if kind in ("videos", "labels"):
            labels, (scope, end) = tmp_path / "labels.csv", ("file", ".MKV") if kind == "videos" else ("episode", "")
            labels.write_text(f"{scope},step,action\n" + "".join(f"{index}{end},0,1\n" for index in range(count)))
        with Profile() as profile:
            Trajectories.load(folder, labelled=labels)
        return sum(entry.callcount for entry in profile.getstats())

    calls(2)  # Imports.
    assert calls(50) <= 12 * calls(5)
