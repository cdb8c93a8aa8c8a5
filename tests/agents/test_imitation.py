import json
from dataclasses import replace
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, TD3
from stable_baselines3.common.env_util import make_vec_env

from latent_actions import InputError, Trajectories
from latent_actions.agents import ImitationReward, LatentPolicy, RefreshRewards, evaluate, train
from latent_actions.agents.imitation import playing
from latent_actions.agents.imitation.choosing import reward_for
from latent_actions.agents.imitation.distance import Distance, Visits, likeness
from latent_actions.agents.imitation.playing import Played
from latent_actions.agents.imitation.recorded import Recorded, endings_of
from latent_actions.agents.imitation.success import SuccessLasts
from latent_actions.agents.runs.behaviour import behaviour_lines, behaviour_verdict
from latent_actions.agents.runs.reaching import unreachable
from latent_actions.agents.runs.rewards import recorded_returns
from latent_actions.agents.sb3.validation import History, KeepBest, gain
from latent_actions.data import Episode, Preprocessing
from latent_actions.envs import collect
from latent_actions.lapo.actor import Actor, ActorConfig
from latent_actions.spaces import action_spec
from tests.toy import shrink

LENGTH = 20


class Slider(gym.Env):
    """A point on a line that should go to 1. It has no reward, and falls off at `edge`."""

    observation_space = spaces.Box(-9, 9, (1,))

    def __init__(self, discrete=False, edge=-9.0, speed=0.1):
        self.action_space = spaces.Discrete(3, start=-1) if discrete else spaces.Box(-1, 1, (1,))
        self.edge, self.speed = edge, speed

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = self.np_random.uniform(-0.1, 0.1, 1), 0
        return self.position.astype(np.float32), {}

    def step(self, action):
        self.position, self.steps = self.position + self.speed * np.ravel(action), self.steps + 1
        ended, arrived = bool(self.position[0] < self.edge), bool(abs(self.position[0] - 1) < 0.25)
        return self.position.astype(np.float32), 0.0, ended, self.steps == LENGTH and not ended, {"is_success": arrived}


def slides(discrete=False, direction=1, count=5, **settings):
    def act(observation):
        push = np.clip(10 * (direction - observation), -1, 1)
        return int(push.round()[0]) if discrete else push

    noise = {"epsilon": 0} if discrete else {"noise": 0}
    data = [collect(Slider(discrete, **settings), LENGTH, policy=act, seed=seed, **noise) for seed in range(count)]
    return Trajectories([one.episodes[0] for one in data], action_space=data[0].action_space)


def untrained(space):
    torch.manual_seed(0)
    spec = action_spec(space)
    return Actor(ActorConfig(Preprocessing((1,)), spec, spec.size, network="mlp", width=8))


def after_random_play(recordings, **settings):
    env, rng = (
        ImitationReward(make_vec_env(lambda: Slider(**settings), 16, seed=0), recordings),
        np.random.default_rng(0),
    )
    env.reset()
    for _ in range(150):
        env.step(rng.uniform(-1, 1, (16, 1)))
    return env


def first_episode(env, push):
    env.reset()
    rewards, done = [], False
    while not done:
        _, reward, (done, *_), infos = env.step(np.full((16, 1), push))
        rewards.append(reward[0])
    assert infos[0]["original_reward"] == 0
    return np.array(rewards)


def test_moving_as_the_recordings_do_is_rewarded():
    env = after_random_play(slides())
    along, against = first_episode(env, 1.0)[:8], first_episode(env, -1.0)[:8]
    assert 0 <= against.mean() < along.mean() - 0.3 and along.max() <= 1


def test_an_ending_is_worth_much_if_the_recordings_end_so_and_otherwise_nothing():
    staying = first_episode(after_random_play(slides(), edge=-0.5), -1.0)
    falling = first_episode(after_random_play(slides(direction=-1, edge=-0.5), edge=-0.5), -1.0)
    assert staying[-1] < 1 and falling[-1] > 10 * falling[:-1].max()


