"""From settings to an encoder's folder. The same call again resumes, and leaves a finished one as it is."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from latent_actions.agents.encoders.origin import encoder_metrics, summary_of, task_of, write_metrics, write_origin
from latent_actions.agents.encoders.settings import EncoderRunSettings
from latent_actions.agents.encoders.shifted import TRANSITIONS, Shifted
from latent_actions.agents.reports.page import remove_report
from latent_actions.agents.runs.folder import REPORT
from latent_actions.agents.runs.user_code import environment_digest
from latent_actions.data import Trajectories
from latent_actions.ebvae.anchors import Anchors, Label
from latent_actions.ebvae.model import EBVAE, FORMAT_VERSION
from latent_actions.ebvae.samples import environment_of
from latent_actions.ebvae.settings import EncoderSettings
from latent_actions.envs import collect
from latent_actions.errors import InputError
from latent_actions.identifiability.truth import state_scores
from latent_actions.runtime.ranks import rank, world_size
from latent_actions.storage.files import claim_folder, file_digest
from latent_actions.storage.resuming import Unfinished, fingerprint, resumable
from latent_actions.storage.weights import CONFIG, WEIGHT_FILES
from latent_actions.training.distributed.rank_zero import broadcast_tasks, on_all_ranks, rank_zero_only


def train_encoder(
    settings: EncoderRunSettings, out: Path, *, device: str = "auto", force: bool = False, **options: Any
) -> None:
    """With progress bars and a summary. `options` are further keywords of `EBVAE`."""
    if settings.env and world_size() > 1:
        raise InputError("Ranks cannot share a recording; make it with `collect --shift`, and give it as --data.")
    old = EBVAE.load(settings.like, device="cpu") if settings.like else None
    data = Trajectories.load(settings.data, **asdict(settings.reading)) if settings.data else None
    labels = [environment_of(episode, settings.environments_from) for episode in data.episodes] if data else []
    encoder = EBVAE(
        anchors=_anchors(settings, {str(label): label for label in labels}),
        seed=settings.seed,
        device=device,
        progress=True,
        **options,
        **{field.name: getattr(settings, field.name) for field in fields(EncoderSettings)},
    )
    if rank():
        for _ in broadcast_tasks():
            encoder.learn(data, like=old)
        return
    with rank_zero_only():
        _learn_and_save(settings, out, force, encoder, data, old)
    _print_summary(EBVAE.load(out, device="cpu"), out)


def _learn_and_save(
    settings: EncoderRunSettings, out: Path, force: bool, encoder: EBVAE, data: Trajectories | None, old: EBVAE | None
) -> None:
    shifted = Shifted(settings.env or "", settings.env_kwargs, settings.shift, settings.render, settings.transitions)
    named = {"environments": settings.environments} if settings.environments else {}
    recordings = summary_of(data, settings.environments_from) if data else asdict(shifted) | named
    like = settings.like and file_digest(settings.like / CONFIG)
    task = fingerprint(recordings, asdict(encoder.settings), asdict(encoder.anchors), settings.seed, like)
    if code := settings.env and environment_digest(settings.env, settings.env_kwargs):
        task = fingerprint(task, code)
    with resumable(out, "encoder", task, force=force) as resumed:
        if (out / CONFIG).exists() and not (force or resumed):
            if task_of(out) == task:
                return
            if task_of(out):
                raise InputError(
                    f"The encoder in {out} was made with other settings, recordings or code of the environment; "
                    "choose another --out, or add --force to replace it."
                )
            raise InputError(f"{out} is not empty; choose another --out, or add --force to replace an encoder.")
        if Unfinished(out).fingerprints("encoder"):
            remove_report(out / REPORT)
        claim_folder(out, CONFIG, "encoder", FORMAT_VERSION, WEIGHT_FILES)
        if settings.environments:
            played = {"epsilon": 1, "env_kwargs": settings.env_kwargs, "seed": settings.seed, "progress": True}
            data = collect(shifted.env, settings.transitions or TRANSITIONS, **named, **played)  # type: ignore[arg-type]
        data = data or shifted.record_enough(encoder, settings.seed, old, progress=True)
        with on_all_ranks("encoder"):
            encoder.learn(data.without_actions(), like=old)
        remove_report(out / REPORT)  # It is about the encoder that this one replaces.
        encoder.save(out)
        write_metrics(out, _metrics(encoder, data))
        stored = {name: value for name, value in asdict(settings).items() if name not in ("out", "device", "force")}
        write_origin(out, stored, fingerprint(recordings), code, task)


def _metrics(encoder: EBVAE, data: Trajectories) -> dict[str, Any]:
    verdict = encoder.verdict
    assert verdict is not None
    agreement = sum(verdict.agreement) / len(verdict.agreement) if verdict.agreement else None
    scores = {"dimensions": encoder.latent_dim, "agreement": agreement, "explained": verdict.explained}
    return {"scores": scores | state_scores(encoder, data)}


def _print_summary(encoder: EBVAE, out: Path) -> None:
    if (anchors := encoder.anchor_environments) and encoder.learned.settings.family != "tilted":
        separation = " ".join(f"{value:.2f}" for value in encoder.separation)
        print(f"Anchors {', '.join(map(str, anchors))} differ by {separation} deviations.")
    if anchors:
        print(encoder.verdict)
    if "mcc" in (scores := encoder_metrics(out).get("scores", {})):
        print(f"Against the true states, the affine R² is {scores['affine_r2']:.3f} and the MCC {scores['mcc']:.3f}.")
    print(f"{encoder.latent_dim}-dimensional codes from {len(encoder.environments)} environments → {out}")


def _anchors(settings: EncoderRunSettings, labels: dict[str, Any]) -> Anchors:
    """`labels` leads from what a user types to the data's own label, which may be an integer."""
    named = [labels.get(name, name) for name in settings.anchor_environments]
    values: dict[Label, Any] = {labels.get(name, name): row for name, row in settings.anchor_values.items()}
    if settings.anchors in ("estimated", "canonical"):
        if values:
            raise InputError("--anchor-values does not say what it holds; add --anchors means or metadata.")
        return (Anchors.estimated if settings.anchors == "estimated" else Anchors.canonical)(named or None)
    if named or not values:
        raise InputError(f"--anchors {settings.anchors} takes its anchors from --anchor-values; give that alone.")
    return (
        Anchors.from_metadata(values) if settings.anchors == "metadata" else Anchors.given(**{settings.anchors: values})
    )
