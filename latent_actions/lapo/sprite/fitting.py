"""The sprite model's training, part by part. None of it sees an action."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from latent_actions.lapo.frames import Frames
from latent_actions.lapo.sprite import detector
from latent_actions.lapo.sprite.locator import LAYER, SEEN, Locator, layer_loss
from latent_actions.lapo.sprite.networks import CURRENT, SpriteNetworks
from latent_actions.lapo.sprite.painter import PATCH, Scene, divergence
from latent_actions.lapo.sprite.pixels import crop
from latent_actions.lapo.sprite.pushes import resolution, spreads
from latent_actions.training import Schedule, Trainer
from latent_actions.training.trainer import in_batches

SPAN = 3
"""The foreground is found against frames this many steps away, by when a slow sprite has left its place."""
CLIP = np.arange(-1, 2)
BATCH, SURVEYED = 64, 1000
CROWDING = 2.0
RIVALRY = 0.7
"""A second layer is a rival if its log-likelihood is within this of the best one's."""
ERRATIC = 0.4
"""The share of its own variance by which a measured scroll must change in a step to be doubted."""
EFFECT_COST = 0.01
"""The squared error that one nat of the effect has to remove."""


@dataclass
class Sample:
    """Some transitions, and the (N, 1, H, W) foreground of their current frames, as bytes."""

    frames: Frames
    rows: np.ndarray
    foregrounds: Tensor

    @classmethod
    def of(cls, networks: SpriteNetworks, frames: Frames, rows: np.ndarray) -> "Sample":
        offsets = np.arange(-SPAN, SPAN + 1) if networks.camera.axes.any() else SPAN * CLIP
        found = in_batches(lambda batch: _bytes(networks.camera.foreground(frames.around(batch, offsets))), rows, 16)
        return cls(frames, rows, found)

    @property
    def indices(self) -> np.ndarray:
        return np.arange(len(self.rows))

    def current(self, batch: np.ndarray) -> tuple[Tensor, Tensor]:
        return self.frames.around(self.rows[batch], CLIP[1:2])[:, 0], self.foregrounds[batch] / 255

    def clips(self, batch: np.ndarray) -> Tensor:
        return self.frames.around(self.rows[batch], CLIP)

    def map(self, function: Callable[[np.ndarray], Tensor], most: int | None = None) -> Tensor:
        return in_batches(function, self.indices[:most], BATCH)


def fit_detector(networks: SpriteNetworks, trainer: Trainer, name: str, sample: Sample, steps: int) -> None:
    def loss(batch: np.ndarray) -> dict[str, Tensor]:
        # Otherwise a sprite that the camera holds still would always meet the cells in the same way.
        jitter = torch.randint(-2, 2, (2,)).tolist()
        frames, foreground = (images.roll(jitter, (2, 3)) for images in sample.current(batch))
        logits, moving = networks.detector(frames), detector.movement(foreground)
        likelihood = detector.exactly_one(logits, moving)
        total = CROWDING * detector.crowding(logits, moving) - likelihood
        return {"loss": total.mean(), "best likelihood": likelihood.mean(0).max()}

    trainer.fit(name, networks.detector, loss, sample.indices, Schedule(steps, 16, 1e-2))


def likelihoods(networks: SpriteNetworks, sample: Sample) -> Tensor:
    """(candidates,) the detector's objective."""

    def likelihood(batch: np.ndarray) -> Tensor:
        frames, foreground = sample.current(batch)
        return detector.exactly_one(networks.detector(frames), detector.movement(foreground))

    return sample.map(likelihood, SURVEYED).mean(0)


def choose_layers(networks: SpriteNetworks, sample: Sample) -> None:
    """The likeliest candidate, and the next that is some other thing, if it comes close."""
    scores = likelihoods(networks, sample)
    places = sample.map(
        lambda batch: torch.cat(
            [detector.link(c[:, None], 0) for c in networks.detector(sample.current(batch)[0]).unbind(1)], 1
        ),
        SURVEYED,
    )
    best = scores.argmax()
    apart = (places - places[:, best, None]).abs().amax(2).median(0).values > detector.REACH * detector.CELL
    rivals = scores.masked_fill(~apart | (scores < scores[best] - RIVALRY), -torch.inf)
    networks.layers.copy_(torch.stack([best, torch.where(rivals.max().isfinite(), rivals.argmax(), -1)]))


def fit_layer(locator: Locator, trainer: Trainer, name: str, sample: Sample, near: Tensor, steps: int) -> None:
    """Learn which pixels belong to the thing `near` these (N, 2) places."""

    def loss(batch: np.ndarray) -> dict[str, Tensor]:
        frames, foreground = sample.current(batch)
        layer = locator(crop(frames, near[batch], SEEN))[1]
        return {"loss": layer_loss(layer, crop(foreground, near[batch], LAYER, 0)).mean()}

    trainer.fit(name, locator, loss, sample.indices, Schedule(steps, 32, 1e-2))


