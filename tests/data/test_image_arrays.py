"""Arrays of images that are not plain uint8: other ranges of values, and stacks."""

import numpy as np
import pytest

from latent_actions import InputError, Trajectories
from latent_actions.data import limits


@pytest.mark.parametrize("stray", [1.0000001, 1.01, -1e-7])
def test_a_value_just_outside_the_unit_range_changes_nothing_else(stray, load_arrays, noise, assert_frames):
    frames = noise(3)
    frames[1, 0, 0] = 255 * (stray > 0)
    floats = (frames / 255).astype(np.float32)
    floats[1, 0, 0] = stray
    assert_frames(load_arrays({"obs": floats}), frames)
    assert_frames(Trajectories.from_episodes([floats]), frames)


@pytest.mark.parametrize(("near", "far"), [(2.6, 2.9), (-1.0, 1.0), (np.uint16(800), np.uint16(1000))])
def test_other_ranges_need_the_option_and_keep_it(near, far, load_arrays, noise, assert_frames, tmp_path):
    mask = noise(3, (16, 16, 1)) > 127
    arrays = {"obs": np.where(mask, far, near)[..., 0]}
    with pytest.raises(InputError, match=f"run from {near:g} to {far:g}.*`value_range`"):
        load_arrays(arrays)
    with pytest.raises(InputError, match="`value_range`"):
        Trajectories.from_episodes([arrays["obs"]])
    load_arrays(arrays, value_range=(near, far)).save(tmp_path / "data")
    data = Trajectories.load(tmp_path / "data")
    assert_frames(data, 255 * mask)
    assert_frames(load_arrays(arrays, like=data), 255 * mask)
    np.testing.assert_array_equal(data.capture.observe(arrays["obs"]), 255 * mask)
    with pytest.raises(InputError, match="converting the original"):
        Trajectories.load(tmp_path / "data", value_range=(0, 9))


@pytest.mark.parametrize("form", [lambda x: x, lambda x: np.moveaxis(x, -1, 2) / np.float32(255)])
def test_stacks_of_colour_frames_are_images_with_a_history(form, load_arrays, noise, assert_frames):
    frames = noise(9)
    stacks = form(np.stack([frames[t : t + 4] for t in range(6)]))
    for data in (Trajectories.from_episodes([stacks]), load_arrays({"obs": stacks})):
        assert_frames(data, frames[3:])
        assert (data.preprocessing.history, data.preprocessing.image_size) == (4, (16, 20))


def test_several_views_are_not_taken_for_a_stack(load_arrays, noise):
    views = noise(6, (2, 16, 16, 3))
    with pytest.raises(InputError, match="not a stack of the latest frames"):
        Trajectories.from_episodes([views])
    with pytest.raises(InputError, match="not a stack of the latest frames"):
        load_arrays({"obs": views, "actions": np.arange(6)})


@pytest.mark.parametrize("shape", [(20, 20), (20, 20, 3), (3, 20, 20)])
def test_the_limit_on_a_frame_holds_for_arrays(shape, load_arrays, noise, monkeypatch):
    monkeypatch.setattr(limits, "MOST_PIXELS", 399)
    with pytest.raises(InputError, match="20×20 is above the limit"):
        load_arrays({"obs": noise(2, shape)})