def test_a_plain_algorithms_buffer_is_kept_up_to_date():
    env = ImitationReward(make_vec_env(Slider, 8, seed=0), slides())
    agent = TD3("MlpPolicy", env, learning_starts=10_000, buffer_size=400, seed=0).learn(512, RefreshRewards())
    # The buffer has wrapped round, and the last step was stored after the refresh.
    np.testing.assert_allclose(np.roll(agent.replay_buffer.rewards, -14, 0), env.rewards(np.arange(14, 64))[1], 1e-5)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ImitationReward(Slider(), slides()), "wraps a VecEnv"),
        (lambda: ImitationReward(make_vec_env("CartPole-v1"), slides()), "matches the recordings"),
        (lambda: ImitationReward(make_vec_env(Slider), slides(), gamma=1), "gamma is 1"),
        (lambda: PPO("MlpPolicy", Slider()).learn(1, RefreshRewards()), "found no ImitationReward"),
    ],
)
def test_what_cannot_work_is_refused(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


@pytest.mark.learning
@pytest.mark.parametrize("algorithm", [TD3, DQN])
def test_a_clone_that_knows_nothing_arrives_with_no_labels_and_no_reward(algorithm, training_seed, monkeypatch):
    monkeypatch.setattr("latent_actions.agents.imitation.relabelling.FEWEST_UPDATES", 1)
    monkeypatch.setattr("latent_actions.agents.imitation.relabelling.LABEL_RATE", 1)
    monkeypatch.setattr("latent_actions.agents.sb3.off_policy.HANDOVER_UPDATES", 1)
    monkeypatch.setattr("latent_actions.agents.sb3.validation.ARRIVED", 0.85)
    discrete = algorithm is DQN
    env = ImitationReward(make_vec_env(lambda: Slider(discrete), 16, seed=0), slides(discrete).without_actions())
    options = {"critic_warmup_steps": 512, "validate_every": 1, "stop_early": True, "seed": training_seed}
    small = {"batch_size": 32, "learning_rate": 5e-3, "policy_kwargs": {"net_arch": [32], "averaging_rate": 0.1}}
    agent = LatentPolicy.into(algorithm, untrained(env.action_space), env, **options, **small)
    assert evaluate(agent, Slider(discrete), 8).success_rate == 0
    agent.learn(8000)
    assert agent.validations.stopped == "arrived" and agent.num_timesteps < 8000
    assert evaluate(agent, Slider(discrete), 8).success_rate > 0.8


def test_known_actions_are_never_relabelled(monkeypatch):
    monkeypatch.setattr("latent_actions.agents.imitation.relabelling.FEWEST_UPDATES", 1)
    data = slides().keep_labels(30)
    options = {"recordings": data, "validate_every": 0, "seed": 0}
    agent = LatentPolicy.into(TD3, untrained(data.action_space), make_vec_env(Slider, 16), **options)
    before, known = agent.training_state()[1]["labels/labels"].clone(), agent.recorded.data.labelled
    after = agent.learn(512).training_state()[1]["labels/labels"]
    np.testing.assert_allclose(after[known].cpu(), agent.recorded.data.actions[known], atol=1e-6)
    assert (after[~known] != before[~known]).all()


@pytest.mark.parametrize("count", [1, 5])
def test_the_distance_tells_standing_still_and_dying_early_from_playing_alike(count):
    recorded, others = Recorded(slides(count=count)), slides(count=9).episodes[5:]
    distance, read = Distance(recorded), recorded.reader(Slider.observation_space)

    def of(change, ended=False):
        return distance([Visits(read(change(one.observations[1:].copy())), ended) for one in others]).mean()

    alike, still, early = of(lambda states: states), of(lambda states: 0 * states), of(lambda states: states[:16], True)
    assert likeness(alike, still, distance.between_recordings) > 0.85 and still > early > alike + 0.05


def test_unmarked_episodes_ended_if_they_are_short_and_only_whole_ones_have_a_return():
    data = Trajectories(Episode(np.zeros((n + 1, 1), np.float32), rewards=np.ones(n)) for n in (9, 4, 2))
    assert endings_of(data) == [False, True, False]
    assert recorded_returns(data).returns == (9, 4) and recorded_returns(data.without_actions()) is None


@pytest.mark.parametrize(
    ("rewards", "ended", "shown", "reward"),
    [
        (np.zeros(50), True, [], "imitation"),
        (np.ones(50), False, [], "imitation"),
        (np.ones(50), True, [], "environment"),
        (np.arange(50.0), False, [], "environment"),
        (np.eye(50)[0], True, [], "both"),
        (np.zeros(50), False, [np.eye(50)[0]], "both"),
        (np.zeros(50), False, [np.arange(50.0)], "imitation"),
    ],
)
def test_the_reward_is_chosen_by_what_the_environments_says(rewards, ended, shown, reward):
    assert reward_for([Played([rewards], [ended], [False], [], 50)], shown, images=False) == reward


def test_recordings_that_the_environment_cannot_follow_are_named(cart_pole):
    far = Trajectories(replace(one, observations=one.observations + 5) for one in slides().episodes)
    assert "never come near" in unreachable(far, Slider())
    assert "Entry 0" in unreachable(slides(speed=0.4, direction=8, count=12), Slider(speed=0.04))
    assert unreachable(slides(), Slider()) is None
    rounded = Trajectories(replace(one, observations=one.observations.round(3)) for one in cart_pole.episodes)
    assert unreachable(rounded, gym.make("CartPole-v1")) is None


def test_a_run_with_no_reward_says_so_imitates_and_judges_the_behaviour(command, monkeypatch, tmp_path):
    shrink(monkeypatch.setattr)
    monkeypatch.setattr(playing, "LONGEST_EPISODE", LENGTH)
    monkeypatch.setattr("latent_actions.agents.runs.finetuning.STEPS", 320)
    slides().without_actions().save(tmp_path / "data")
    line = f"train --env {__name__}:Slider --data data --explore-steps 64 --episodes 4 --gamma 0.9 --out run"
    said = " ".join(command(line).out.split())
    assert "as the environment's is constant" in said and "success" in said and "TD3.load" in said
    assert "random play is 0 and other recordings are 1" in said and "than random play" not in said
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert metrics["behaviour"]["recordings"] < metrics["behaviour"]["random"]
    page, (verdict, _) = (tmp_path / "run" / "report.html").read_text(), behaviour_verdict(metrics)
    assert verdict in said and 0 < page.index(verdict) < page.index("Likeness")
    assert TD3.load(tmp_path / "run" / "agent.zip").gamma == 0.9

    assert "Fine-tuning\n" not in command(f"{line} --reward imitation --algorithm td3").err
    assert 'reward: "auto" then, "both" now' in command(f"{line} --reward both", status=1).err
    command(f"{line} --finetune-steps 384")
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["finetune"]["steps"] == 384


def test_settings_that_the_algorithm_lacks_are_refused_before_any_training(tmp_path):
    with pytest.raises(InputError, match="PPO has no setting `tau`"):
        train(env="CartPole-v1", hyperparams={"tau": 0.1}, out=tmp_path, callback=pytest.fail)


@pytest.mark.parametrize(
    ("stopped", "advice"),
    [(None, "needs neither labels"), ("limit", "--finetune-steps 200"), ("stalled", "more episodes")],
)
def test_an_agent_unlike_the_recordings_is_told_what_would_help(stopped, advice):
    nothing = {"mean": 0, "interval": [0, 0], "episodes": 9}
    metrics = {"returns": {"random": nothing, "decoded": nothing}, "decoder": {"labels": 0, "environment_steps": 9}}
    metrics["behaviour"] = {"likeness": 0.5, "agent": 0.6, "random": 1, "recordings": 0.2}
    if stopped:
        tuned = {"steps": 100, "requested_steps": 100, "best_steps": 50}
        metrics["finetune"] = tuned | {"reward": "imitation", "chosen": True, "stopped": stopped}
    assert advice in behaviour_lines(metrics)["Warning"]


class Finishing(Slider):
    """It pays `running` for each step, and its third succeeds."""

    def __init__(self, running):
        super().__init__()
        self.running, self.count = running, 0

    def step(self, action):
        self.count = self.count % 3 + 1
        done = self.count == 3
        return super().step(action)[0], 1.0 if done else self.running, done, False, {"is_success": done}


@pytest.mark.parametrize(("running", "last"), [(0.5, 1 + 9 * 0.5), (0.0, 1), (-1.0, 1)])
def test_a_success_forfeits_no_running_reward_and_validation_sees_the_environments_own(running, last):
    env = SuccessLasts(make_vec_env(lambda: Finishing(running), 2), 0.9)
    env.reset()
    assert [env.step(np.zeros((2, 1)))[1][0] for _ in range(3)] == pytest.approx([running, running, last])
    played = playing.play(env, lambda _: np.zeros((2, 1)), None, 0)
    assert all(played.succeeded) and played.returns == pytest.approx(2 * running + 1)


def test_an_agent_that_succeeds_beats_one_that_earns_more_by_lingering():
    quick = {"successes": [True, True, False], "returns": [5, 6, 7], "distances": [2, 2, 3]}
    lingering = {"successes": [False] * 3, "returns": [9, 9, 9], "distances": [1, 1, 1]}
    assert gain(quick, lingering, by_reward=True) > 1 > 0 > gain(quick, lingering, by_reward=False)


def test_a_near_miss_stands_out_from_recordings_that_each_reach_their_own_goal():
    rng = np.random.default_rng(0)

    def episode(miss):
        """A place and a goal in three dimensions. The place gets there in 10 of 40 steps."""
        start, goal = rng.normal(size=(2, 3)) * [[3], [1]]
        places = start + np.minimum(np.arange(41) / 10, 1)[:, None] * (goal + miss - start)
        return np.hstack([places, np.tile(goal, (41, 1))]).astype(np.float32)

    recorded = Recorded(Trajectories.from_episodes([episode(0) for _ in range(24)]))
    read = recorded.reader(spaces.Box(-np.inf, np.inf, (6,)))
    exact, near = (read(np.stack([episode(miss)[-1] for _ in range(50)]))[:, 6:].norm(dim=1) for miss in (0, 0.3))
    assert near.median() > 3 * exact.median() > 0
    assert Recorded(Trajectories.from_episodes([rng.normal(size=(900, 6)).astype(np.float32)])).after.shape[1] == 6


def test_imitation_goes_on_while_the_agent_is_far_from_the_recordings():
    def reason(like):
        history = History([{"steps": 0, "likeness": like}, {"steps": 10**6, "likeness": 0.0}])
        callback = KeepBest()
        callback.model, callback._by_reward = SimpleNamespace(validations=history, num_timesteps=10**6, budget=1), False
        return callback._reason_to_stop(Played([np.zeros(3)], [False], [False], [], 3))

    assert [reason(like) for like in (0.4, 0.95, 1.0, None)] == [None, "stalled", "arrived", "stalled"]
