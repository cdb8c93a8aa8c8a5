"""`latent-actions train-encoder`"""

import sys
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from latent_actions.data.options import ReadOptions
from latent_actions.ebvae.settings import EncoderSettings
from latent_actions.errors import InputError, require_at_least
from latent_actions.runtime.ranks import rank, world_size
from latent_actions.scripts.shell import execute

if TYPE_CHECKING:
    from latent_actions import EBVAE, Trajectories
    from latent_actions.ebvae.anchors import Anchors, Label


@dataclass(frozen=True, kw_only=True)
class Command(EncoderSettings):
    """Learn a state encoder from an environment, or from recordings of several. No actions or rewards are read.

    The same command again resumes.
    """

    env: str | None = None
    """A Gymnasium id, package:id or module:factory. Shifted copies of it are recorded under random play."""
    data: Path | None = None
    """Recordings whose episodes say which environment they are from, as `collect --environments` makes."""
    out: Path
    """The folder to write."""
    like: Path | None = None
    """An encoder that this one is to stand in for, as after a change of sensor. Its size and anchors are kept."""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    """Settings for --env as JSON."""
    shift: Literal["auto", "starts", "actions"] = "auto"
    """How --env is shifted. starts: by setting the simulator's state. actions: by biased actions after each reset.
    auto: starts where that is possible."""
    render: bool = False
    """Learn from the frames that --env draws, in place of its observations."""
    transitions: int | None = None
    """How many to record from --env: 40,000, or 10,000 of images. Up to three times that if directions are missing."""
    anchors: Literal["estimated", "canonical", "means", "variances", "metadata"] = "estimated"
    """Where the anchors' priors lie. The last three are read from --anchor-values."""
    anchor_environments: tuple[str, ...] = ()
    """The estimated or canonical anchors, in order. By default, the first labels in sorted order."""
    anchor_values: dict[str, Any] = field(default_factory=dict)
    """A list of numbers for each anchor as JSON, such as '{"0": [0, 0], "1": [2, 0], "2": [0, 2]}'."""
    seed: int = 0
    device: str = "auto"
    """auto uses a CUDA GPU where there is one."""
    mixed_precision: bool = False
    """Train wide convolutions in bfloat16."""
    tensorboard_log: Path | None = None
    """A folder for TensorBoard logs."""
    force: bool = False
    """Replace an encoder that --out already holds, finished or not."""
    reading: ReadOptions = field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, transitions=self.transitions)
        if (self.env is None) == (self.data is None):
            raise InputError("An encoder learns from an environment or from recordings; give one of --env and --data.")
        if self.data and (self.env_kwargs or self.shift != "auto" or self.render or self.transitions):
            raise InputError("--env-kwargs, --shift, --render and --transitions shape a recording; give --env.")
        if self.env and (self.reading != ReadOptions() or self.environments_from != "environment"):
            raise InputError("--environments-from, --crop and the like say how to read recordings; give --data.")
        if self.env and (self.anchors != "estimated" or self.anchor_environments or self.anchor_values):
            raise InputError("Anchors are chosen among the environments of --data; record with `collect --shift`.")
        if self.env and world_size() > 1:
            raise InputError("Ranks cannot share a recording; make it with `collect --shift`, and give it as --data.")

    def run(self) -> None:
        from latent_actions import EBVAE, Trajectories
        from latent_actions.ebvae.samples import environment_of
        from latent_actions.scripts.outputs import refuse_inputs
        from latent_actions.training.distributed.rank_zero import broadcast_tasks, rank_zero_only

        refuse_inputs([self.out], [path for path in (self.data, self.like) if path])
        old = EBVAE.load(self.like, device="cpu") if self.like else None
        data = Trajectories.load(self.data, **asdict(self.reading)) if self.data else None
        labels = [environment_of(episode, self.environments_from) for episode in data.episodes] if data else []
        encoder = EBVAE(
            anchors=self._anchors({str(label): label for label in labels}),
            seed=self.seed,
            device=self.device,
            progress=True,
            tensorboard_log=self.tensorboard_log,
            mixed_precision=self.mixed_precision,
            **{field.name: getattr(self, field.name) for field in fields(EncoderSettings)},
        )
        if rank():
            for _ in broadcast_tasks():
                encoder.learn(data, like=old)
            return
        with rank_zero_only():
            self._learn_and_save(encoder, data, old)
        if (anchors := encoder.anchor_environments) and encoder.learned.settings.family != "tilted":
            separation = " ".join(f"{value:.2f}" for value in encoder.separation)
            print(f"Anchors {', '.join(map(str, anchors))} differ by {separation} deviations.")
        if anchors:
            print(encoder.verdict)
        print(f"{encoder.latent_dim}-dimensional codes from {len(encoder.environments)} environments → {self.out}")

    def _learn_and_save(self, encoder: "EBVAE", data: "Trajectories | None", old: "EBVAE | None") -> None:
        from latent_actions.agents.reports.origin import ORIGIN, summary_of, write_origin
        from latent_actions.agents.reports.page import remove_report
        from latent_actions.agents.runs.folder import REPORT
        from latent_actions.agents.runs.shifted import Shifted
        from latent_actions.ebvae.model import FORMAT_VERSION
        from latent_actions.scripts.outputs import is_foreign
        from latent_actions.storage.files import claim_folder, file_digest
        from latent_actions.storage.resuming import Unfinished, fingerprint, resumable
        from latent_actions.storage.weights import CONFIG, WEIGHT_FILES
        from latent_actions.training.distributed.rank_zero import on_all_ranks

        shifted = Shifted(self.env or "", self.env_kwargs, self.shift, self.render, self.transitions)
        recordings = summary_of(data, self.environments_from) if data else asdict(shifted)
        like = self.like and file_digest(self.like / CONFIG)
        task = fingerprint(recordings, asdict(encoder.settings), asdict(encoder.anchors), self.seed, like)
        with resumable(self.out, "encoder", task, force=self.force) as resumed:
            if (self.out / CONFIG).exists() and not (self.force or resumed):
                raise InputError(
                    f"{self.out} is not empty; choose another --out, or add --force to replace an encoder."
                )
            if is_foreign(self.out / ORIGIN, [], rb'{\s*"format": "latent-actions/origin"'):
                raise InputError(f"{self.out / ORIGIN} is not an encoder's, and would be replaced; move it elsewhere.")
            if Unfinished(self.out).fingerprints("encoder"):
                remove_report(self.out / REPORT)
            claim_folder(self.out, CONFIG, "encoder", FORMAT_VERSION, WEIGHT_FILES)
            data = data or shifted.record_enough(encoder, self.seed, old, progress=True)
            with on_all_ranks("encoder"):
                encoder.learn(data, like=old)
            remove_report(self.out / REPORT)  # It is about the encoder that this one replaces.
            encoder.save(self.out)
            unstored = ("out", "device", "force")
            write_origin(
                self.out, {n: v for n, v in asdict(self).items() if n not in unstored}, fingerprint(recordings)
            )

    def _anchors(self, labels: dict[str, Any]) -> "Anchors":
        """`labels` leads from what a user types to the data's own label, which may be an integer."""
        from latent_actions import Anchors

        named = [labels.get(name, name) for name in self.anchor_environments]
        values: dict[Label, Any] = {labels.get(name, name): row for name, row in self.anchor_values.items()}
        if self.anchors in ("estimated", "canonical"):
            if values:
                raise InputError("--anchor-values does not say what it holds; add --anchors means or metadata.")
            return (Anchors.estimated if self.anchors == "estimated" else Anchors.canonical)(named or None)
        if named or not values:
            raise InputError(f"--anchors {self.anchors} takes its anchors from --anchor-values; give that alone.")
        return Anchors.from_metadata(values) if self.anchors == "metadata" else Anchors.given(**{self.anchors: values})


if __name__ == "__main__":
    sys.exit(execute(Command))
