"""An exported agent acts as the original does, in a process that has neither this package nor torch."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from onnx.reference import ReferenceEvaluator
from torch.optim.swa_utils import update_bn

from latent_actions import EBVAE, InputError, Trajectories
from latent_actions.agents import export_onnx, load_agent
from latent_actions.agents.actors import with_encoder
from latent_actions.agents.exporting.observing import Observing
from latent_actions.agents.sb3.checkpoints import build_agent
from latent_actions.data import Preprocessing
from latent_actions.data.capture import Capture
from latent_actions.data.parts import parts_of
from latent_actions.lapo.actor import Actor, ActorConfig
from latent_actions.nn.frames import to_tensor
from latent_actions.nn.trunks import MlpTrunk
from latent_actions.spaces import action_spec

FIXTURES = Path(__file__).parents[1] / "fixtures"
COUNT = 6
WITHOUT_US = """
import pathlib, sys

sys.modules.update(dict.fromkeys(["latent_actions", "torch", "stable_baselines3", "gymnasium"]))
import numpy as np, onnxruntime

for path in pathlib.Path().glob("*.onnx"):
    session, inputs = onnxruntime.InferenceSession(path), dict(np.load(path.with_suffix(".npz")))
    size = session.get_inputs()[0].shape[0]
    batches = zip(*(np.split(part, len(part) // size) for part in inputs.values()))
    outputs = [session.run(None, dict(zip(inputs, batch))) for batch in batches]
    np.savez(path.with_suffix(".out.npz"), *map(np.concatenate, zip(*outputs)))
"""
THREE, BOX = spaces.Discrete(3, start=-1), spaces.Box(np.float32([-2, 0]), np.float32([2, 5]))
VECTORS = Preprocessing((4,))


def untrained(preprocessing=VECTORS, space=THREE, network="mlp", decoder="table"):
    spec = action_spec(space)
    actor = jolted(Actor(ActorConfig(preprocessing, spec, 5 if decoder else spec.size, True, decoder, network, 16)))
    # Without the statistics of some inputs, a deep network hardly answers to its own.
    update_bn([torch.rand(8, preprocessing.history, *preprocessing.frame_shape)], actor.policy.trunk)
    return actor


@torch.no_grad()
def jolted(module):
    """As after training, so that the layers that start at zero count too."""
    for weights in module.parameters():
        weights += torch.randn_like(weights) * (weights.std() if weights.numel() > 1 and weights.any() else 0.5)
    return module


def fine_tuned(algorithm, space):
    agent = build_agent(untrained(space=space), None, algorithm, device="cpu")
    jolted(agent.policy)
    if algorithm == "dqn":
        agent.policy.spread.fill_(1)
    return agent


def images(shape, history=1, **capture):
    return Preprocessing.for_observations(shape, history, Capture(**capture))


def recorded(entries):
    space = {key: spaces.Box(0, 255, part.shape[1:], part.dtype) for key, part in entries.items()}
    return Trajectories.from_episodes(
        [entries], observation_space=spaces.Dict(space | {"side": spaces.Discrete(3, start=1)})
    )


def cases(rng):
    """Each agent, and observations as an environment gives them."""

    def states(*shape):
        return rng.normal(size=(COUNT, *shape)).astype(np.float32)

    def pixels(*shape):
        return (rng.random((COUNT, *shape)) * np.linspace(100, 255, COUNT).reshape(-1, *[1] * len(shape))).astype(
            np.uint8
        )

    video = images((18, 22, 1), 2, source="frames", source_shape=(40, 60, 1), crop=(2, 5, 36, 50), size=(18, 22))
    encoder = EBVAE.load(FIXTURES / "encoder_images_v1", device="cpu")
    keyed = replace(VECTORS, capture=Capture(keys=("arm", "goal")))
    entries = {"grid": (pixels(3, 3, 2) % 3).astype(np.float32), "side": rng.integers(1, 4, COUNT), "v": states(2)}
    entries |= {"far": pixels(16, 16, 1), "near": pixels(20, 20, 3)}
    mixed, symbols = (recorded({key: entries[key] for key in keys}) for keys in (entries, ("grid", "side")))
    return {
        "history": (untrained(replace(VECTORS, history=3), decoder="state"), states(3, 4)),
        "category": (untrained(Preprocessing((3,), capture=Capture(parts=parts_of(THREE)))), np.arange(COUNT) % 3 - 1),
        "keys": (untrained(keyed, spaces.MultiDiscrete([2, 4], start=[1, 0])), {"arm": states(1), "goal": states(3)}),
        "mixed": (untrained(mixed.preprocessing, network="impala"), entries),
        "symbols": (untrained(symbols.preprocessing), {name: entries[name] for name in ("grid", "side")}),
        "continuous": (untrained(space=BOX), states(4)),
        "player": (untrained(images((16, 20, 3)), network="player"), pixels(16, 20, 3)),
        "deep": (untrained(images((16, 20, 3)), network="deep-player"), pixels(16, 20, 3)),
        "video": (untrained(video, network="centred"), pixels(2, 80, 120, 3)),
        "cnn": (untrained(video, network="cnn"), pixels(2, 80, 120, 3)),
        "depth": (untrained(images((16, 16, 1), value_range=(-1, 2)), BOX, "impala", None), states(16, 16, 1)),
        "encoder": (
            with_encoder(untrained(Preprocessing((encoder.latent_dim,))), encoder),
            pixels(*encoder.preprocessing.observation_shape),
        ),
        "ppo": (fine_tuned("ppo", spaces.Discrete(3)), states(4)),
        "ppo continuous": (fine_tuned("ppo", BOX), states(4)),
        "sac": (fine_tuned("sac", BOX), states(4)),
        "dqn": (fine_tuned("dqn", spaces.Discrete(3)), states(4)),
    }


def greedy(agent, name, observations):
    """With a history, the frames come one at a time as in an episode."""
    state = None
    for frames in observations.swapaxes(0, 1) if name in ("history", "video", "cnn") else [observations]:
        if name in ("video", "cnn"):
            frames = agent.config.preprocessing.from_source(frames, single=False)
        actions, state = agent.predict(frames, state, deterministic=True)
    return actions


def test_every_kind_of_agent_acts_the_same_without_the_package(command, python, tmp_path):
    torch.manual_seed(0)
    agents = cases(np.random.default_rng(0))
    for name, (agent, observations) in agents.items():
        shape = observations.shape[2:] if name in ("video", "cnn") else None
        export_onnx(
            agent, f"{name}.onnx", batch_size=1 if name == "depth" else 2, image_shape=shape, deterministic=True
        )
    for name in ("ppo", "ppo continuous", "sac", "keys"):  # These show only that the runtime can draw.
        export_onnx(agents[name][0], f"{name} drawn.onnx", deterministic=False)
        np.savez(f"{name} drawn.npz", **agents[name][1] if name == "keys" else {"observation": agents[name][1]})
    shutil.copytree(FIXTURES / "format-1" / "run", "run")
    assert "input observation[FLOAT, 1x4]" in command("export run --out run.onnx").out
    agents["run"] = load_agent("run"), agents["ppo"][1] / 10
    for name, (_, observations) in agents.items():
        np.savez(f"{name}.npz", **(observations if isinstance(observations, dict) else {"observation": observations}))
    python("-I", "-c", WITHOUT_US, cwd=tmp_path, env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"})

    for name, (agent, observations) in agents.items():
        actions, *probabilities = np.load(f"{name}.out.npz").values()
        expected = greedy(agent, name, observations)
        assert actions.shape == expected.shape and actions.dtype == expected.dtype, name
        np.testing.assert_allclose(actions, expected, atol=1e-4, err_msg=name)
        # An agent that always did the same would show nothing.
        assert np.ptp([*probabilities, actions][0], axis=0).max() > 1e-3, name
        if name in ("player", "encoder"):
            frames = to_tensor(observations[:, None], agent.config.preprocessing, torch.device("cpu"))
            np.testing.assert_allclose(probabilities[0], agent(frames).softmax(1).detach(), atol=1e-4)


def outputs(path, **inputs):
    return ReferenceEvaluator(str(path)).run(None, inputs)


@pytest.mark.parametrize(("algorithm", "space"), [(None, THREE), ("ppo", BOX), ("sac", BOX), (None, BOX)])
def test_a_sampling_graph_draws_as_the_agent_does(algorithm, space, tmp_path):
    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002 (ONNX draws from it)
    agent = fine_tuned(algorithm, space) if algorithm else untrained(space=space)
    same = np.ones((4000, 4), np.float32)
    drawn = outputs(export_onnx(agent, tmp_path / "a.onnx", batch_size=4000, deterministic=False), observation=same)[0]
    expected = agent.predict(same, deterministic=False)[0]
    assert expected.std(0).max() > 0.01
    np.testing.assert_allclose(drawn.mean(0), expected.mean(0), atol=0.1 * expected.std(0).max())
    np.testing.assert_allclose(drawn.std(0), expected.std(0), atol=0.1 * expected.std(0).max())


def test_a_run_is_exported_as_it_is_evaluated(command):
    config = shutil.copytree(FIXTURES / "format-1" / "run", Path("run")) / "config.json"
    content = json.loads(config.read_text())
    content["settings"]["acting"] = "sampled"
    config.write_text(json.dumps(content))
    np.random.seed(0)  # noqa: NPY002 (ONNX draws from it)
    for flag, kinds in (("", 2), ("--greedy", 1)):
        command(f"export run --out a.onnx --batch-size 500 --force {flag}")
        assert len(set(outputs("a.onnx", observation=np.zeros((500, 4), np.float32))[0])) == kinds


def test_a_maskable_agent_takes_its_masks(tmp_path):
    torch.manual_seed(0)
    agent, rng = fine_tuned("maskable-ppo", spaces.Discrete(3)), np.random.default_rng(0)
    states, masks = rng.normal(size=(30, 4)).astype(np.float32), ~np.eye(3, dtype=bool)[np.arange(30) % 3]
    actions, _ = outputs(export_onnx(agent, tmp_path / "a.onnx", batch_size=30), observation=states, action_masks=masks)
    np.testing.assert_array_equal(actions, agent.predict(states, deterministic=True, action_masks=masks)[0])
    assert (actions != agent.predict(states, deterministic=True)[0]).any()


@pytest.mark.parametrize(("source", "size"), [((108, 192, 3), (18, 32)), ((21, 17, 3), (30, 40)), ((99, 130, 3), None)])
def test_images_are_resized_to_the_level_as_the_recordings_were(source, size):
    observing = Observing(images((*size, 3) if size else source, source_shape=source, size=size))
    inputs = observing.examples(2, np.random.default_rng(0))
    frames = observing([torch.as_tensor(inputs["observation"])])
    np.testing.assert_allclose(frames, observing.as_in_training(inputs, torch.device("cpu")), atol=1e-5)


def test_a_network_that_the_graph_would_not_match_is_refused(monkeypatch, tmp_path):
    torch.manual_seed(0)
    actor, out = untrained(decoder=None), tmp_path / "agent.onnx"
    for forward, words in (
        (lambda self, frames: self.layers(torch.as_tensor(frames[:, 0].tolist())), "acts otherwise"),
        (lambda self, frames: self.layers(frames[:, 0].cummax(1).values), "cummax"),
    ):
        monkeypatch.setattr(MlpTrunk, "forward", forward)
        with pytest.raises(InputError, match=words):
            export_onnx(actor, out)
    assert not out.exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--out mine.onnx", "add --force"),
        ("--out run/agent.zip --force", "ends in .onnx"),
        ("--out new.onnx --batch-size 0", "batch_size"),
        ("--out new.onnx --batch-size 100000000", "at most 65,536"),
        ("--out new.onnx --image-shape 64 64 3", "shape (64, 64, 3)"),
    ],
)
def test_bad_input_writes_nothing(options, words, command, contents, tmp_path):
    shutil.copytree(FIXTURES / "format-1" / "run", "run")
    Path("mine.onnx").write_text("mine")
    before = contents(tmp_path)
    assert words in command(f"export run {options}", status=1).err
    assert contents(tmp_path) == before
