"""State logs, imitation's trajectories, D4RL's files and LeRobot's datasets."""

import io
import json

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces
from PIL import Image

from latent_actions import InputError, Trajectories
from latent_actions.agents.runs.inputs import read_inputs
from latent_actions.agents.runs.settings import RunSettings

pytestmark = pytest.mark.filterwarnings("error")
LOG = "episode,x,speed,action\n0,0.5,1,1\n0,1.5,2,0\n0,2.5,3,1\n1,3.5,4,2\n1,4.5,5,0\n"
EPISODES = [([[0.5, 1], [1.5, 2], [2.5, 3]], [1, 0]), ([[3.5, 4], [4.5, 5]], [2])]


def contents(data):
    return [(episode.observations.tolist(), episode.actions.tolist()) for episode in data.episodes]


@pytest.fixture
def load_text(tmp_path):
    def through_a_file(text, encoding="utf-8", **options):
        (tmp_path / "log.csv").write_bytes(text.encode(encoding))
        return Trajectories.load(tmp_path / "log.csv", **options)

    return through_a_file


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (LOG, "utf-8-sig"),
        (LOG.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        (LOG.replace(",", ";").replace(".", ","), "cp1252"),
        ("Cart log, by Ann\n" + LOG.upper().replace(",", ";").replace(".", ",").replace("\n", "\n;;;\n"), "ascii"),
        (LOG.replace("0.5", '"0,5"').replace("1.5", '"1,50"'), "ascii"),
        ("# " + LOG.replace(",", "   "), "ascii"),
        (
            "done, x, speed, act\nFalse, .5, 1, 1\n  \nFalse, 1.5, 2, 0\nTrue, 2.5, 3, \n, 3.5, 4, 2\n, 4.5, 5, 0",
            "ascii",
        ),
        ("Run 3,,,\n\n" + LOG.replace(",", ", ") + ",,,\n", "ascii"),
        ("".join(f"{row - 1 if row else ''},{line}\n" for row, line in enumerate(LOG.split())), "ascii"),
        (LOG.replace("episode,x,speed", "Episode ID,obs[0],obs[1]"), "ascii"),
        (LOG.replace("3,1\n", "3,\n"), "ascii"),
        (LOG.replace("episode,x,speed,action", "Episode No.,x (m),speed (m/s),Action (0-2)"), "ascii"),
        ("Run,State,,Out\n" + LOG, "ascii"),
        ("Cart, by Ann, Ben, Cy, and Di\n" + LOG, "ascii"),
        ("Done?;x;speed;act\nFALSCH;,5;1;1\nno;1,5;2;0\nWAHR;2,5;3;1\n;3,5;4;2\nYes;4,5;5;0", "ascii"),
        ('done,obs,action\n0,"(.5, 1)",1\n0,"(1.5, 2)",0\n1,"(2.5, 3)",1\n0,"(3.5, 4)",2\n0,"(4.5, 5)",0', "ascii"),
        ('done,obs,action\n,"[.5, 1]",1\nFalse,[1.5 2],0\nTrue,[2.5 3],1\n,[3.5  4.],2\n,[ 4.5 5e0],0', "ascii"),
        ("time,obs_10,obs_9,act\n0,1,.5,1\n.1,2,1.5,0\n.2,3,2.5,1\n0,4,3.5,2\n.1,5,4.5,0", "ascii"),
    ],
)
def test_a_state_log_as_people_save_it(text, encoding, load_text):
    assert contents(load_text(text, encoding)) == EPISODES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LOG.replace("1.5", "1.5O"), "Row 1 has '1.5O' under `x`"),
        (LOG.replace("1.5", ""), "Row 1 has no finite number under `x`"),
        (LOG.replace("\n1,4.5", "\n,4.5"), "Row 4 has no `episode`"),
        (LOG.replace("1.5,", ""), "Line 3 has 3 cells under 4 names"),
        (LOG.replace("speed", "x"), "two columns named x"),
        (LOG.replace(",2\n", ",left\n"), "'left' under `action`.*`action_names`"),
        (LOG.split("\n", 1)[1], "no heading"),
        ("x;y\n1,500;2\n2,500;3\n", "decimals or thousands"),
        ("step,x\n2,0\n1,1\n0,2\n", "sort them by `step`"),
        ("env,step,x\n0,0,0\n1,0,1\n0,1,2\n1,1,3\n", "sort them by `env`, then `step`"),
        ("episode,step,action\n0,0,1\n0,1,1\n", "give the file as `labelled`"),
    ],
)
def test_a_wrong_state_log_is_refused_with_its_cause(text, cause, load_text):
    with pytest.raises(InputError, match=f"log.csv.*{cause}"):
        load_text(text)


