import pytest
import torch

from latent_actions.data.preprocessing import Preprocessing
from latent_actions.training.threads import threads_for


@pytest.mark.parametrize(("shape", "threads"), [((4,), 1), ((1000,), 3), ((16, 16, 3), 3)])
def test_short_vectors_get_one_thread_and_the_rest_are_given_back(shape, threads):
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with pytest.raises(KeyboardInterrupt), threads_for(Preprocessing.for_observations(shape, 1)):
            inside = torch.get_num_threads()
            raise KeyboardInterrupt
        assert (inside, torch.get_num_threads()) == (threads, 3)
    finally:
        torch.set_num_threads(before)
