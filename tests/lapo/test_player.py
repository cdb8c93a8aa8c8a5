from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import dijkstra
from torch.nn import functional as F

from latent_actions import LAPO, Trajectories
from latent_actions.lapo.model import learned_by
from latent_actions.lapo.policies.player.grid import Grid
from latent_actions.lapo.policies.player.routes import distances

MOVES = np.array([[0, 2], [0, -2], [2, 0], [-2, 0]])


def chase(episodes, seed, epsilon):
    """A white square makes for a red one on a background that differs in every episode."""
    rng, observations, actions = np.random.default_rng(seed), [], []
    for _ in range(episodes):
        ground, (player, goal) = rng.integers(0, 90, (24, 28, 3), np.uint8), rng.integers(2, [22, 26], (2, 2))
        frames, taken = [], []
        while len(frames) < 2 or (len(frames) < 10 and abs(player - goal).max() > 2):
            frames.append(ground.copy())
            for (row, column), colour in ((goal, (255, 0, 0)), (player, 255)):
                frames[-1][row - 1 : row + 2, column - 1 : column + 2] = colour
            taken.append(rng.integers(4) if rng.random() < epsilon else (MOVES @ (goal - player)).argmax())
            player = np.clip(player + MOVES[taken[-1]], 1, [22, 26])
        observations.append(np.array(frames))
        actions.append(np.array(taken[:-1]))
    return Trajectories.from_episodes(observations, actions)


@pytest.fixture(scope="module")
def model(training_seed):
    data = chase(500, 0, 0.3)
    settings = {"action_steps": 12, "batch_size": 8, "policy_steps": 160, "policy_batch_size": 32, "width": 64}
    model = LAPO(seed=training_seed, device="cpu", dynamics="sprite", restarts=1, **settings).learn(
        data.without_actions()
    )
    return model.learn_decoder(data.keep_labels(64), head="code")


@pytest.mark.learning
def test_the_policy_learns_where_to_go_and_sheds_the_demonstrators_noise(model, frames_of):
    test = chase(80, 1, 0)
    greedy = model.predict(frames_of(test), deterministic=True)[0]
    assert (greedy == test.actions).mean() > 0.8
    torch.manual_seed(0)
    assert (model.predict(frames_of(test))[0] == greedy).mean() > 0.88  # The demonstrator's own share is 0.775.


def test_both_policies_come_back_from_a_file(model, frames_of, tmp_path):
    model.save(tmp_path)
    loaded, frames = LAPO.load(tmp_path, device="cpu"), frames_of(chase(10, 2, 0))
    assert learned_by(loaded).latent_policy.network == "player"
    np.testing.assert_array_equal(*(one.predict(frames, deterministic=True)[0] for one in (loaded, model)))


def test_the_centred_network_can_be_asked_for(barely_trained, tmp_path):
    barely_trained(chase(20, 0, 0.3), network="centred", action_steps=1, policy_steps=1, batch_size=2).save(tmp_path)
    assert type(learned_by(LAPO.load(tmp_path)).latent_policy.trunk).__name__ == "CentredBackbone"


def test_the_players_surroundings_meet_the_cells_alike_wherever_it_is():
    scene, positions = torch.rand(1, 2, 24, 28), torch.tensor([[9, 10], [12, 13], [14, 19]])
    images = torch.cat([scene.roll(tuple((position - positions[0]).tolist()), (2, 3)) for position in positions])
    grid = Grid.at(positions, 24, 28)
    blocks = F.pixel_unshuffle(grid.aligned(images), 4)[:, :, 1:, 1:].permute(0, 2, 3, 1)
    for cells in (blocks, grid.insides(images[:, :1])):
        near, inside = grid.around(cells, 3)
        assert inside.all() and (near == near[0]).all()
    assert near[0, 4, 10] == scene[0, 0, 9, 10]


def test_distances_are_those_of_the_shortest_paths():
    rng, cells = np.random.default_rng(0), np.indices((5, 7)).reshape(2, -1).T
    costs, prices = rng.exponential(size=35) ** 2, rng.uniform(0, 30, 35)
    adjacent = abs(cells[:, None] - cells).sum(2) == 1
    expected = (prices[:, None] + dijkstra(adjacent * (costs[:, None] + costs) / 2)).min(0)
    found = distances(torch.tensor(prices).view(1, 5, 7), torch.tensor(costs).view(1, 5, 7), rounds=4)
    assert found.flatten().numpy() == pytest.approx(expected)


@pytest.mark.learning
def test_auto_decodes_the_features_where_the_codes_lose_much(model, tmp_path):
    data = chase(60, 3, 0.3)
    model.save(tmp_path)
    model = LAPO.load(tmp_path, device="cpu")
    model.settings = replace(model.settings, policy_steps=2)
    learned_by(model).dynamics.networks.codes.count.fill_(1)
    model.learn_decoder(data.keep_labels(128), head="auto")
    assert (model.infer_actions(data) == data.actions).mean() > 0.9