def test_actions_and_bookkeeping_are_never_observations(load_text):
    text = "step,x,action_throttle,action_steering,expert_action,note,next_x\n0,1,.5,.25,9,a,2\n1,2,,,9,b,3\n"
    with pytest.warns(UserWarning, match="Not used: expert_action, note\\."):
        data = load_text(text)
    np.testing.assert_equal(contents(data), [([[1], [2], [3]], [[0.5, 0.25], [np.nan, np.nan]])])


def test_columns_that_hold_no_measurement_are_passed_over(load_text):
    text = "No.,x,image,day,notes,spare,success,action\n7,1,01.png,12.03.24,2nd try,,0,1\n8,2,02.png,12.03.24,,,1,0\n"
    with pytest.warns(UserWarning, match="Not used: No\\., day, image, notes, spare\\."):
        assert contents(load_text(text)) == [([[1], [2]], [1])]


def test_columns_are_chosen_and_actions_named(load_text):
    with pytest.warns(UserWarning, match="Not used: y\\."):
        data = load_text("x,y,z,action\n1,2,3,Right\n4,5,6,left\n", keys=["z", "x"], action_names=["left", "right"])
    assert contents(data) == [([[3, 1], [6, 4]], [1])]


def test_actions_may_be_named_like_truth_values(load_text):
    data = load_text("x,action,done\n1,yes,no\n2,no,no\n3,no,no\n", action_names=["Yes", "No"])
    assert contents(data) == [([[1], [2], [3]], [0, 1])]


@pytest.mark.parametrize("time", ["{}", "2020-01-01 12:00:0{}.5"])
def test_missing_rows_end_an_episode(time, load_text):
    text = "time,x\n" + "".join(f"{time.format(step)},{step}\n" for step in (0, 1, 2, 5, 6))
    with pytest.warns(UserWarning, match=r"1 gaps in time.*log.csv at row 3"):
        assert [len(episode) for episode in load_text(text).episodes] == [2, 1]


def test_roles_name_columns_and_a_quoted_cell_stays_as_typed(load_text):
    text = "Run,x,speed,steer,gas\na,.5,1,.5,1\na,1.5,2,0,0\nb,2,3,0,1\nb,3,4,0,0\n"
    data = load_text(text, roles={"episode": "Run", "actions": "gas,steer"})
    assert contents(data) == [([[0.5, 1], [1.5, 2]], [[1, 0.5]]), ([[2, 3], [3, 4]], [[1, 0]])]
    with pytest.raises(InputError, match="'left, then up'"):
        load_text('x,action\n1,"left, then up"\n2,stay\n', action_names=["stay"])


def test_the_files_of_a_folder_may_order_their_columns_differently(tmp_path):
    (tmp_path / "1.csv").write_text("x,speed,action\n0.5,1,1\n1.5,2,0\n2.5,3,1\n")
    pq.write_table(pa.table({"action": [2, 0], "speed": [4, 5], "x": [3.5, 4.5]}), tmp_path / "2.parquet")
    assert contents(Trajectories.load(tmp_path)) == EPISODES
    np.save(tmp_path / "other.npy", np.arange(3))
    assert len(Trajectories.load(tmp_path)) == 2


def test_a_second_state_log_is_a_labelled_recording_and_no_label_file(tmp_path):
    (tmp_path / "all.csv").write_text(LOG)
    (tmp_path / "few.csv").write_text("episode,step,speed,x,action\n0,0,8,7,1\n0,1,9,6,0\n")
    *_, labelled = read_inputs(RunSettings.of({"data": tmp_path / "all.csv", "labelled": tmp_path / "few.csv"}))
    assert contents(labelled) == [([[7, 8], [6, 9]], [1])]


@pytest.mark.parametrize("name", ["data-00000-of-00001.arrow", "train.parquet"])
def test_imitations_trajectories(name, tmp_path):
    observations, actions = zip(*EPISODES, strict=True)
    others = {"infos": [["{}"] * 2, ["{}"]], "terminal": [True, False], "rews": [[1.0, 2.0], [3.0]]}
    table = pa.table({"obs": observations, "acts": actions, **others})
    if name.endswith("arrow"):
        for file in (name, "cache-0123.arrow"):
            with pa.ipc.new_stream(tmp_path / file, table.schema) as stream:
                stream.write_table(table, 1)
    else:
        pq.write_table(table, tmp_path / name)
    data = Trajectories.load(tmp_path)
    assert contents(data) == EPISODES
    assert [(e.ending, e.rewards.tolist()) for e in data.episodes] == [("unknown", [1, 2]), ("truncated", [3])]


def test_imitations_terminal_is_a_termination_only_short_of_the_time_limit(load_arrays):
    arrays = {"obs": np.arange(11.0), "acts": np.zeros(8), "indices": [3, 5], "terminal": [True] * 3}
    assert [episode.ending for episode in load_arrays(arrays).episodes] == ["unknown", "terminated", "unknown"]