def surprises(networks: SpriteNetworks, sample: Sample) -> Tensor:
    """(layers,) how much each layer's displacement differs from the one before, less its locator's own wobble."""

    def surprise(batch: np.ndarray) -> Tensor:
        clips = sample.clips(batch)
        tracks, found = networks.track(clips), []
        changes = tracks.displacements.diff(dim=2)[:, :, 0].norm(dim=2)
        for locator, positions, change in zip(networks.locators, tracks.positions[:, :, CURRENT], changes, strict=True):
            again = locator.positions(clips[:, CURRENT], positions.round().long() + detector.CELL // 2)
            followed = change < 2 * detector.CELL
            found.append(change.clamp(max=2) * followed - (again - positions).norm(dim=1).clamp(max=2))
        return torch.stack(found, 1)

    return sample.map(surprise, SURVEYED).mean(0)


def steady_scrolls(networks: SpriteNetworks, sample: Sample) -> Tensor:
    """(N, 2, 2) the scrolls, constant on any axis where their variation only blurs the player's movement."""
    camera = networks.camera
    scrolls = sample.map(lambda batch: camera(sample.clips(batch)))
    if camera.axes.any():
        positions = sample.map(lambda batch: networks.track(sample.clips(batch)).positions[0], SURVEYED)
        on_screen, places = positions.diff(dim=1), positions[:, CURRENT]
        roams = places.quantile(0.9, 0) - places.quantile(0.1, 0) > 2 * detector.CELL
        erratic = scrolls.diff(dim=1)[:, 0].var(0) > ERRATIC * scrolls[:, 1].var(0)
        sharper = spreads(on_screen).amin(1) < spreads(on_screen - scrolls[:SURVEYED]).amin(1)
        camera.drift.copy_(scrolls[:, 1].median(0).values)
        camera.axes.mul_(~(roams & erratic & sharper))
    return torch.where(camera.axes > 0, scrolls, camera.drift)


def fit_pushes(
    networks: SpriteNetworks, trainer: Trainer, name: str, sample: Sample, near: Tensor, scrolls: Tensor, steps: int
) -> Tensor:
    """Sharpen the player's locator on the pushes' likelihood, and return its (N, 3, 2) positions."""
    locator, pushes = networks.player, networks.pushes

    def centred(batch: np.ndarray) -> Tensor:
        return locator.centred(sample.clips(batch).flatten(0, 1), near[batch].flatten(0, 1)).unflatten(0, (-1, 3))

    centres = sample.map(centred)
    crops = sample.map(
        lambda batch: _bytes(crop(sample.clips(batch).flatten(0, 1), centres[batch].flatten(0, 1), SEEN))
    )
    crops = crops.unflatten(0, (-1, 3))
    foregrounds = sample.map(lambda batch: crop(sample.foregrounds[batch] / 255, centres[batch, CURRENT], LAYER, 0))

    def locate(batch: np.ndarray) -> tuple[Tensor, Tensor]:
        offsets, layers = locator(crops[batch].flatten(0, 1) / 255)
        return centres[batch] + offsets.unflatten(0, (-1, 3)), layers[CURRENT::3]

    def loss(batch: np.ndarray) -> dict[str, Tensor]:
        positions, layer = locate(batch)
        scatter = pushes.loss(positions.diff(dim=1) - scrolls[batch]).mean()
        return {"loss": scatter + layer_loss(layer, foregrounds[batch]).mean(), "noise": pushes.noise.mean()}

    pushes.start(sample.map(lambda batch: locate(batch)[0].diff(dim=1) - scrolls[batch], 3 * SURVEYED))
    trainer.fit(name, nn.ModuleList([locator, pushes]), loss, sample.indices, Schedule(steps, 24, 4e-3))
    return sample.map(lambda batch: locate(batch)[0])


def fit_codes(
    networks: SpriteNetworks,
    trainer: Trainer,
    name: str,
    sample: Sample,
    positions: Tensor,
    scrolls: Tensor,
    steps: int,
) -> None:
    """Train the painter, then cluster the pushes and effects."""
    painter, displacements = networks.painter, positions.diff(dim=1) - scrolls

    def cut_out(batch: np.ndarray) -> Tensor:
        scene, patch = scene_and_patch(sample.clips(batch), positions[batch], scrolls[batch])
        return _bytes(torch.stack([scene.sprite, scene.ground, patch], 1))

    images = sample.map(cut_out)
    places = Scene.places_of(positions[:, CURRENT], positions[:, -1], scrolls[:, -1])

    def example(batch: np.ndarray | Tensor) -> tuple[Scene, Tensor]:
        sprite, ground, patch = (images[batch] / 255).unbind(1)
        return Scene(sprite, ground, places[batch]), patch

    def loss(batch: np.ndarray) -> dict[str, Tensor]:
        scene, patch = example(batch)
        mean, log_deviation = painter.effect(scene, patch)
        error = painter.error(scene, mean + log_deviation.exp() * torch.randn_like(mean), patch).mean()
        nats = divergence(mean, log_deviation).mean()
        return {"loss": error + EFFECT_COST * nats, "error": error, "nats": nats}

    def error(members: Tensor, effect: Tensor) -> Tensor:
        scene, patch = example(members[:256])
        return painter.error(scene, effect.expand(len(patch), -1), patch)

    trainer.fit(name, painter, loss, sample.indices, Schedule(steps, 32, 4e-3))
    effects = sample.map(lambda batch: painter.effect(*example(batch))[0])
    with torch.no_grad():
        pushes = networks.pushes(displacements)
        networks.codes.fit(pushes, effects, resolution(pushes, networks.pushes.noise), error)
    networks.camera.fit_following(displacements[:, -1], scrolls[:, -1])


def scene_and_patch(clips: Tensor, positions: Tensor, scrolls: Tensor) -> tuple[Scene, Tensor]:
    scene = Scene.of(clips[:, CURRENT], positions[:, CURRENT], positions[:, -1], scrolls[:, -1])
    return scene, crop(clips[:, -1], positions[:, -1].round().long(), PATCH)


def _bytes(images: Tensor) -> Tensor:
    return (255 * images).round().byte()
