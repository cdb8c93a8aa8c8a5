import numpy as np
import pytest
import torch

from latent_actions import LAPO, Trajectories
from latent_actions.lapo.dynamics.free_form.vq_vae import Quantiser
from latent_actions.lapo.dynamics.mixture.density import Mixture
from latent_actions.lapo.dynamics.mixture.limits import Limits
from latent_actions.lapo.dynamics.mixture.model import MixtureModel
from latent_actions.lapo.dynamics.mixture.regrouping import regroup
from latent_actions.lapo.model import learned_by
from latent_actions.nn.layers import zeroed


def regrouped(centres):
    """Regroup codes at `centres` on data whose true effects are -1 and 1."""
    generator = torch.Generator().manual_seed(0)
    state = torch.randn(4000, 1, generator=generator)
    change = torch.randint(2, (4000, 1), generator=generator) * 2 - 1 + 0.05 * torch.randn(4000, 1, generator=generator)
    torch.manual_seed(0)
    mixture = Mixture(1, 1, capacity=6)
    with torch.no_grad():
        mixture.count.fill_(len(centres))
        mixture.offsets[: len(centres), 0] = torch.tensor(centres)
        mixture.covariance.fill_(0.05**2)
        mixture.prior.weight.zero_()
        mixture.prior.bias.zero_()
    regroup(mixture, state, change, settled=True, split=True)
    return sorted(mixture.experts(state).mean(0)[:, 0].tolist())


@pytest.mark.parametrize(
    "centres",
    [[-1.0, 1.0], [-1.02, -0.98, 1.0], [-1.0, 1.0, 7.0], [0.0]],
    ids=["right already", "copies merge", "an unused code goes", "a code that hides two splits"],
)
def test_regrouping_ends_with_one_code_for_each_action(centres):
    assert regrouped(centres) == pytest.approx([-1, 1], abs=0.03)


@pytest.mark.learning
def test_graded_actions_are_found_beside_constant_and_binary_dimensions(training_seed):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 10_000)
    actions = np.where(rng.random(10_000) < 0.3, rng.integers(5, size=10_000), np.digitize(x, [-1, -0.3, 0.3, 1]))

    def observe(x):
        return np.column_stack([1000 * x, np.full_like(x, 7), x > 0])

    pairs = np.stack([observe(x), observe(x + 0.02 * np.sin(2 * x) + 0.005 * (actions - 2))], 1)
    data = Trajectories.from_episodes(pairs, actions[:, None])
    model = LAPO(seed=training_seed, device="cpu", n_codes=8, action_steps=600)
    codes = model.learn_actions(data).label(data)
    table = np.histogram2d(codes, actions, [np.arange(17), np.arange(6)])[0] / len(codes)
    assert (table.sum(1) > 0.005).sum() == 5
    assert table.max(1).sum() > 0.95  # The state alone tells 0.76.


def test_the_quantiser_follows_its_inputs_and_revives_dead_entries():
    torch.manual_seed(0)
    quantiser = Quantiser(size=2, codebooks=2, n_codes=3)
    for values in ([-1.0, 0.0, 1.0], [5.0, 6.0, 7.0]):
        for _ in range(1500):
            vectors = torch.tensor(values)[torch.randint(3, (32, 2))]
            quantiser.update(vectors)
    grid = torch.cartesian_prod(torch.tensor(values), torch.tensor(values))
    quantised, codes = quantiser(grid)
    assert torch.allclose(quantised, grid, atol=0.05)
    assert len(codes.unique()) == 9


@pytest.mark.parametrize(
    ("found", "runs"),
    [(["right", "swapped", "right"], 2), (["right", "other", "right"], 3), (["one"] * 3, 3), (["right"] * 5, 3)],
)
@pytest.mark.learning
def test_restarts_end_once_most_of_them_agree(found, runs, cart_pole_model, cart_pole, monkeypatch):
    begun = []

    def learn(model, trainer, name, frames, restart, labels):
        begun.append(restart)
        model.load_state_dict(known.state_dict())
        mixture = model.mixture
        if found[restart] == "swapped":
            for part in (mixture.slopes, mixture.offsets, mixture.prior.weight, mixture.prior.bias):
                part.data[[0, 1]] = part.data[[1, 0]]
        elif found[restart] == "other":
            mixture.prior.bias.data[0] = 1e4
        elif found[restart] == "one":
            mixture.count.fill_(1)
        zeroed(model.correction[-1])

    known = learned_by(cart_pole_model).dynamics
    monkeypatch.setattr(MixtureModel, "fit", learn)
    monkeypatch.setattr(MixtureModel, "finish", lambda *_: None)
    LAPO(device="cpu", restarts=len(found), n_codes=6).learn_actions(cart_pole)
    assert len(begun) == runs


@pytest.mark.learning
def test_graded_actions_are_told_apart_below_a_top_speed_and_guessed_at_it(training_seed):
    rng = np.random.default_rng(0)
    speed = rng.uniform(-1.15, 1.15, 3000).clip(-1, 1)
    actions = np.where(rng.random(3000) < 0.3, rng.integers(3, size=3000), 2 * (speed > 0))
    pairs = np.stack([speed, (speed + 0.1 * (actions - 1)).clip(-1, 1)], 1)[..., None]
    data = Trajectories.from_episodes(pairs, actions[:, None])
    model = LAPO(seed=training_seed, device="cpu", n_codes=6, action_steps=600).learn_actions(data)
    table = np.histogram2d(model.label(data), actions, [np.arange(7), np.arange(4)])[0] / len(actions)
    assert min(table.max(0).sum(), table.max(1).sum()) > 0.96  # At the top speed, pushing on and coasting are alike.


def test_a_value_that_an_action_sets_is_no_limit():
    generator = torch.Generator().manual_seed(0)
    before = torch.rand(1000, 2, generator=generator)
    after = before + 0.05 * torch.randn(1000, 2, generator=generator)
    after[:, 0], after[::5, 1] = after[:, 0].clamp(max=0.95), 2
    (limits := Limits(2)).fit(before, after)
    assert limits.bounds.isfinite().tolist() == [[False, False], [True, False]]
