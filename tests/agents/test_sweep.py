import json
import re
from cProfile import Profile
from dataclasses import asdict
from pathlib import Path

import pytest

from latent_actions.agents.evaluation.scorecard import interquartile_mean
from latent_actions.agents.runs.settings import RunSettings
from latent_actions.agents.sweeps.commands import COMMANDS, TRAIN
from latent_actions.agents.sweeps.folder import SweepFolder
from latent_actions.agents.sweeps.grid import read_grid
from latent_actions.agents.sweeps.table import aggregated
from latent_actions.errors import InputError

ENV = 'env = "LatentActions/PointMass-v0"\n'


@pytest.fixture
def cells(tmp_path):
    def read(text, seeds=()):
        (tmp_path / "grid.toml").write_bytes(text.encode())
        return read_grid(tmp_path / "grid.toml", seeds).cells

    return read


@pytest.fixture
def names(cells, tmp_path):
    """Places a grid in one and the same sweep."""

    def place(text):
        folder = SweepFolder.open_or_new(tmp_path / "out")
        found = folder.place(cells(ENV + text))
        folder.save()
        return found

    return place


def test_the_manuals_grid_crosses_its_variants_with_the_axes(cells, checkout):
    grid = cells(re.search(r"```toml\n(.*?)```", (checkout / "docs" / "sweeps.md").read_text(), re.DOTALL)[1])
    found = [(s.method, s.labels, s.lapo.n_codes if s.method == "lapo" else None) for s in (c.settings for c in grid)]
    assert len(found) == 2 * 3 * len(set(found))
    assert set(found) == {("lapo", 32, 8), ("lapo", 32, 16), ("bc", 32, None), ("ppo", None, None)}


def test_settings_are_named_as_flags_or_in_full_and_paths_start_from_the_grid(cells, tmp_path):
    text = (
        '\ufeffdata = "a/../videos"\r\nn-codes = 5\r\nlapo.beta = 1\nsteps = 1e5\nenv_kwargs = {a = 1, c = {d = 2}}\n'
    )
    (cell,) = cells(text + "[reading]\nresize = [32, 48]\n[axes]\nenv_kwargs.b = [true]")
    settings = cell.settings
    assert (settings.data, settings.steps, settings.reading.resize) == (tmp_path / "videos", 100_000, (32, 48))
    assert (settings.lapo.n_codes, settings.lapo.beta) == (5, 1.0)
    assert settings.env_kwargs == {"a": 1, "b": True, "c": {"d": 2}}


@pytest.mark.parametrize("kind", COMMANDS.values(), ids=COMMANDS)
def test_every_setting_can_be_typed(kind):
    defaults = kind.flattened(asdict(kind.kind(env="CartPole-v1")))
    assert list(defaults) == list(kind.types)
    for name, default in defaults.items():
        assert kind.converted(name, "None" if default is None else json.loads(json.dumps(default)), Path()) == default


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("steps", "3", 'steps is "3"; give a whole number or "None".'),
        ("steps", 1.5, "give a whole number"),
        ("lapo.beta", True, "beta is true; give a number."),
        ("temperature", float("nan"), "give a number"),
        ("finetune_policy", 1, "give true or false"),
        ("data", "", "give a path"),
        ("reading.resize", [64], "give a list of 2, each a whole number"),
        ("reading.resize", [[32, 32], [64, 64]], "move it under [axes]"),
        ("until", "Policy", 'give one of "data", "actions"'),
    ],
)
def test_a_value_of_another_type_is_not_coerced(name, value, words):
    with pytest.raises(InputError, match=re.escape(words)):
        TRAIN.converted(name, value, Path())


def test_a_setting_that_a_stored_sweep_lacks_is_at_its_default(names, cells, checkout, tmp_path, monkeypatch):
    stored = json.loads((checkout / "tests/fixtures/format-1/sweep/sweep.json").read_text())
    (run,) = stored["runs"].values()
    run["settings"] = {"env": "CartPole-v1", "labels": 32, "history": 1}
    (tmp_path / "sweep.json").write_text(json.dumps(stored))
    (run,) = SweepFolder.open_or_new(tmp_path).runs.values()
    assert run["settings"] == cells('env = "CartPole-v1"\nlabels = 32\nhistory = 1')[0].identity

    assert names("") == ["seed=0"]
    assert list(SweepFolder.open_or_new(tmp_path / "out").runs["seed=0"]["settings"]) == list(TRAIN.types)
    monkeypatch.setitem(RunSettings.__init__.__kwdefaults__, "explore_steps", 7)
    assert names("") == ["explore_steps=7,seed=0"]


def test_seeds_on_the_command_line_replace_all_others(cells):
    grid = cells(ENV + "axes.seed = [0, 1]\n[variants.a]\n[variants.b]\nseed = 3", seeds=[7])
    assert [str(cell) for cell in grid] == ["a, seed=7", "b, seed=7"]


def test_a_grid_can_be_rearranged_and_keep_its_runs(names):
    assert names("labels = 32\naxes.seed = [0, 1]") == ["seed=0", "seed=1"]
    assert names("[axes]\nseed = [1]\nlabels = [64, 32]") == ["labels=64,seed=1", "seed=1"]
    assert names("labels = 32\n[variants.ours]\n[variants.bc]\nmethod = 'bc'") == ["seed=0", "bc,seed=0"]
    assert names("labels = 16") == ["labels=16,seed=0"]
    assert names("labels = 32\nfinetune_steps = 1_000_000") == ["seed=0"]
    assert names("labels = 32\nfinetune_steps = 1") == ["finetune_steps=1,seed=0"]
    assert names("labels = 32\naxes.finetune_steps = [1_000_000, 2]") == ["seed=0", "finetune_steps=2,seed=0"]


def test_values_that_make_one_name_get_two_folders(names):
    found = names("axes.env_kwargs.level = ['a/b', 'a:b', 'A/B', '" + "x" * 300 + "']")
    assert len({name.lower() for name in found}) == 4
    assert all("/" not in name and len(name) < 200 for name in found)


def test_a_users_class_makes_a_plain_folder_name(names):
    assert names("axes.env_kwargs.model = ['my_models:Mine']") == ["env_kwargs.model=my_models_Mine,seed=0"]


def test_seeds_get_a_student_interval_and_procgens_games_an_interquartile_mean():
    scores = {"maze": [0.1, 0.2, 0.3], "miner": [0.9]}
    runs = [{"env": g, "game": g, "status": "finished", "score": s} for g in scores for s in scores[g]]
    maze, miner, both = aggregated(
        [*runs, {"env": "miner", "game": "miner", "status": "failed"}], ["env"], TRAIN.figures
    )
    assert (maze["score"], maze["score_high"]) == pytest.approx((0.2, 0.2 + 4.303 * 0.1 / 3**0.5), abs=1e-3)
    assert miner == {"env": "miner", "runs": 2, "finished": 1, "failed": 1, "score": 0.9}
    assert (both["score"], [both["score_low"], both["score_high"]]) == interquartile_mean(list(scores.values()))


@pytest.mark.parametrize("change", ["labels = 16", "finetune_steps = 1", "finetune_steps = 1_000_000"])
def test_placing_a_changed_grid_takes_a_fixed_amount_of_work_for_each_cell(change, cells, tmp_path):
    def calls(count):
        folder = SweepFolder(tmp_path)
        folder.place(cells(f"{ENV}axes.seed = {list(range(count))}"))
        changed = cells(f"{ENV}{change}\naxes.seed = {list(range(count))}")
        with Profile() as profile:
            folder.place(changed)
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(100) <= 10.2 * calls(10)
