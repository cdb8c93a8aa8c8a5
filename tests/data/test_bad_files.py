"""A bad file gets one sentence that names it and the cause."""

import errno
import io
import json
import pickle
import struct
import sys
import tempfile
import zipfile
import zlib

import h5py
import numpy as np
import pytest
from PIL import Image

from latent_actions import InputError, Trajectories
from latent_actions.data import limits, spool


def refusal(path, named=None, **options):
    with pytest.raises(InputError) as caught:
        Trajectories.load(path, **options)
    message = str(caught.value)
    assert (named or path).name in message
    assert "\n" not in message
    assert "; " in message
    return message


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.fixture
def small(noise):
    return Trajectories.from_episodes([noise(3)], [[0, 1]])


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm", ".avi", ".gif", ".npz", ".npy", ".h5", ".png"])
@pytest.mark.parametrize("damage", ["empty", "truncated", "text"])
def test_empty_truncated_and_wrong_files(suffix, damage, tmp_path, write_video, write_images, noise):
    path, frames = tmp_path / f"frame1{suffix}", noise(40)
    if suffix == ".gif":
        Image.fromarray(frames[0]).save(path, save_all=True, append_images=map(Image.fromarray, frames[1:9]))
    elif suffix in (".npz", ".npy"):
        (np.savez if suffix == ".npz" else np.save)(path, frames)
    elif suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["obs"] = frames
    elif suffix == ".png":
        write_images(tmp_path, frames[:3])
    else:
        write_video(path, frames)
    content = path.read_bytes()
    path.write_bytes({"empty": b"", "truncated": content[: len(content) * 2 // 3], "text": b"not it\n" * 99}[damage])
    refusal(tmp_path, path)


def test_unknown_things(tmp_path, small):
    (tmp_path / "buffer.pkl").write_bytes(b"x")
    assert "is a pickle" in refusal(tmp_path / "buffer.pkl")
    assert "no recordings" in refusal(tmp_path)
    small.save(tmp_path / "run" / "data")
    assert "whole dataset" in refusal(tmp_path / "run")


def test_a_bad_file_is_named_once(tmp_path, write_images, noise):
    (write_images(tmp_path / "frames", noise(3)) / "frame1.png").write_bytes(b"not it")
    assert refusal(tmp_path / "frames", tmp_path / "frame1.png").count(str(tmp_path)) == 1
    Trajectories.from_episodes([np.zeros((2, 3))]).save(tmp_path / "data")
    shard = next((tmp_path / "data").glob("*observations.npy"))
    for rows in (np.full((2, 3), np.nan), np.zeros((5, 3))):
        np.save(shard, rows)
        assert refusal(tmp_path / "data").count(str(tmp_path)) == 1


def test_objects_are_never_unpickled(tmp_path, small):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    objects = np.array([Marker()] * 3)
    np.save(tmp_path / "one.npy", objects)
    np.savez(tmp_path / "many.npz", obs=objects)
    assert all("never unpickled" in refusal(tmp_path / name) for name in ("one.npy", "many.npz"))
    small.save(tmp_path / "data")
    np.save(shard := next((tmp_path / "data").glob("*observations.npy")), objects)
    refusal(tmp_path / "data", shard)
    assert not (tmp_path / "unpickled").exists()


def test_a_zarr_store_cannot_name_pickle_as_its_filter(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    (folder := tmp_path / "replay.zarr" / "obs").mkdir(parents=True)
    (folder.parent / ".zgroup").write_text('{"zarr_format": 2}')
    header = {"zarr_format": 2, "shape": [3], "chunks": [3], "dtype": "<f4", "order": "C", "fill_value": 0}
    (folder / ".zarray").write_text(json.dumps(header | {"compressor": None, "filters": [{"id": "pickle"}]}))
    (folder / "0").write_bytes(pickle.dumps(Marker()))
    assert "pickle" in refusal(folder.parent)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize("absolute", [False, True])
def test_a_manifest_cannot_point_outside_its_folder(absolute, tmp_path, small, noise):
    np.save(tmp_path / "other.npy", noise(3))
    small.save(tmp_path / "data")
    name = str(tmp_path / "other.npy") if absolute else "../other.npy"
    edit_json(tmp_path / "data" / "manifest.json", lambda m: m["shards"][0]["files"].update(observations=name))
    assert "outside its folder" in refusal(tmp_path / "data")


def test_links_and_playlists_are_not_followed(tmp_path, write_video, noise):
    with h5py.File(tmp_path / "other.h5", "w") as other, h5py.File(tmp_path / "link.h5", "w") as file:
        other["obs"], file["obs"] = noise(3), h5py.ExternalLink("other.h5", "obs")
    assert "another file" in refusal(tmp_path / "link.h5")
    write_video(tmp_path / "other.mkv", noise(3))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mkv\n")
    assert "not a whole video" in refusal(tmp_path / "list.mp4")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda metadata: metadata["latent_actions"].update(format_version=99), "upgrade"),
        (lambda metadata: metadata.pop("observation_space"), "would run the code"),
        (lambda metadata: metadata.update(total_episodes=5), "damaged"),
    ],
)
def test_bad_minari_metadata(change, cause, tmp_path, small):
    small.save(tmp_path, format="minari")
    edit_json(tmp_path / "data" / "metadata.json", change)
    assert cause in refusal(tmp_path)


@pytest.mark.parametrize(
    ("shape", "cause"), [((2**27, 64, 64, 3), "256 GiB"), ((2**29,), "rows"), ((2, 20_000, 20_000, 3), "limit")]
)
def test_a_small_file_that_claims_to_be_huge_is_refused_from_its_header(shape, cause, tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("obs", shape, np.uint8, chunks=True)
    assert cause in refusal(tmp_path / "huge.h5")
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("obs.npy", header.getvalue())
    refusal(tmp_path / "huge.npz")


@pytest.mark.parametrize("side", [9_000, 50_000])
def test_a_huge_image_is_refused_from_its_header(side, tmp_path, write_images, noise):
    path = write_images(tmp_path, noise(2)) / "frame0.png"
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    assert "limit of 67,108,864 pixels" in refusal(tmp_path, path)


@pytest.mark.parametrize("limit", ["MOST_PIXELS", "MOST_BYTES"])
def test_the_limits_hold_for_videos(limit, tmp_path, write_video, noise, monkeypatch):
    monkeypatch.setattr(limits, limit, 100)
    assert "above the limit" in refusal(write_video(tmp_path / "clip.mkv", noise(9)))


def test_a_full_temporary_disk_is_not_blamed_on_the_file(tmp_path, noise, monkeypatch):
    class Full(io.BytesIO):
        def write(self, content):
            raise OSError(errno.ENOSPC, "No space left on device")

    np.save(tmp_path / "run.npy", noise(3))
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 1)
    monkeypatch.setattr(tempfile, "TemporaryFile", Full)
    assert "TMPDIR" in refusal(tmp_path / "run.npy")


@pytest.mark.parametrize(("module", "name", "extra"), [("av", "a.mp4", "video"), ("h5py", "a.h5", "hdf5")])
def test_a_missing_package_gives_the_install_command(module, name, extra, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).write_bytes(b"x")
    assert f'pip install ".[{extra}]"' in refusal(tmp_path / name)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": 64}, "no option 'size'"),
        ({"resize": 64}, "height, width"),
        ({"resize": (8, 8)}, "at least 16"),
        ({"crop": (4, 0, 16, 16)}, "outside frames of 16×20"),
        ({"frame_skip": 3, "frames_per_step": 2}, "whole number of steps"),
        ({"frame_skip": 5}, "empty of transitions"),
        ({"roles": ["action=a"]}, "one of observations"),
        ({"roles": ["actions=a"]}, "no array 'a' among obs"),
        ({"layout": "THW"}, "does not fit"),
        ({"layout": "NHWC"}, "as in 'THWC'"),
    ],
)
def test_bad_options(options, cause, load_arrays, noise):
    with pytest.raises(InputError, match=cause):
        load_arrays({"obs": noise(3)}, **options)


@pytest.mark.parametrize("name", ["a.npz", "a.npy", "a.hdf5", "a.mp4", "frames/0.png"])
def test_a_git_lfs_pointer_is_called_one(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    for file in (name, name.replace("0", "1")):
        (tmp_path / file).write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n")
    with pytest.raises(InputError, match=r"^[^ ]+ is a Git LFS pointer.*`git lfs pull`"):
        Trajectories.load(tmp_path)


def test_an_array_of_frames_above_the_limit_is_refused_by_its_header(tmp_path):
    np.lib.format.open_memmap(tmp_path / "huge.npy", "w+", np.uint8, (2, 9000, 9000))
    with pytest.raises(InputError, match="9000×9000 is above the limit"):
        Trajectories.load(tmp_path / "huge.npy")
