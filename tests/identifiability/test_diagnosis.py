import numpy as np
import pytest
import torch

from latent_actions import LAPO, InputError, Trajectories, diagnose
from latent_actions.identifiability.checks import count_pieces
from tests.toy import toy_sizes  # noqa: F401

BRIEF = {"device": "cpu", "restarts": 1, "n_codes": 6, "action_steps": 150, "width": 32}


def walks(choose, *, noise=0.0, gap=0.0, effects=(-1, 0, 1)):
    """Short walks on a plane, in which an action adds its effect to x. Episodes start on either side of a `gap`."""
    rng = np.random.default_rng(0)
    states = [rng.uniform(-1, 1, (450, 2)) + [0, gap] * rng.integers(2, size=(450, 1))]
    actions = []
    for _ in range(5):
        actions.append(choose(states[-1], rng))
        step = np.column_stack([np.take(effects, actions[-1]), np.sin(states[-1][:, 0])])
        states.append(states[-1] + 0.05 * (step + noise * rng.normal(size=step.shape)))
    return Trajectories.from_episodes(np.stack(states, 1), np.stack(actions, 1))


def at_random(states, rng):
    return rng.integers(3, size=len(states))


def warned(diagnosis):
    return {finding.name for finding in diagnosis.warnings}


@pytest.fixture(scope="module")
def sound(training_seed):
    data = walks(at_random)
    model = LAPO(seed=training_seed, **BRIEF).learn_actions(data)
    return model, data, diagnose(model, data)


@pytest.mark.learning
def test_sound_codes_raise_no_warning_and_score_well(sound):
    diagnosis = sound[2]
    assert not diagnosis.warnings
    assert diagnosis.measurements.codes_in_use == 3
    assert diagnosis.measurements.improvement > 0.95
    comparison = diagnosis.comparison
    assert min(comparison.scores.informativeness, comparison.scores.disentanglement) > 0.99
    assert comparison.state_only < 0.45
    assert sorted(comparison.table.argmax(1)) == [0, 1, 2]
    assert (comparison.entanglement.argmax(2) == comparison.table.argmax(0)).all()


@pytest.mark.full_size
def test_labels_play_no_part_in_the_measurements(sound):
    model, data, with_labels = sound
    without = diagnose(model, data.without_actions())
    assert without.measurements == with_labels.measurements
    assert without.comparison is None
    assert "Without labels it cannot be known" in str(without)
    assert "Entanglement map" in str(with_labels)


@pytest.mark.learning
def test_a_few_labels_are_scored_without_a_state_only_figure(sound):
    comparison = diagnose(sound[0], sound[1].keep_labels(40)).comparison
    assert (comparison.labels, comparison.state_only) == (40, None)
    assert comparison.scores.informativeness == 1


@pytest.mark.learning
@pytest.mark.parametrize(
    ("data", "settings", "expected"),
    [
        (walks(lambda states, rng: 2 * (states[:, 1] > 0)), {}, {"predictability"}),
        (walks(at_random, gap=6.0), {}, {"pieces"}),
        (
            walks(lambda s, rng: rng.integers(2, size=len(s)) + 2 * (s[:, 1] > 3), gap=6.0, effects=(-3, -1, 1, 3)),
            {},
            {"overlap"},
        ),
        (walks(at_random, noise=1.0), {}, {"unclear", "unexplained"}),
        (walks(at_random, noise=0.1), {"dynamics": "continuous"}, {"same_effect"}),
    ],
    ids=["deterministic", "two islands", "actions that never meet", "random dynamics", "one action, many codes"],
)
def test_each_fault_is_named(data, settings, expected, training_seed):
    diagnosis = diagnose(data.without_actions(), seed=training_seed, **BRIEF | settings)
    assert warned(diagnosis) & expected, diagnosis
    assert "WARNING" in str(diagnosis)


@pytest.mark.learning
def test_images_are_diagnosed(forage, forage_model):
    measurements = diagnose(forage_model, Trajectories(forage.episodes[:8]).without_actions()).measurements
    assert measurements.improvement > 0.3
    assert measurements.read_back > 0.9
    assert measurements.pieces is None


@pytest.mark.parametrize(("gap", "expected"), [(0, 1), (12, 2)])
def test_pieces_are_counted(gap, expected):
    points = torch.randn(1000, 3, generator=torch.Generator().manual_seed(0))
    points[::2, 0] += gap
    assert count_pieces(points, np.arange(1000)) == expected


def test_a_model_needs_its_recordings_and_stage_1(sound):
    with pytest.raises(InputError, match="diagnose"):
        diagnose(sound[0])
    with pytest.raises(InputError, match="learn_actions"):
        diagnose(LAPO(), sound[1])


def test_train_warns_and_the_command_reads_runs_and_data(command, no_report):
    walks(lambda states, rng: np.zeros(len(states), int), noise=1.0).save("still")
    brief = "--restarts 1 --n-codes 4 --action-steps 5"
    outcome = command(f"train --data still --until actions {brief} --out run")
    assert "warning: " in outcome.err
    assert "may not be the actions" in outcome.out
    assert "WARNING" in command("diagnose run").out
    assert "WARNING" in command(f"diagnose still {brief}").out


@pytest.mark.learning
def test_the_command_reads_a_model_and_passes_sound_codes(command, sound):
    sound[0].save("model")
    sound[1].save("walks")
    assert "No check speaks against these 3 codes" in command("diagnose model --data walks").out
    assert "--data" in command("diagnose model", status=1).err
