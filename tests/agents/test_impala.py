"""State dicts of the IMPALA network, as Procgen's other code bases save them."""

import argparse

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from latent_actions import InputError
from latent_actions.agents import evaluate, load_agent, load_demonstrator
from latent_actions.envs import collect

MAZE = "LatentActions/Procgen-maze-v0"


class Theirs(nn.Module):
    """With `joined`, the value is the head's last output, and the head is registered first and last."""

    def __init__(self, joined=False, widths=(4, 8, 8), frames=1):
        super().__init__()
        head = nn.Linear(32, 15 + joined)
        if joined:
            self.first = head
        sizes = zip((3 * frames, *widths), widths, strict=False)
        self.stages = nn.ModuleList(
            nn.ModuleList(nn.Conv2d(n_out if i else n_in, n_out, 3, padding=1) for i in range(5))
            for n_in, n_out in sizes
        )
        self.fc, self.critic, self.actor = nn.Linear(64 * widths[-1], 32), None if joined else nn.Linear(32, 1), head

    def forward(self, frames):
        x = torch.tensor(frames).permute(0, 3, 1, 2) / 255
        for first, a, b, c, d in self.stages:
            x = F.max_pool2d(first(x), 3, 2, 1)
            x = x + b(a(x.relu()).relu())
            x = x + d(c(x.relu()).relu())
        return self.actor(self.fc(x.flatten(1).relu()).relu())[:, :15]


@pytest.mark.parametrize("joined", [False, True])
def test_it_gives_their_logits(joined, tmp_path):
    theirs, frames = Theirs(joined), np.random.default_rng(0).integers(256, size=(3, 64, 64, 3), dtype=np.uint8)
    whole = {"model": theirs.state_dict(), "optimizer": torch.optim.Adam(theirs.parameters()).state_dict(), "step": 3}
    torch.save(theirs.state_dict() if joined else whole, tmp_path / "agent.pt", _use_new_zipfile_serialization=joined)
    found = load_demonstrator(tmp_path / "agent.pt").preferences(frames, [{}] * 3)
    np.testing.assert_allclose(found, theirs(frames).log_softmax(1).detach(), atol=1e-5)


def test_it_is_recorded_and_evaluated_on_procgen_alone(tmp_path, command):
    theirs, short = Theirs(), {"max_episode_steps": 4}
    torch.save(theirs.state_dict(), path := tmp_path / "agent.pth")
    episode = collect(MAZE, 4, policy=load_demonstrator(path), epsilon=0, env_kwargs=short).episodes[0]
    assert episode.actions.tolist() == theirs(episode.observations[:-1]).argmax(1).tolist()
    assert len(evaluate(load_agent(path), MAZE, 2, env_kwargs=short).returns) == 2
    assert "(3, 64, 64)" in command("evaluate agent.pth --env CartPole-v1", status=1).err


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda: {"model": Theirs().state_dict(), "arguments": argparse.Namespace()}, "is not unpickled"),
        (lambda: {"model": Theirs().state_dict(), "target": Theirs().state_dict()}, "holds 2 networks"),
        (lambda: Theirs(frames=4).state_dict(), r"\(4, 12, 3, 3\) in place of \(4, 3, 3, 3\)"),
        (lambda: Theirs(widths=(4, 8)).state_dict(), "10 convolutions"),
        (lambda: Theirs().state_dict() | nn.Sequential(nn.LayerNorm(32)).state_dict(), "an entry '0.weight'"),
    ],
)
def test_any_other_file_is_refused_with_the_cause(content, words, tmp_path):
    torch.save(content(), tmp_path / "agent.pt")
    with pytest.raises(InputError, match=words):
        load_demonstrator(tmp_path / "agent.pt")
