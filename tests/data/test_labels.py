"""Label files, and the commands that read and write them."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from latent_actions import LAPO, InputError, Trajectories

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


def test_other_encodings_are_not_guessed(labelled):
    with pytest.raises(InputError, match="save it as CSV in UTF-8"):
        labelled("file,step,action\n録画、1.mkv,0,1", "shift_jis")


@pytest.mark.parametrize(
    "text",
    [
        "episode,step,action,code\n0,0,2,5\n0,1,,5\n1,1,1,0\n1,3,0,0\n1,4,0,0",
        "0\t0\t2\r1\t1\t1\r1\t3\t0\r",
        "sep=;\nMy labels;;\n\n Action ;Frame;EPISODE;\n2,0;0,0;0;\n;;;\nMove_Left;1;1;\n0;3;1;\nN/A;2;1;\n",
        ',episode,step,action\n0,1.0,3.0,0.0\n1,"0","0","2"\n# checked\n,episode,step,action\n2,1,1,1\n3,1,1,1\n',
        'video,frame,action\n"A, B",0,2\nC:\\clips\\été.mkv,1,1\n' + unicodedata.normalize("NFD", "./été.MKV,3,0"),
    ],
    ids=["as label writes", "no heading", "spreadsheet", "pandas", "file names"],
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
    command(f"train --env {FORAGE} --data videos {options} --labelled true.csv {BRIEF} --out run")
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
    command(f"train --data videos --resize 16 16 --frames-per-step 2 --labelled steps {BRIEF} --out run")
    assert json.loads(Path("run/metrics.json").read_text())["decoder"]["labels"] == len(filmed)
