import re

import pytest
from stable_baselines3 import PPO

from latent_actions import Trajectories
from latent_actions.agents import evaluate


@pytest.mark.learning
def test_the_readmes_own_recording_trains_an_agent(checkout, command, no_report, training_seed):
    blocks = re.findall(r"```python\n(.*?)```", (checkout / "README.md").read_text(), re.DOTALL)
    exec(next(block for block in blocks if "np.savez" in block).replace("30_000", "2_000"), {})
    assert (Trajectories.load("mine.npz").actions == -1).all()
    brief = "--restarts 1 --n-codes 4 --action-steps 100 --policy-steps 200 --width 64 --finetune-steps 0 --episodes 1"
    brief += " --explore-steps 64"
    command(f"train --env CartPole-v1 --data mine.npz --seed {training_seed} --out run {brief}")
    assert evaluate(PPO.load("run/agent.zip", device="cpu"), "CartPole-v1", 3).mean > 200
