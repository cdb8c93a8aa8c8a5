import re
from pathlib import Path

import pytest

from latent_actions.agents.evaluation.scorecard import interquartile_mean
from latent_actions.agents.runs.settings import RunSettings
from latent_actions.agents.sweeps.folder import SweepFolder
from latent_actions.agents.sweeps.grid import read_grid
from latent_actions.agents.sweeps.schema import converted, flattened, schema
from latent_actions.agents.sweeps.table import aggregated

ENV = 'env = "LatentActions/PointMass-v0"\n'


@pytest.fixture
def cells(tmp_path):
    def read(text, seeds=()):
        (tmp_path / "grid.toml").write_bytes(text.encode())
        return read_grid(tmp_path / "grid.toml", seeds)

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


def test_every_setting_can_be_typed():
    for name, default in flattened({}).items():
        assert converted(name, "None" if default is None else default, Path()) == schema()[name].default
    assert schema()["seed"].default == RunSettings.seed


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


def test_seeds_get_a_student_interval_and_procgens_games_an_interquartile_mean():
    scores = {"maze": [0.1, 0.2, 0.3], "miner": [0.9]}
    runs = [{"env": g, "game": g, "status": "finished", "score": s} for g in scores for s in scores[g]]
    maze, miner, both = aggregated([*runs, {"env": "miner", "game": "miner", "status": "failed"}], ["env"])
    assert (maze["score"], maze["score_high"]) == pytest.approx((0.2, 0.2 + 4.303 * 0.1 / 3**0.5), abs=1e-3)
    assert miner == {"env": "miner", "runs": 2, "finished": 1, "failed": 1, "score": 0.9}
    assert (both["score"], [both["score_low"], both["score_high"]]) == interquartile_mean(list(scores.values()))
