import numpy as np
import pytest
import torch
from scipy import ndimage

from latent_actions import LAPO, Trajectories, diagnose
from latent_actions.lapo.dynamics.sprite.camera import scroll_between
from latent_actions.lapo.dynamics.sprite.clips import once_each
from latent_actions.lapo.dynamics.sprite.pushes import Pushes, modes
from latent_actions.lapo.model import learned_by
from latent_actions.nn.pixels import crop, paste, shift

PUSHES = np.array([[0, 0], [0, 1.5], [0, -1.5], [1.5, 0], [-1.5, 0], [0, 0]])
REST, FIRE = 0, 5


def texture(rng, size):
    return 0.3 + 0.25 * ndimage.gaussian_filter(rng.normal(size=size), 1.0, mode="wrap")


def shooter(episodes, seed):
    """Grey 24 x 32 frames. The player has momentum and can fire, and the camera follows it sideways."""
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[:24, :32]
    observations, actions = [], []
    for _ in range(episodes):
        ground, position, velocity = texture(rng, (24, 32)), np.array([rng.uniform(9, 14), 0]), np.zeros(2)
        frames, taken = [], [REST]
        while len(frames) < 14 and 3 < position[0] < 20:
            frame = ndimage.shift(ground, (0, -position[1]), order=1, mode="grid-wrap")
            body = np.clip(2.5 - np.hypot(rows - position[0], columns - 16), 0, 1)
            shot = (abs(rows - position[0]) < 1.5) & (abs(columns - 24) < 2) & (taken[-1] == FIRE)
            frames.append(np.where(shot, 0.9, frame + body * (1 - frame)))
            taken.append(rng.integers(len(PUSHES)))
            velocity = 0.5 * velocity + PUSHES[taken[-1]]
            position = position + velocity
        observations.append((255 * np.clip(frames, 0, 1)).astype(np.uint8)[..., None])
        actions.append(np.array(taken[1:-1]))
    return Trajectories.from_episodes(observations, actions)


@pytest.fixture(scope="module")
def games():
    return shooter(150, 0), shooter(40, 1)


@pytest.fixture(scope="module")
def model(games, training_seed):
    return LAPO(seed=training_seed, device="cpu", dynamics="sprite", restarts=1, action_steps=80, policy_steps=2).learn(
        games[0]
    )


@pytest.mark.learning
def test_pushes_and_firing_get_codes_despite_momentum_and_a_scrolling_camera(model, games):
    training, test = games
    right = model.learn_decoder(training.keep_labels(128), head="code").infer_actions(test) == test.actions
    assert right.mean() > 0.9
    assert min(right[test.actions == action].mean() for action in (REST, FIRE)) > 0.8
    assert len(np.unique(model.label(test))) <= len(PUSHES) + 2


@pytest.mark.learning
def test_the_features_decode_too_and_survive_a_file(model, games, tmp_path):
    training, test = games
    model.learn_decoder(training.keep_labels(128), head="features", videos=test).save(tmp_path)
    guesses = LAPO.load(tmp_path, device="cpu").infer_actions(test)
    np.testing.assert_array_equal(guesses, model.infer_actions(test))
    assert (guesses == test.actions).mean() > 0.9


@pytest.mark.learning
def test_the_inferred_code_predicts_the_next_frame_best(model, games):
    window, actions = learned_by(model).dynamics.windows(games[1])[np.arange(64)], learned_by(model).dynamics
    with torch.no_grad():
        errors, codes = actions.errors(window)[:, : int(actions.networks.codes.count)], actions.infer(window).codes
    assert (errors.argmin(1) == codes).float().mean() > 0.8
    assert errors.amin(1).mean() < 0.5 * actions.units.change(window).square().mean()


def test_a_scroll_is_measured_to_a_fraction_of_a_pixel():
    rng = np.random.default_rng(0)
    scrolls, scene = rng.uniform(-6, 6, (16, 2)), texture(rng, (64, 64))
    after = torch.tensor(np.array([ndimage.shift(scene, s, mode="grid-wrap") for s in scrolls]))[:, None].float()
    before = torch.tensor(scene).float().expand_as(after)
    assert scroll_between(before, after).numpy() == pytest.approx(scrolls, abs=0.1)
    assert (shift(before, torch.tensor(scrolls).float()) - after)[..., 8:-8, 8:-8].abs().mean() < 0.01


@pytest.mark.parametrize("momentum", [0.0, 0.6])
def test_a_demonstrator_that_repeats_itself_is_not_taken_for_momentum(momentum):
    rng, velocity, push, displacements = np.random.default_rng(0), np.zeros(2), np.zeros(2), []
    for _ in range(3000):
        push = rng.integers(-1, 2, 2) if rng.random() < 0.3 else push
        velocity = momentum * velocity + 2 * push
        displacements.append(velocity + rng.normal(0, 0.05, 2))
    steps, pushes = torch.tensor(np.array(displacements)).float().unfold(0, 2, 1).mT, Pushes()
    pushes.start(steps)
    assert pushes.momentum.tolist() == pytest.approx([momentum] * 2, abs=0.06)
    assert len(modes(pushes(steps).detach() / 0.3, 16)) == 9


def test_pasting_undoes_cropping_at_the_edge_too():
    images, centres = torch.rand(2, 3, 8, 10), torch.tensor([[0, 9], [4, 5]])
    patches = crop(images, centres, 5)
    assert torch.equal(patches[:, :, 2, 2], images[[0, 1], :, centres[:, 0], centres[:, 1]])
    assert torch.equal(paste(images, centres, patches), images)
    assert (paste(images, centres, patches + 1) != images).sum((1, 2, 3)).tolist() == [27, 75]


def test_overlapping_clips_share_the_work():
    clips, seen = torch.tensor([[0, 1, 2], [1, 2, 3], [7, 7, 8], [7, 8, 9]]), []
    assert torch.equal(once_each(lambda keys: seen.append(len(keys)) or 2 * keys[:, 0], clips[..., None]), 2 * clips)
    assert seen == [7]


def test_sharing_frames_and_leaving_out_features_change_no_code(model, games):
    frames, actions, rows = learned_by(model).dynamics.windows(games[1]), learned_by(model).dynamics, np.arange(100)
    with torch.no_grad():
        plain, shared, brief = (
            actions.infer(frames[rows]),
            actions.read(frames, rows),
            actions.read(frames, rows, features=False),
        )
    torch.testing.assert_close(shared.features, plain.features, atol=1e-4, rtol=0)
    assert plain.codes.tolist() == shared.codes.tolist() == brief.codes.tolist()


@pytest.mark.parametrize("shape", [(5, 7, 1), (130, 40, 4)])
def test_a_still_film_of_any_size_gives_one_code_and_finite_features(shape):
    still = Trajectories.from_episodes([np.full((41, *shape), 90, np.uint8)])
    model = LAPO(device="cpu", restarts=1, action_steps=1, batch_size=2).learn_actions(still)
    assert len(set(model.label(still))) == 1
    assert np.isfinite(model.embed(still)).all()


@pytest.mark.learning
def test_the_diagnosis_judges_what_the_player_did(model, games):
    measured = diagnose(model, games[1].without_actions()).measurements
    assert measured.improvement > 0.8
    assert measured.unclear < 0.5
