"""Label files, and the commands that read and write them."""

import csv
import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from latent_actions import LAPO, InputError, Trajectories
from latent_actions.data.label_files import write_labels
from tests.toy import toy_sizes  # noqa: F401

NAMES = ("stay", "move left", "right")
EXPECTED = [2, -1, -1, -1, -1, 1, -1, 0]
FORAGE = "LatentActions/Forage-v0"
BRIEF = "--restarts 1 --n-codes 4 --action-steps 2 --policy-steps 2 --episodes 1 --finetune-steps 0 --device cpu"


@pytest.fixture(scope="module")
def clips(tmp_path_factory, write_video, noise):
    folder = tmp_path_factory.mktemp("clips")
    for name in ("a, b.mkv", "été.mkv"):
        write_video(folder / name, noise(5))
    return folder


@pytest.fixture
def labelled(clips, tmp_path):
    def load(text, encoding="utf-8", source=clips, **options):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return Trajectories.load(source, labelled=tmp_path / "labels.csv", **{"action_names": NAMES} | options)

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding, labelled):
    text = "file;step;action\r\na, b.mkv;0;right\r\nété.mkv;1;move left\r\nété.mkv;3;stay\r\n"
    assert labelled(text, encoding).actions.tolist() == EXPECTED


@pytest.mark.parametrize("name", ["録画1", "Ü1", "동영상"])
def test_a_short_utf_8_file_is_not_taken_for_windows_1252(name, labelled, tmp_path):
    np.save(tmp_path / f"{name}.npy", np.zeros((6, 1)))
    text = "file,frame,action\n" + "".join(f"{name}.npy,{step},{step % 3}\n" for step in range(5))
    assert labelled(text, source=tmp_path / f"{name}.npy").actions.tolist() == [0, 1, 2, 0, 1]


@pytest.mark.parametrize(
    "text",
    [
        "episode,step,action,code\n0,0,2,5\n0,1,,5\n1,1,1,0\n1,3,0,0\n1,4,0,0",
        ";;\r0;0;2\r1;1;1\r1;3;0\r",
        "0\t0\t2\r1\t1\t1\r1\t3\t0\r",
        "Video Name;Frame No.;Action\na, b;0;2\nété;1;1\nété;3;0\n",
        "sep=;\nMy labels;;\n\n Action ;Frame;EPISODE;\n2,0;0,0;0;\n;;;\nMove_Left;1;1;\n0;3;1;\nN/A;2;1;\n",
        ',episode,step,action\n0,1.0,3.0,0.0\n1,"0","0","2"\n# checked\n,episode,step,action\n2,1,1,1\n3,1,1,1\n',
        'video,frame,action\n"A, B",0,2\nC:\\clips\\été.mkv,1,1\n' + unicodedata.normalize("NFD", "./été.MKV,3,0"),
    ],
    ids=["as label writes", "a blank row and no heading", "no heading", "names", "spreadsheet", "pandas", "file names"],
)
def test_the_ways_people_write_labels(text, labelled):
    assert labelled(text).actions.tolist() == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no heading"),
        ("PK\3\4\0\0", "not a text file"),
        ("episode,step,action\n", "no labels"),
        ("episode,step,action\n0,5,1", "Line 2 is for step 5, off the end of episode 0"),
        ("episode,step,action\n2,0,1", "Line 2 is for episode 2"),
        ("episode,step,action\n0,-1,1", "Line 2 has the step '-1'"),
        ("episode,step,action\n0,0.5,1", "whole number"),
        ("episode,step,action\n0,1.000,1", "units or thousands"),
        ('episode,step,action\n0,0,1\n0,"12,000",1', "step 12000, off the end"),
        ("episode,step,action\n0,1,000,1", "more cells"),
        ("episode,step,action\n0,0,1\n,1,1", "Line 3 has the episode ''"),
        ("episode,step,action\n0,0,3", "from 0 to 2"),
        ("episode,step,action\n0,0,jump", "use one of stay"),
        ("episode,step,action\n0,0,1\n0,0,2", "Lines 2 and 3"),
        ("file,step,action\nother.mkv,0,1", "do not have"),
        ("step,action\n0,1", "`file` column"),
    ],
)
def test_bad_labels_name_the_file_and_the_line(text, cause, labelled):
    with pytest.raises(InputError, match=f"labels.csv: .*{cause}"):
        labelled(text)


