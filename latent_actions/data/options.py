"""How to read outside formats. These are the keywords of `Trajectories.load` and the flags of the commands."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal

from latent_actions.data.limits import require_frame_size
from latent_actions.errors import InputError, require_at_least

LEAST_SIDE = 16
ROLES = (
    *("observations", "next_observations", "actions", "rewards", "success", "known", "valid"),
    *("starts", "dones", "terminated", "truncated", "episode", "step", "ends", "lengths"),
)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read videos, image folders, arrays and Minari datasets."""

    crop: tuple[int, int, int, int] | None = None
    """Top, left, height and width of the part of each frame to keep, in the source's pixels."""
    resize: tuple[int, int] | None = None
    """Height and width after any crop. By default, videos and image files shrink to at most 96 pixels a side."""
    value_range: tuple[float, float] | None = None
    """The values that are black and white, for images that are not 8-bit, such as depth. Others are clipped."""
    frame_skip: int | None = None
    """Keep one frame in this many. By default, one for each step of the environment."""
    frames_per_step: float | None = None
    """How many frames the source has for each step of the environment: 1 unless given."""
    cut_threshold: float = 3.0
    """An episode ends at a change this many times as large as those around it. 0 takes the rows as they come."""
    keys: tuple[str, ...] = ()
    """The entries of Dict observations to keep, or the name of the array that holds the observations."""
    roles: tuple[str, ...] = ()
    """Which array or column is what, as in actions=steer,throttle ends=meta/splits. dones= leaves that one out."""
    symbols: bool | None = None
    """Whether whole numbers are symbols, and not magnitudes or pixels. By default, in a small grid of few values."""
    layout: str | None = None
    """The axes of an array of observations, such as THWC, TCHW or ETD: Episode, Time, Channel, Height, Width, Data."""
    dones: Literal["last", "first", "unknown"] | None = None
    """Whether `dones` marks an episode's last row, which is usual, or its first. unknown drops the marked rows."""
    autoreset: Literal["next-step", "same-step", "disabled"] | None = None
    """How the vector environment behind a log reset: on the step after an ending, as Gymnasium's do, or on the same."""
    action_shift: int | None = None
    """1 if each row holds the action and reward that led to it; -1 for the next row's. 0 takes them as they are."""
    pattern: str | None = None
    """Read only a folder's files that match this, such as '*.mp4' or 'train/*'."""
    action_names: tuple[str, ...] = ()
    """The actions in their order, for a label file that names them."""
    no_actions: bool = False
    """Leave out the source's actions, rewards and success flags."""
    any_values: bool = False
    """Accept observations that the environment does not seem to give."""

    def __post_init__(self) -> None:
        if isinstance(self.roles, Mapping):
            object.__setattr__(self, "roles", [f"{role}={name or ''}" for role, name in self.roles.items()])
        for name in ("keys", "roles", "action_names"):
            value = getattr(self, name)
            object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
        for entry in (entry for entry in self.roles if "=" not in entry or entry.partition("=")[0] not in ROLES):
            raise InputError(f"roles has {entry!r}; give ROLE=NAME, where the role is one of {', '.join(ROLES)}.")
        for name, parts in (("crop", ("top", "left", "height", "width")), ("resize", ("height", "width"))):
            if (value := getattr(self, name)) is not None:
                if not hasattr(value, "__len__") or len(value) != len(parts) or not all(map(_whole, value)):
                    raise InputError(f"{name} is {value!r}; give ({', '.join(parts)}) in whole pixels.")
                object.__setattr__(self, name, tuple(map(int, value)))
        if self.crop and (min(self.crop[:2]) < 0 or min(self.crop[2:]) < 1):
            raise InputError(f"crop is {self.crop}; give a corner at 0 or beyond and a size of 1 or more.")
        if size := self.resize or (self.crop and self.crop[2:]):
            if min(size) < LEAST_SIDE:
                raise InputError(f"Frames would be {size[0]}×{size[1]}; keep at least {LEAST_SIDE} pixels a side.")
            require_frame_size(size)
        if (ends := self.value_range) is not None:
            numbers = hasattr(ends, "__len__") and len(ends) == 2 and all(isinstance(end, Real) for end in ends)
            if not numbers or not -math.inf < ends[0] < ends[1] < math.inf:
                raise InputError(f"value_range is {ends!r}; give two numbers, the lower first.")
            object.__setattr__(self, "value_range", (float(ends[0]), float(ends[1])))
        require_at_least(1, frame_skip=self.frame_skip)
        require_at_least(0.001, frames_per_step=self.frames_per_step)
        if self.frame_skip is not None and not _whole(self.frame_skip):
            raise InputError(f"frame_skip is {self.frame_skip}; give a whole number.")
        if not (self.cut_threshold == 0 or self.cut_threshold > 1):
            raise InputError(f"cut_threshold is {self.cut_threshold}; give more than 1, or 0 to look for no cuts.")
        if self.layout is not None and not re.fullmatch("(T|ET|TE)(D*|HW|HWC|CHW)", self.layout):
            raise InputError(f"layout is {self.layout!r}; give T, ET or TE and then D, HW, HWC or CHW, as in 'THWC'.")
        if self.dones not in (None, "last", "first", "unknown"):
            raise InputError(f"dones is {self.dones!r}; use 'last', 'first' or 'unknown'.")
        if self.autoreset not in (None, "next-step", "same-step", "disabled"):
            raise InputError(f"autoreset is {self.autoreset!r}; use 'next-step', 'same-step' or 'disabled'.")
        if self.action_shift is not None:
            if not _whole(self.action_shift):
                raise InputError(f"action_shift is {self.action_shift!r}; give a whole number of rows.")
            object.__setattr__(self, "action_shift", int(self.action_shift))
        self.timing()

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "ReadOptions":
        names = [field.name for field in fields(cls)]
        if unknown := sorted(set(options) - set(names)):
            raise InputError(f"There is no option {unknown[0]!r}; use any of {', '.join(names)}.")
        return cls(**options)

    @property
    def named(self) -> dict[str, tuple[str, ...]]:
        """The names that `roles` gives for each role."""
        pairs = (entry.split("=", 1) for entry in self.roles)
        return {role: tuple(filter(None, names.split(","))) for role, names in pairs}

    def without_capture(self) -> "ReadOptions":
        """Without the options that a model keeps."""
        kept = ("crop", "resize", "value_range", "frame_skip", "frames_per_step", "keys", "symbols")
        return replace(self, **{name: getattr(ReadOptions, name) for name in kept})

    def timing(self) -> tuple[int, int]:
        """How many frames, and how many steps of the environment, one transition spans."""
        ratio = self.frames_per_step or 1
        frames = int(self.frame_skip or max(1, round(ratio)))
        steps = round(frames / ratio)
        if steps < 1 or abs(frames / ratio - steps) > 0.02 * steps:
            raise InputError(
                f"With {ratio:g} frames for each step, one frame in {frames} is {frames / ratio:.2f} steps; "
                "give a frame_skip that makes a whole number of steps."
            )
        return frames, steps


def is_label_file(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".ods") and not path.is_dir()


def _whole(value: Any) -> bool:
    return hasattr(value, "__index__") or (isinstance(value, float) and value.is_integer())
