"""Seeded property tests of the store, the windows and the readers."""

import io
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from latent_actions import Episode, InputError, Trajectories
from latent_actions.data import episode, spool, store, windows
from latent_actions.data.capture import Capture
from latent_actions.spaces import action_spec
from latent_actions.storage.tables import write_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LENGTHS = st.lists(st.integers(1, 6), min_size=1, max_size=4)
RNGS = st.integers(0, 2**16).map(np.random.default_rng)
IMAGES = st.tuples(st.integers(17, 24), st.integers(17, 24), st.sampled_from([1, 3]))
SHAPES = st.one_of(st.tuples(st.integers(1, 5)), IMAGES)


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, database=None, deadline=None)


@contextmanager
def scratch(tiny=False):
    """A folder and, if `tiny`, budgets so small that every array is cut into blocks and moved to disk."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        budgets = {spool: "IN_MEMORY_BYTES", store: "SHARD_BYTES", episode: "BLOCK_VALUES", windows: "IN_MEMORY_BYTES"}
        for module, name in budgets.items() if tiny else ():
            stack.enter_context(patch.object(module, name, 7))
        yield Path(folder)


def observations(rng, count, shape):
    return (
        rng.integers(256, size=(count, *shape), dtype=np.uint8) if len(shape) == 3 else rng.random((count, *shape), "f")
    )


@st.composite
def datasets(draw):
    rng, shape = draw(RNGS), draw(SHAPES)

    def one(length):
        optional = {
            "actions": rng.integers(-1, 3, length),
            "rewards": rng.normal(size=length),
            "explored": rng.random(length) < 0.5,
            "hidden_states": rng.normal(size=(length + 1, 2)),
            "ending": draw(st.sampled_from(["terminated", "truncated"])),
            "environment": draw(st.integers(0, 3)),
            "level": draw(st.integers() | st.text(max_size=4)),
            "source": draw(st.text(max_size=4)),
            "first_frame": draw(st.integers(0, 99)),
        }
        return Episode(
            observations(rng, length + 1, shape), **{k: v for k, v in optional.items() if draw(st.booleans())}
        )

    space = draw(st.sampled_from([None, spaces.Discrete(3), spaces.Discrete(4, start=-2)]))
    filmed = Capture("frames", (), (99, 99, shape[2]), (1, 2, 50, 50), shape[:2], 4, 2) if len(shape) == 3 else None
    capture = draw(st.sampled_from([None, filmed, Capture(keys=("a", "b/c"))]))
    return Trajectories(map(one, draw(LENGTHS)), action_space=space, capture=capture)


@pytest.mark.parametrize("format", ["native", "minari"])
@seeded(10)
@given(datasets(), st.booleans())
def test_everything_survives_saving(format, data, tiny):
    with scratch(tiny) as folder:
        data.save(folder, format=format)
        found = Trajectories.load(folder)
    assert (found.action_space, found.capture) == (data.action_space, data.capture)
    np.testing.assert_equal([vars(e) for e in found.episodes], [vars(e) for e in data.episodes])


@seeded(30)
@given(LENGTHS, st.integers(1, 4), st.integers(1, 4), st.booleans(), RNGS)
def test_a_window_is_its_episodes_frames_with_the_edges_repeated(lengths, history, future, tiny, rng):
    episodes = [100 * index + np.arange(length + 1) for index, length in enumerate(lengths)]
    padded = [np.pad(frames, (history - 1, future), "edge") for frames in episodes]
    expected = np.array([p[t : t + history + future] for p, n in zip(padded, lengths, strict=True) for t in range(n)])
    with scratch(tiny):
        found = windows.Windows(Trajectories.from_episodes(episodes), history=history, future=future)
    rows = rng.integers(len(expected), size=9)
    np.testing.assert_array_equal(found[rows][..., 0], expected[rows])
    np.testing.assert_array_equal(found.past(rows)[..., 0], expected[rows, :history])
    np.testing.assert_array_equal(found.complete, np.flatnonzero(expected[:, -1] - expected[:, history - 1] == future))


def save_table(folder, container, arrays):
    if container == "npy":
        for name, array in arrays.items():
            np.save(folder / name, array)
    elif container == "parquet":
        pq.write_table(pa.table({name: array.tolist() for name, array in arrays.items()}), folder / "table.parquet")
    elif container == "csv":
        columns = {
            f"{n}_{i}" if a.ndim > 1 else n: c for n, a in arrays.items() for i, c in enumerate(np.c_[a].T.tolist())
        }
        write_rows(folder / "table.csv", [columns, *zip(*columns.values(), strict=True)])
    elif container == "hdf5":
        with h5py.File(folder / "table.hdf5", "w") as file:
            file.update(arrays)
    elif container == "zarr":
        group = zarr.open_group(str(folder / "table.zarr"), mode="w")
        for name, array in arrays.items():
            group[name] = array
    else:
        getattr(np, container)(folder / "table.npz", **arrays)


@seeded(50)
@given(LENGTHS, SHAPES, RNGS, st.data())
def test_every_table_of_one_recording_gives_the_same_episodes(lengths, shape, rng, choices):
    def either(*options):
        return choices.draw(st.sampled_from(options))

    frames, actions = [observations(rng, n + 1, shape) for n in lengths], [rng.integers(4, size=n) for n in lengths]
    rows = either("T + 1 observations", "padded actions", "next observations")
    padding = int(rows == "padded actions")
    forms = [lambda x: x, np.asfortranarray, lambda x: x.astype(">f8")]
    forms += [lambda x: x / 255, lambda x: x.transpose(0, 3, 1, 2) / np.float32(255)] if len(shape) == 3 else []
    form, name = either(*forms), either("obs", "observations")
    arrays = {name: form(np.concatenate([f[:-1] if rows == "next observations" else f for f in frames]))}
    if rows == "next observations":
        arrays[f"next_{name}"] = form(np.concatenate([f[1:] for f in frames]))
    column = np.concatenate([np.pad(a, (0, padding)) for a in actions]).astype(either(np.int8, np.float32))
    arrays["actions"] = either(column, column[:, None])
    flag = either("dones", "terminals", "timeouts", "episode_starts")
    marks = [np.arange(n + padding) == (0 if flag == "episode_starts" else n + padding - 1) for n in lengths]
    arrays[flag] = np.concatenate(marks).astype(either(bool, float))
    with scratch(either(False, True)) as folder:
        save_table(folder, either("savez", "savez_compressed", "npy", "hdf5"), arrays)
        found = Trajectories.load(folder)
    np.testing.assert_equal([e.observations for e in found.episodes], frames)
    np.testing.assert_equal([e.actions for e in found.episodes], actions)


ACTION_SPACES = [spaces.Discrete(3), spaces.Box(-2, 2, (1,)), spaces.Box(0, 1, (3,))]
ACTION_SPACES += [spaces.MultiDiscrete([2, 5]), spaces.MultiBinary(3)]
MARKS = {
    "episode_id": lambda sizes: np.repeat(np.arange(len(sizes)) % 2, sizes),
    "step": lambda sizes: np.concatenate([np.arange(size) for size in sizes]),
    "is_first": lambda sizes: np.concatenate([np.arange(size) == 0 for size in sizes]),
    "Terminated": lambda sizes: np.concatenate([np.arange(size) == size - 1 for size in sizes]),
    "episode_ends": np.cumsum,
    "episode_lengths": np.array,
}


def drawn_episodes(rng, lengths, shape, space):
    frames = [observations(rng, length + 1, shape) for length in lengths]
    return frames, [action_spec(space).random(rng, length) for length in lengths]


def assert_episodes(found, frames, actions):
    np.testing.assert_equal([e.observations for e in found.episodes], list(frames))
    np.testing.assert_equal([e.actions for e in found.episodes], list(actions))


@seeded(40)
@given(st.lists(st.integers(2, 6), min_size=1, max_size=4), st.sampled_from(ACTION_SPACES), RNGS, st.data())
def test_every_kind_of_action_comes_back_however_episodes_are_marked(lengths, space, rng, choices):
    def either(*options):
        return choices.draw(st.sampled_from(options))

    frames, actions = drawn_episodes(rng, lengths, (either(1, 3),), space)
    container, rows = either("savez", "npy", "hdf5", "parquet", "csv"), either("late", "padded", "next")
    mark = either(*list(MARKS)[: 4 if container in ("parquet", "csv") else None])
    if rows == "next":
        columns = {"obs": [f[:-1] for f in frames], "next_obs": [f[1:] for f in frames], "action": actions}
    else:
        columns = {"obs": frames, "action": [np.roll(np.concatenate([a, a[:1]]), rows == "late", 0) for a in actions]}
    arrays = {name: np.concatenate(column) for name, column in columns.items()}
    arrays[mark] = MARKS[mark]([len(part) for part in columns["obs"]])
    with scratch() as folder:
        save_table(folder, container, arrays)
        found = Trajectories.load(folder, action_space=space, action_shift=int(rows == "late"))
    assert_episodes(found, frames, actions)


@seeded(30)
@given(st.integers(1, 3), st.integers(2, 5), SHAPES, st.sampled_from(ACTION_SPACES), RNGS, st.data())
def test_every_order_of_axes_gives_the_same_episodes(count, length, shape, space, rng, choices):
    frames, actions = map(np.stack, drawn_episodes(rng, [length] * count, shape, space))
    leading = choices.draw(st.sampled_from(["ET", "TE"]))
    trailing = choices.draw(st.sampled_from({(): ["D"], (1,): ["HWC", "CHW", "HW"], (3,): ["HWC", "CHW"]}[shape[2:]]))
    laid = {"CHW": np.moveaxis(frames, -1, 2), "HW": frames[..., 0]}.get(trailing, frames)
    arrays = {name: a.swapaxes(0, int(leading == "TE")) for name, a in (("obs", laid), ("actions", actions))}
    with scratch() as folder:
        save_table(folder, choices.draw(st.sampled_from(["savez", "npy", "hdf5"])), arrays)
        assert_episodes(Trajectories.load(folder, layout=leading + trailing, action_space=space), frames, actions)


@seeded(15)
@given(LENGTHS, SHAPES, st.sampled_from(ACTION_SPACES), RNGS, st.sampled_from(["npz", "parquet", "hdf5"]))
def test_imitations_trajectories_and_groups_of_hdf5_come_back(lengths, shape, space, rng, kind):
    frames, actions = drawn_episodes(rng, lengths, shape, space)
    terminal = rng.random(len(lengths)) < 0.5
    with scratch() as folder:
        if kind == "npz":
            joined = {"obs": np.concatenate(frames), "acts": np.concatenate(actions)}
            save_table(folder, "savez", joined | {"indices": np.cumsum(lengths)[:-1], "terminal": terminal})
        elif kind == "parquet":
            rows = {"obs": [f.tolist() for f in frames], "acts": [a.tolist() for a in actions], "terminal": terminal}
            pq.write_table(pa.table(rows | {"infos": [["{}"] * n for n in lengths]}), folder / "train.parquet")
        else:
            groups = {"obs": frames, "actions": actions}
            save_table(folder, kind, {f"demo_{i}/{n}": a for n, own in groups.items() for i, a in enumerate(own)})
        assert_episodes(Trajectories.load(folder, action_space=space), frames, actions)


def walks(rng, lengths):
    """Smooth paths of three numbers that start anywhere, and their actions."""
    paths = [rng.normal(size=3) + 0.01 * rng.normal(1, 0.2, (length + 1, 3)).cumsum(0) for length in lengths]
    return [path.astype("f") for path in paths], [rng.integers(3, size=length) for length in lengths]


@seeded(60)
@given(st.lists(st.integers(4, 9), min_size=1, max_size=3), st.integers(0, 11), RNGS, st.data())
def test_episodes_come_back_from_any_padding(lengths, spare, rng, choices):
    def either(*options):
        return choices.draw(st.sampled_from(options))

    frames, actions = walks(rng, lengths)
    filler, has_next, stays_on = either(0, -1, np.nan, "edge"), either(False, True), either(False, True)
    layout, width = either("ETD", "TED", "groups", *["TD"] * has_next), max(lengths) + spare

    def padded(rows, size):
        filled = {"mode": "edge"} if filler == "edge" else {"constant_values": filler}
        return np.pad(rows.astype("f"), [(0, size - len(rows)), *[(0, 0)] * (rows.ndim - 1)], **filled)

    def table(seen, taken):
        steps, last = np.arange(width), len(taken) - 1
        own = {"actions": padded(taken, width), "dones": steps >= last if stays_on else steps == last}
        if has_next:
            return own | {"obs": padded(seen[:-1], width), "next_obs": padded(seen[1:], width)}
        return own | {"obs": padded(seen, width + 1)}

    tables = list(map(table, frames, actions))
    join = {"ETD": np.stack, "TED": lambda own: np.stack(own, 1), "TD": np.concatenate}.get(layout)
    arrays = {f"demo_{index}/{name}": array for index, own in enumerate(tables) for name, array in own.items()}
    with scratch() as folder:
        save_table(
            folder, "savez", {name: join([own[name] for own in tables]) for name in tables[0]} if join else arrays
        )
        assert_episodes(Trajectories.load(folder, layout=layout if join else None), frames, actions)


NAMINGS = ["demo_{1}/{0}", "data/traj_{1}/{0}", "{0}_{1}", "ep{1}_{0}", "{0}/{1}", "data/{0}", "expert_{0}"]


@seeded(25)
@given(st.lists(st.integers(4, 9), min_size=1, max_size=3), st.sampled_from(NAMINGS), RNGS, st.data())
def test_episodes_come_back_under_any_names_with_flags_that_stay_on(lengths, naming, rng, choices):
    frames, actions = walks(rng, lengths)
    columns = {"obs": frames, "action": actions, "terminated": [np.arange(n) >= rng.integers(n - 2) for n in lengths]}
    if "{1}" in naming:
        arrays = {naming.format(name, 9 + i): part for name, own in columns.items() for i, part in enumerate(own)}
    else:
        arrays = {naming.format(name): np.concatenate(own) for name, own in columns.items()}
        arrays["meta/episode_ends"] = np.cumsum(lengths)
    with scratch() as folder:
        save_table(folder, choices.draw(st.sampled_from(["savez", "hdf5", "zarr"])), arrays)
        found = Trajectories.load(folder)
    assert_episodes(found, frames, actions)
    assert {episode.ending for episode in found.episodes} == {"terminated"}


@pytest.mark.parametrize("form", ["padded", "ragged", "strings"])
def test_encoded_images_come_back(form, tmp_path, noise, assert_frames):
    files = []
    for frame in noise(3) // [[[[1]]], [[[64]]], [[[128]]]]:
        Image.fromarray(frame.astype(np.uint8)).save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())
    with h5py.File(tmp_path / "episode.hdf5", "w") as file:
        if form == "ragged":
            rows = file.create_dataset("observations/top", 3, h5py.vlen_dtype(np.uint8))
            for index, content in enumerate(files):
                rows[index] = np.frombuffer(content, np.uint8)
        else:
            file["observations/top"] = np.array(files) if form == "strings" else np.array(files)[:, None].view(np.uint8)
    assert_frames(Trajectories.load(tmp_path), noise(3) // [[[[1]]], [[[64]]], [[[128]]]])


@pytest.mark.parametrize("kind", [".mp4", ".mov", ".mkv", ".avi", ".webm", ".gif", ".png", ".npy", "minari"])
@seeded(3)
@given(LENGTHS, IMAGES, RNGS, st.sampled_from([{}, {"resize": (16, 16)}, {"crop": (1, 0, 16, 17)}]), st.integers(1, 2))
def test_every_lossless_format_gives_the_same_trajectories(
    kind, write_video, write_images, lengths, shape, rng, options, skip
):
    palette = rng.integers(256, size=(200, 3), dtype=np.uint8)  # So few colours that a GIF holds them all.
    episodes = [palette[rng.integers(200, size=(n + 2, *shape[:2]))] for n in lengths]
    options = {**options, "frame_skip": skip}
    with scratch() as folder:
        Trajectories.from_episodes(episodes).save(folder / "native")
        (source := folder / "source").mkdir()
        for index, frames in enumerate(episodes):
            path = source / f"{index + 8}{kind}"
            if kind == ".gif":
                first, *rest = map(Image.fromarray, frames)
                first.save(path, save_all=True, append_images=rest, duration=100)
            elif kind == ".png":
                write_images(path.with_suffix(""), frames)
            elif kind == ".npy":
                np.save(path, frames)
            elif kind != "minari":
                write_video(path, frames)
        if kind == "minari":
            Trajectories.from_episodes(episodes).save(source, format="minari")
        found, expected = (Trajectories.load(path, **options) for path in (source, folder / "native"))
    np.testing.assert_equal([e.observations for e in found.episodes], [e.observations for e in expected.episodes])
    if "resize" not in options:
        top, left, height, width = options.get("crop", (0, 0, *shape[:2]))
        kept = [frames[::skip, top : top + height, left : left + width] for frames in episodes]
        np.testing.assert_equal([e.observations for e in found.episodes], kept)


@pytest.mark.parametrize("kind", ["native", "savez", "npy", "hdf5", "parquet", "csv", "video", "images"])
@seeded(10)
@given(RNGS, st.booleans())
def test_damage_is_read_or_refused_but_never_crashes(kind, write_video, write_images, rng, cut):
    frames = observations(rng, 4, (16, 16, 3)) // 128
    with scratch() as folder:
        if kind == "native":
            Trajectories.from_episodes([frames], [[0, 1, 0]]).save(folder)
        elif kind == "video":
            write_video(folder / f"clip{rng.choice(['.mp4', '.mkv', '.avi'])}", frames)
        elif kind == "images":
            write_images(folder, frames)
        else:
            save_table(folder, kind, {"obs": frames[:, 0, 0] if kind == "csv" else frames, "actions": np.arange(4)})
        file = rng.choice(sorted(folder.iterdir()))
        content = np.fromfile(file, np.uint8)
        content[rng.integers(len(content), size=3)] = rng.integers(256, size=3)
        content[: rng.integers(len(content)) if cut else None].tofile(file)
        with suppress(InputError):
            assert len(Trajectories.load(folder)) > 0
