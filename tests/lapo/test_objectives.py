import math

import pytest
import torch

from latent_actions.lapo import objectives


def test_problem_1_is_the_expected_squared_error_plus_beta_times_the_entropy():
    logits = torch.tensor([[0.25, 0.75]]).log()
    errors = objectives.squared_error(torch.tensor([[[3.0, 3.0], [1.0, 3.0]]]), torch.ones(1, 2))
    loss = objectives.problem_1(objectives.expected_error(logits, errors), logits, beta=0.5)
    entropy = -0.25 * math.log(0.25) - 0.75 * math.log(0.75)
    assert loss.item() == pytest.approx(0.25 * 4 + 0.75 * 2 + 0.5 * entropy)


def test_gumbel_samples_are_one_hot_follow_the_posterior_and_pass_gradients():
    torch.manual_seed(0)
    logits = torch.tensor([0.25, 0.75]).log().requires_grad_()
    samples = objectives.gumbel_sample(logits.expand(4000, 2))
    torch.testing.assert_close(samples, samples.round())
    assert samples[:, 1].mean().item() == pytest.approx(0.75, abs=0.03)
    samples[:, 1].sum().backward()
    assert logits.grad[1] > 0 > logits.grad[0]
