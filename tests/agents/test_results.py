"""A run's returns are not shown as better or surer than they are."""

import pytest

from latent_actions.agents.evaluation.returns import Evaluation
from latent_actions.agents.runs.results import Result, caveats


@pytest.mark.parametrize(
    ("means", "words"),
    [
        ({"demonstrator": 20, "decoded": 10, "fine-tuned": 11}, []),
        ({"demonstrator": 20, "decoded": -10}, ["worse than random"]),
        ({"demonstrator": 20, "decoded": 1}, ["not clearly better"]),
        ({"decoded": 10}, []),
    ],
)
def test_the_caveats(means, words):
    results = {
        name: Result({"mean": mean, "interval": [mean - 1, mean + 1], "episodes": 9}, None)
        for name, mean in {"random": 0, **means}.items()
    }
    assert all(word in caveat for word, caveat in zip(words, caveats(results), strict=True))


def test_a_single_episode_has_no_interval():
    once = Evaluation((3.0,), (5,))
    assert str(once) == "3.00 in a single episode"
    (caveat,) = caveats(dict.fromkeys(("random", "decoded"), Result(once.summary(), None)))
    assert "too few" in caveat
