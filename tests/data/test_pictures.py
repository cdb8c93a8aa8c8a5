"""Videos and folders of images."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from latent_actions import InputError, Trajectories
from latent_actions.data import spool, store

H264 = ("libx264", "yuv420p", {})
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_a_folder_is_read_in_natural_order_past_stray_files(tmp_path, write_video, noise, assert_frames):
    names = ["Partie 2 été.MP4", "partie 10 été.mkv", "später/1.AVI"]
    clips = [noise(4, (17, 21, 3), seed) for seed in range(3)]
    for name, frames in zip(names, clips, strict=True):
        write_video(tmp_path / name, frames)
    for stray in ("notes.txt", ".DS_Store", "._Partie 2 été.MP4", "manifest.json", "metadata.json"):
        (tmp_path / stray).write_text("{}")
    Image.new("RGB", (9, 9)).save(tmp_path / "cover.png")
    with pytest.warns(UserWarning, match="cover.png"):
        data = Trajectories.load(tmp_path)
    assert_frames(data, *clips)
    assert [episode.source for episode in data.episodes] == names


def test_images_are_read_in_natural_order_past_stray_ones(tmp_path, write_images, noise, assert_frames):
    write_images(tmp_path, noise(12), "écran {}.PNG")
    Image.new("RGB", (9, 9)).save(tmp_path / "plot.jpg")
    with pytest.warns(UserWarning, match="plot.jpg"):
        assert_frames(Trajectories.load(tmp_path), noise(12))


def test_a_count_that_starts_again_begins_an_episode(tmp_path, write_images, noise, assert_frames):
    for episode in (9, 10):
        write_images(tmp_path, noise(3, seed=episode), f"ep{episode}_frame{{}}.png")
    assert_frames(Trajectories.load(tmp_path), noise(3, seed=9), noise(3, seed=10))


def test_mixed_folders_name_the_option_that_chooses(tmp_path, write_images, write_video, noise, assert_frames):
    write_images(tmp_path, noise(9), "rgb{}.png")
    write_video(tmp_path / "preview.mp4", noise(3))
    with pytest.raises(InputError, match=r"several kinds.*`pattern`"):
        Trajectories.load(tmp_path)
    write_images(tmp_path, noise(9, seed=1), "depth{}.png")
    with pytest.raises(InputError, match=r"several series.*`pattern`"):
        Trajectories.load(tmp_path, pattern="*.png")
    assert_frames(Trajectories.load(tmp_path, pattern="rgb*"), noise(9))


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_a_videos_rotation_is_applied(degrees, tmp_path, write_video, noise, assert_frames):
    path = write_video(tmp_path / "phone.mov", np.rot90(noise(3), -degrees // 90, (1, 2)), rotation=degrees)
    assert_frames(Trajectories.load(path), noise(3))


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_a_mirrored_video_is_read_as_a_player_shows_it(degrees, tmp_path, write_video, noise, assert_frames):
    stored = np.rot90(noise(3)[:, :, ::-1], -degrees // 90, (1, 2))
    assert_frames(Trajectories.load(write_video(tmp_path / "a.mov", stored, rotation=degrees, mirrored=True)), noise(3))


@pytest.mark.parametrize(("aspect", "axis"), [(Fraction(2), 2), (Fraction(1, 2), 1)])
def test_pixels_that_are_not_square_are_made_so(aspect, axis, tmp_path, write_video, noise, assert_frames):
    assert_frames(Trajectories.load(write_video(tmp_path / "a.mp4", noise(3), aspect=aspect)), noise(3).repeat(2, axis))


def test_older_containers_are_read_and_unknown_ones_named(tmp_path, write_video):
    frames = np.broadcast_to(np.arange(40, 200, 16, dtype=np.uint8)[:, None, None, None], (10, 32, 48, 3))
    codecs = {"a.flv": "flv", "b.mpg": "mpeg1video", "c.ts": "libx264", "d.wmv": "wmv2"}
    for name, codec in codecs.items():
        write_video(tmp_path / name, frames, codec=(codec, "yuv420p", {}), rate=25)
    (tmp_path / "e.mxf").write_bytes(b"x")
    with pytest.warns(UserWarning, match=r"1 videos or images were left out for their type \(e.mxf\)"):
        data = Trajectories.load(tmp_path)
    assert [episode.source for episode in data.episodes] == list(codecs)
    np.testing.assert_allclose([episode.observations for episode in data.episodes], [frames] * 4, atol=4)
    np.save(tmp_path / "states.npy", np.arange(6.0).reshape(3, 2))
    with pytest.warns(UserWarning, match="5 videos or images were left out"):
        assert Trajectories.load(tmp_path).observation_shape == (2,)


@pytest.mark.parametrize(
    ("shape", "rate", "option"), [((16, 32, 3), 30, {"resize": (16, 20)}), ((32, 40, 3), 60, {"frames_per_step": 1})]
)
def test_videos_of_other_proportions_or_rates_need_an_option(shape, rate, option, tmp_path, write_video, noise):
    write_video(tmp_path / "a.mkv", noise(3), rate=30)
    write_video(tmp_path / "b.mp4", noise(3, shape), rate=rate)
    with pytest.raises(InputError, match=f"b.mp4: .*`{min(option)}`"):
        Trajectories.load(tmp_path)
    assert len(Trajectories.load(tmp_path, **option)) == 4


@pytest.mark.parametrize(
    "names",
    [
        [f"{1700000000.25 + step / 10:.6f}" for step in range(25)],
        [f"t{step / 4:g}" for step in range(25)],
        [f"{step / 10:.1f}" for step in range(25)],
        [f"{1700000000 + step // 4}_{step % 4 * 250_000_000 + 1234}" for step in range(25)],
        [f"{9.5 + step / 4}_camera0" for step in range(25)],
        [f"center_2020_01_01_12_00_{step * 80 // 1000:02}_{step * 80 % 1000:03}" for step in range(25)],
        [f"frame{step}_action{step * 7 % 3}" for step in range(25)],
    ],
    ids=lambda names: names[1],
)
def test_frames_named_by_time_are_one_episode_in_order(names, tmp_path, noise, assert_frames):
    for name, frame in zip(names, noise(25), strict=True):
        Image.fromarray(frame).save(tmp_path / f"{name}.png")
    assert_frames(Trajectories.load(tmp_path), noise(25))


def test_episodes_and_frames_that_a_point_parts_are_not_times(tmp_path, write_images, noise, assert_frames):
    for episode in (1, 2):
        write_images(tmp_path, noise(12, seed=episode), f"{episode}.{{}}.png")
    assert_frames(Trajectories.load(tmp_path), noise(12, seed=1), noise(12, seed=2))


@pytest.mark.parametrize("kind", ["png", "tif", "mkv"])
def test_depth_keeps_its_range_or_is_refused(kind, tmp_path, write_images, write_video, noise, assert_frames):
    levels = noise(3, (16, 20, 1))
    depth = 800 + 2 * levels.astype(np.float32 if kind == "tif" else np.uint16)
    if kind == "mkv":
        write_video(tmp_path / "depth.mkv", depth, codec=("ffv1", "gray16le", {}))
    else:
        write_images(tmp_path, depth, f"{{}}.{kind}")
    with pytest.raises(InputError, match="`value_range`"):
        Trajectories.load(tmp_path)
    data = Trajectories.load(tmp_path, value_range=(800, 1310))
    for found in (data, Trajectories.load(tmp_path, like=data)):
        assert_frames(found, levels)


def test_depth_that_uses_little_of_its_range_is_named(tmp_path, write_images, noise):
    data = Trajectories.load(write_images(tmp_path, 40 * noise(9, (16, 20, 1)).astype(np.uint16)))
    assert "`value_range`" in data.survey.account()


@pytest.mark.parametrize("lit", [[9], [9, 10, 11], [5, 7, 9, 11]])
def test_a_flash_is_no_cut(lit, tmp_path, write_images, forage):
    first, second = sorted(forage.episodes, key=len)[-2:]
    frames = np.concatenate([first.observations, second.observations])
    frames[lit] = 255
    with pytest.warns(UserWarning, match="1 cuts"):
        data = Trajectories.load(write_images(tmp_path, frames))
    assert [len(episode) for episode in data.episodes] == [len(first), len(second)]


def test_a_burst_of_scrolling_is_no_cut(tmp_path, write_images, noise):
    scenery = noise(1, (8, 60, 3))[0].repeat(8, 0).repeat(8, 1)
    lefts = np.cumsum([12 * (step % 10 == 9) for step in range(40)] + [200] + [0] * 9)
    frames = np.stack([scenery[:, left : left + 64] for left in lefts])
    for step, frame in enumerate(frames):
        frame[30:36, step : step + 6] = 255
    with pytest.warns(UserWarning, match="1 cuts"):
        assert [episode.first_frame for episode in Trajectories.load(write_images(tmp_path, frames)).episodes] == [
            0,
            40,
        ]


def test_an_images_rotation_is_applied(tmp_path, noise, assert_frames):
    exif = Image.Exif()
    exif[0x0112] = 6  # To be turned clockwise.
    for index, frame in enumerate(noise(2)):
        Image.fromarray(np.rot90(frame)).save(tmp_path / f"{index}.png", exif=exif)
    assert_frames(Trajectories.load(tmp_path), noise(2))


def test_greyscale_keeps_one_channel_unless_there_is_colour(tmp_path, write_video, write_images, noise, assert_frames):
    grey = noise(3, (16, 20, 1))
    assert_frames(Trajectories.load(write_video(tmp_path / "a.mkv", grey, codec=("ffv1", "gray", {}))), grey)
    assert_frames(Trajectories.load(write_images(tmp_path / "8", grey)), grey)
    assert_frames(Trajectories.load(write_images(tmp_path / "16", grey.astype(np.uint16) * 257)), grey)
    write_video(tmp_path / "b.mkv", noise(3))
    assert_frames(Trajectories.load(tmp_path, pattern="*.mkv"), grey.repeat(3, 3), noise(3))


def test_transparent_pixels_are_black(tmp_path, write_video, write_images, noise, assert_frames):
    frames = noise(3, (16, 20, 4))
    frames[..., 3] = 255 * (frames[..., 3] > 99)
    for path in (
        write_video(tmp_path / "a.mov", frames, codec=("png", "rgba", {})),
        write_images(tmp_path / "b", frames),
    ):
        assert_frames(Trajectories.load(path), frames[..., :3] * (frames[..., 3:] > 0))


def test_crop_resize_and_skip_are_applied_and_remembered(tmp_path, write_video, noise, assert_frames):
    screen = noise(8, (50, 60, 3))
    screen[:, 3:35, 7:47] = noise(8).repeat(2, 1).repeat(2, 2)
    path = write_video(tmp_path / "screen.mkv", screen)
    data = Trajectories.load(path, crop=(3, 7, 32, 40), resize=(16, 20), frame_skip=3, frames_per_step=1.5)
    assert_frames(data, noise(8)[::3])
    assert (data.capture.frame_skip, data.capture.action_repeat) == (3, 2)
    data.save(tmp_path / "data")
    for again in (
        Trajectories.load(tmp_path / "data", frame_skip=3, frames_per_step=1.5),
        Trajectories.load(path, like=data),
    ):
        assert_frames(again, noise(8)[::3])
        assert again.capture == data.capture
    for options in ({"frame_skip": 2}, {"crop": (0, 0, 16, 16)}):
        with pytest.raises(InputError, match="converting the original"):
            Trajectories.load(tmp_path / "data", **options)


@pytest.mark.parametrize(("size", "shrunk"), [((256, 256), (64, 64)), ((400, 600), (64, 96)), ((95, 33), (95, 33))])
def test_large_frames_shrink_by_default(size, shrunk, tmp_path, write_images, noise):
    frames = noise(2, (4, 4, 3)).repeat(100, 1).repeat(150, 2)[:, : size[0], : size[1]]
    assert Trajectories.load(write_images(tmp_path, frames)).observation_shape == (*shrunk, 3)


@pytest.mark.parametrize("held", [1, 4])
def test_resets_in_one_long_h264_video_end_episodes(held, tmp_path, write_video, forage):
    episodes = forage.episodes[:5]
    frames = np.concatenate([episode.observations for episode in episodes]).repeat(held, 0)
    path = write_video(tmp_path / "long.mp4", frames, codec=H264)
    with pytest.warns(UserWarning) as caught:
        data, whole = (Trajectories.load(path, frames_per_step=held, cut_threshold=t) for t in (3, 0))
    assert [len(episode) for episode in data.episodes] == [len(episode) for episode in episodes]
    assert any("4 cuts" in str(warning.message) for warning in caught)
    assert len(whole.episodes) == 1


def test_a_reset_in_the_midst_of_fast_movement_ends_an_episode(tmp_path, write_images):
    columns = [0, 1, 2, 3, 5, 8, 13, 19, 25, 31, 37, 43, 49, 55, 61, 67, 73] * 2
    frames = np.zeros((len(columns), 16, 96, 3), np.uint8)
    for frame, column in zip(frames, columns, strict=True):
        frame[4:12, column : column + 8] = 255
    with pytest.warns(UserWarning, match="1 cuts"):
        assert [episode.first_frame for episode in Trajectories.load(write_images(tmp_path, frames)).episodes] == [
            0,
            17,
        ]


def test_a_step_among_turns_is_no_cut(tmp_path, write_images):
    frames = np.full((90, 64, 64, 3), 60, np.uint8)
    for index, left in enumerate(np.repeat([28, 32, 36, 32, 28, 24], 15)):
        frames[index, 30:35, left : left + 5, 1] = 200
        frames[index, 30 + 4 * (index % 2), left + 2] = 255
    assert len(Trajectories.load(write_images(tmp_path, frames))) == 89


def test_held_pictures_need_frames_per_step(tmp_path, write_video, noise, assert_frames):
    path = write_video(tmp_path / "held.mkv", noise(12).repeat(3, 0))
    with pytest.raises(InputError, match="`frames_per_step` as 3"):
        Trajectories.load(path)
    assert_frames(Trajectories.load(path, frames_per_step=3), noise(12))
    assert_frames(Trajectories.load(path, frames_per_step=1), noise(12).repeat(3, 0))
    with pytest.raises(InputError, match=r"held for 2\.5"):
        Trajectories.load(write_video(path, noise(20).repeat([2, 3] * 10, 0)))


def test_the_frames_that_moviepy_loses_end_episodes(tmp_path, write_video, noise, assert_frames):
    frames = noise(37)
    frames[[24, 29, 34]] = frames[[23, 28, 33]]  # As in RecordVideo's files at 10 frames a second.
    with pytest.warns(UserWarning, match=r"3 frames were lost.*fps=32"):
        data = Trajectories.load(write_video(tmp_path / "rl-video-episode-0.mp4", frames))
    assert_frames(data, frames[:24], frames[25:29], frames[30:34], frames[35:])
    assert [episode.first_frame for episode in data.episodes] == [0, 25, 30, 35]


def test_gaps_in_time_end_episodes(tmp_path, write_video, write_images, noise, assert_frames):
    video = write_video(tmp_path / "lag.mp4", noise(6), times=[0, 1, 2, 9, 10, 11])
    folder = write_images(tmp_path / "frames", noise(7)[[0, 1, 2, 6, 3, 4, 5]])
    (folder / "frame3.png").unlink()
    write_images(tmp_path / "clock", noise(6)[:3], "2020-01-01 12.00.0{}.png")
    write_images(tmp_path / "clock", noise(6)[3:], "2020-01-01 12.10.0{}.png")
    for path in (video, folder, tmp_path / "clock"):
        with pytest.warns(UserWarning, match=r"1 gaps in time.*at frame 3"):
            assert_frames(Trajectories.load(path), *np.split(noise(6), 2))
        assert_frames(Trajectories.load(path, cut_threshold=0), noise(6))


@pytest.mark.parametrize("files", [1, 30])
def test_memory_does_not_grow_with_the_recordings(files, tmp_path, write_video, noise, monkeypatch):
    frames = noise(900, (64, 64, 3))
    for index, part in enumerate(np.split(frames, files)):
        write_video(tmp_path / f"{index}.avi", part[..., ::-1], codec=("rawvideo", "bgr24", {}))
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 2**19)
    monkeypatch.setattr(store, "SHARD_BYTES", 2**19)
    monkeypatch.setattr("latent_actions.data.episode.BLOCK_VALUES", 2**17)
    tracemalloc.start()
    data = Trajectories.load(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frames.nbytes / 3
    np.testing.assert_array_equal(np.concatenate([e.observations for e in data.episodes]), frames[..., ::-1])