@pytest.mark.parametrize(("name", "encoding"), [("видео", "cp1251"), ("录像", "gbk"), ("録画、", "shift_jis")])
def test_an_unknown_name_in_a_code_page_is_met_with_the_encoding(name, encoding, labelled):
    with pytest.raises(InputError, match=r"read in the encoding \S+, so save the labels in UTF-8"):
        labelled(f"file,step,action\n{name}.mkv,0,1", encoding)


def test_every_name_stays_text_and_reads_back(tmp_path, write_images, noise):
    names = [
        "=1+1",
        "'=1+1",
        "@SUM(1)",
        "-1",
        "a",
        " a",
        "a ",
        "A",
        "b/c",
        "b\\c",
        "d\re",
        "d\ne",
        '"f"',
        "#g",
        "\udcff",
    ]
    for name in names:
        write_images(tmp_path / "frames" / name, noise(2))
    data, path = Trajectories.load(tmp_path / "frames"), tmp_path / "labels.csv"
    write_labels(path, data, np.zeros(len(names), int), np.arange(len(names)))
    with path.open(newline="", encoding="utf-8") as file:
        assert not any(row[0].startswith(("=", "@")) for row in csv.reader(file))
    data.save(tmp_path / "data")
    for source in ("frames", "data"):
        assert Trajectories.load(tmp_path / source, labelled=path).actions.tolist() == list(range(len(names)))


@pytest.mark.parametrize(
    "space",
    [spaces.Box(-1, 1, (2, 2)), spaces.Box(-2, 2, (1,)), spaces.MultiDiscrete([3, 4]), spaces.MultiBinary(3)],
    ids=str,
)
def test_actions_of_several_numbers_read_back(space, clips, tmp_path):
    data, path = Trajectories.load(clips), tmp_path / "labels.csv"
    space.seed(0)
    actions = np.array([space.sample().ravel() for _ in range(len(data))])
    actions[0] = -1 if isinstance(space, spaces.Box) else 0
    write_labels(path, data, None, actions)
    assert path.read_text(encoding="utf-8").startswith("file,step,action_0,")
    data.save(tmp_path / "data")
    for source, given in ((clips, None), (clips, space), (tmp_path / "data", space)):
        found = Trajectories.load(source, labelled=path, action_space=given)
        np.testing.assert_array_equal(found.actions, actions)
        assert found.labelled.all() and found.action_space == given


def test_continuous_labels_may_be_few_and_are_averaged_over_a_skip(labelled):
    text = "episode;frame;Action[1];Action[0]\n0;0;1;0,5\n0;1;0;−0,25\n0;2;;\n1;3;-1;-1\n"
    data = labelled(text, action_names=(), frame_skip=2)
    assert data.labelled.tolist() == [True, False, False, True]
    assert data.actions[data.labelled].tolist() == [[0.125, 0.5], [-1, -1]]


@pytest.mark.parametrize(
    ("space", "rows", "cause"),
    [
        (spaces.Box(-1, 1, (2,)), "0;0;0;0\n0;1;0;1.5", "Line 3: Part 1 .* outside its bounds of -1 and 1"),
        (spaces.Box(0, 9, (2,)), "0;0;-0.9;1", "Line 2: .*normalised to ±1"),
        (spaces.Box(-1, 1, (3,)), "0;0;0;0", "2 column.*action_0 to action_2"),
        (spaces.Discrete(3), "0;0;0;0", "2 column.*one, named action"),
        (spaces.MultiBinary(2), "0;0;0;2", "Line 2: Part 1 .* only 2 options"),
        (spaces.MultiDiscrete([3, 3]), "0;0;0.5;2", "Line 2 has the action 0.5, 2; give indices"),
        (None, "0;0;-1;1", "decimal points if they are continuous"),
        (None, "0;0;0.5;", "Line 2 has no action_1"),
        (None, "0;0;1,500;2", "may mark decimals or thousands"),
        (None, "0;0;inf;2", "plain number"),
    ],
)
def test_actions_that_the_space_does_not_hold_are_named(space, rows, cause, labelled):
    with pytest.raises(InputError, match=f"labels.csv: .*{cause}"):
        labelled(f"episode;step;action_0;action_1\n{rows}", action_names=(), action_space=space)