def test_d4rls_files(tmp_path):
    states, forces = np.arange(12.0).reshape(6, 2), np.linspace(-1, 1, 10, dtype=np.float32).reshape(5, 2)
    with h5py.File(tmp_path / "hopper.hdf5", "w") as file:
        file.update(observations=states[:-1], next_observations=states[[1, 5, 3, 4, 0]], actions=forces)
        file.update(rewards=np.ones((5, 1)), terminals=np.arange(5) == 1, timeouts=np.arange(5) == 4)
        file.update({"infos/qpos": states[:-1], "metadata/algorithm": "SAC", "metadata/policy/fc0/bias": np.ones(9)})
    with pytest.warns(UserWarning, match="Not used: infos/, metadata/\\."):
        data = Trajectories.load(tmp_path / "hopper.hdf5", action_space=spaces.Box(-1, 1, (2,)))
    expected = [(states[[0, 1, 5]], forces[:2]), (states[[2, 3, 4, 0]], forces[2:])]
    np.testing.assert_equal(contents(data), [(seen.tolist(), taken.tolist()) for seen, taken in expected])
    assert [episode.ending for episode in data.episodes] == ["terminated", "truncated"]


def png(frame):
    Image.fromarray(frame).save(file := io.BytesIO(), "PNG")
    return {"bytes": file.getvalue(), "path": "frame.png"}


@pytest.fixture(params=["v2.1", "v3.0"])
def lerobot(request, tmp_path, noise, write_video):
    """Episodes of three and four rows. The wrist's frames are the negatives of the top's."""
    frames, steps, episodes = noise(7), np.r_[:3, :4], np.repeat([0, 1], [3, 4])
    columns = {
        "observation.state": pa.FixedSizeListArray.from_arrays(np.arange(14, dtype="f"), 2),
        "observation.images.wrist": [png(255 - frame) for frame in frames],
        "action": [[row + 0.5, -row] for row in range(7)],
        "timestamp": steps / np.float32(10),
        "frame_index": steps,
        "episode_index": episodes,
    }
    table, top = pa.table(columns), "observation.images.top"
    kinds = {top: "video", **dict.fromkeys(columns, "float32"), "observation.images.wrist": "image"}
    info = {"codebase_version": request.param, "fps": 10, "chunks_size": 1000}
    for folder in ("data/chunk-000", "meta/episodes/chunk-000"):
        (tmp_path / folder).mkdir(parents=True)
    if request.param == "v2.1":
        info["video_path"] = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        for n in range(2):
            pq.write_table(table.filter(episodes == n), tmp_path / f"data/chunk-000/episode_00000{n}.parquet")
            write_video(tmp_path / f"videos/chunk-000/{top}/episode_00000{n}.mp4", frames[episodes == n])
    else:
        info["video_path"] = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
        pq.write_table(table, tmp_path / "data/chunk-000/file-000.parquet")
        write_video(tmp_path / f"videos/{top}/chunk-000/file-000.mp4", frames[[0, 1, 2, 0, 3, 4, 5, 6]])
        places = {"chunk_index": [0, 0], "file_index": [0, 0], "from_timestamp": [0, 0.4]}
        index = {"episode_index": [0, 1]} | {f"videos/{top}/{name}": value for name, value in places.items()}
        pq.write_table(pa.table(index), tmp_path / "meta/episodes/chunk-000/file-000.parquet")
    info["features"] = {name: {"dtype": kind} for name, kind in kinds.items()}
    (tmp_path / "meta/info.json").write_text(json.dumps(info))
    return tmp_path


def test_lerobots_cameras_and_states(lerobot, noise, assert_frames):
    with pytest.warns(UserWarning, match="Not used: observation.images.wrist, observation.state\\."):
        data = Trajectories.load(lerobot)
    assert_frames(data, *np.split(noise(7), [3]))
    assert data.actions.tolist() == [[row + 0.5, -row] for row in (0, 1, 3, 4, 5)]
    assert_frames(Trajectories.load(lerobot, keys="observation.images.wrist"), *np.split(255 - noise(7), [3]))
    assert_frames(Trajectories.load(lerobot, keys="observation.state"), *np.split(np.arange(14).reshape(7, 2), [3]))
    with pytest.raises(InputError, match="one camera, or any of the others"):
        Trajectories.load(lerobot, keys=["observation.state", "observation.images.top"])


def test_a_lerobot_video_that_is_too_short_is_named(lerobot, noise, write_video):
    write_video(max(lerobot.rglob("*.mp4")), noise(2))
    with pytest.raises(InputError, match=r"mp4: It has no frame at 0\.200 s"):
        Trajectories.load(lerobot)
