from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from latent_actions import Trajectories

LOSSLESS = {
    ".mp4": ("libx264rgb", "rgb24", {"crf": "0", "preset": "ultrafast"}),
    ".mov": ("png", "rgb24", {}),
    ".mkv": ("ffv1", "bgr0", {}),
    ".avi": ("ffv1", "bgr0", {}),
    ".webm": ("libvpx-vp9", "gbrp", {"lossless": "1", "cpu-used": "8", "deadline": "realtime"}),
}


@pytest.fixture(scope="session")
def write_video():
    """Writes (N, H, W, C) frames, by default without loss. `times` are in frames."""

    def write(path, frames, *, codec=None, times=None, rotation=0, mirrored=False, aspect=1, rate=10):
        name, pixels, options = codec or LOSSLESS[path.suffix.lower()]
        path.parent.mkdir(parents=True, exist_ok=True)
        with av.open(str(path), "w") as container:
            stream = container.add_stream(name, rate=rate, options=options, pix_fmt=pixels)
            stream.height, stream.width = frames[0].shape[:2]
            if rotation or mirrored:
                stream.set_display_rotation(rotation, hflip=mirrored)
            if aspect != 1:
                stream.codec_context.sample_aspect_ratio = aspect
            for time, frame in zip(times or range(len(frames)), frames, strict=True):
                form = {1: "gray" + "16le" * (frame.itemsize == 2), 3: "rgb24", 4: "rgba"}[frame.shape[2]]
                picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame.squeeze()), form)
                picture.pts, picture.time_base = time, Fraction(1, rate)
                container.mux(stream.encode(picture))
            container.mux(stream.encode())
        return path

    return write


@pytest.fixture(scope="session")
def write_images():
    def write(folder, frames, name="frame{}.png"):
        folder.mkdir(parents=True, exist_ok=True)
        for index, frame in enumerate(frames):
            Image.fromarray(frame.squeeze()).save(folder / name.format(index))
        return folder

    return write


@pytest.fixture(scope="session")
def noise():
    """Frames that all differ by about as much, so that none is a cut or a repeat."""
    return lambda count, shape=(16, 20, 3), seed=0: np.random.default_rng(seed).integers(
        256, size=(count, *shape), dtype=np.uint8
    )


@pytest.fixture(scope="session")
def assert_frames():
    def check(data, *expected):
        assert len(data.episodes) == len(expected)
        for episode, frames in zip(data.episodes, expected, strict=True):
            np.testing.assert_array_equal(episode.observations, frames)

    return check


@pytest.fixture
def load_arrays(tmp_path):
    def through_a_file(arrays, **options):
        np.savez(tmp_path / "mine.npz", **arrays)
        return Trajectories.load(tmp_path / "mine.npz", **options)

    return through_a_file