def test_names_need_their_order(labelled):
    with pytest.raises(InputError, match="`action_names`"):
        labelled("episode,step,action\n0,0,left", action_names=())


def test_steps_count_the_sources_frames_across_a_skip(labelled):
    with pytest.warns(UserWarning, match="1 transitions span frames with different labels"):
        data = labelled("episode,step,action\n0,1,2\n0,2,1\n0,3,1\n1,2,0\n1,3,1", frame_skip=2)
    assert data.actions.tolist() == [2, 1, -1, -1]


def test_episode_numbers_that_differ_from_the_files_own_are_refused(labelled, tmp_path, write_video, noise):
    for number in (0, 1, 8):
        write_video(tmp_path / "videos" / f"rl-video-episode-{number}.mp4", noise(3))
    with pytest.raises(InputError, match="`file` column"):
        labelled("episode,step,action\n1,0,1", source=tmp_path / "videos")


@pytest.fixture
def filmed(forage, write_video, tmp_path):
    """One video of three episodes at twice the size, with each step held for two frames, and all of its labels."""
    episodes = forage.episodes[:3]
    frames = np.concatenate([episode.observations for episode in episodes])
    write_video(tmp_path / "videos" / "play, 1.mp4", frames.repeat(2, 0).repeat(2, 1).repeat(2, 2))
    actions = np.concatenate([np.append(episode.actions, -1) for episode in episodes])
    rows = "".join(f'"play, 1.mp4",{2 * step},{action}\n' for step, action in enumerate(actions))
    (tmp_path / "true.csv").write_text("file,step,action\n" + rows)
    return Trajectories(episodes)


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("format", ["native", "minari"])
def test_convert_cuts_resizes_skips_and_labels(format, filmed, command, assert_frames):
    line = f"convert videos --resize 64 64 --frames-per-step 2 --labelled true.csv --format {format} --out data"
    outcome = command(line)
    assert "2 cuts" in outcome.err
    assert f"{len(filmed)} transitions in 3 episodes" in outcome.out
    data = Trajectories.load("data")
    assert_frames(data, *(episode.observations for episode in filmed.episodes))
    np.testing.assert_array_equal(data.actions, filmed.actions)
    assert "--force" in command(line, status=1).err
    Path("true.csv").write_text("file,step,action\nother.mp4,0,1")
    assert "other.mp4" in command(f"{line} --force", status=1).err
    assert len(Trajectories.load("data")) == len(filmed)
    command(f"{line} --out new", status=1)
    assert not Path("new").exists()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_train_and_label_read_videos_the_same_way(filmed, command):
    options = "--crop 0 0 96 128 --resize 24 32 --frames-per-step 2"
    command(f"train --env {FORAGE} --data videos {options} --labelled true.csv --action-shift 0 {BRIEF} --out run")
    assert json.loads(Path("run/metrics.json").read_text())["decoder"]["labels"] == len(filmed)
    command("evaluate run --episodes 1")
    command("label run videos --out inferred.csv")
    assert Path("inferred.csv").read_text().startswith('file,step,action,code\n"play, 1.mp4",0,')
    model = LAPO.load("run")
    data = Trajectories.load("videos", like=model, labelled="inferred.csv")
    assert data.observation_shape == (24, 32, 3)
    np.testing.assert_array_equal(data.actions, model.infer_actions(data))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_separate_labelled_recordings_are_taken_as_the_data_was(filmed, command):
    filmed.save("steps")
    command(
        f"train --data videos --resize 16 16 --frames-per-step 2 --labelled steps --action-shift 0 {BRIEF} --out run"
    )
    assert json.loads(Path("run/metrics.json").read_text())["decoder"]["labels"] == len(filmed)
