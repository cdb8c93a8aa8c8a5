"""LeRobot's datasets of versions 2 and 3: Parquet files of steps, with each camera in them or in videos beside them."""

import io
import json
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from latent_actions.data.capture import Capture
from latent_actions.data.episode import Episode
from latent_actions.data.readers import images, video
from latent_actions.data.readers.arrays import episodes_from_arrays, episodes_from_frames, note_unused
from latent_actions.data.readers.arrow import as_array, parquet_file
from latent_actions.data.readers.context import ReadContext, naming
from latent_actions.data.readers.folders import listing
from latent_actions.data.readers.pictures import fitted_pictures
from latent_actions.errors import InputError

INFO = Path("meta", "info.json")
COLUMNS = {
    "episode_index": "episode",
    "frame_index": "step",
    "action": "actions",
    "actions": "actions",
    "next.reward": "rewards",
    "next.success": "success",
}
BOOKKEEPING = {"timestamp", "index", "task_index", "next.done"}


def is_dataset(folder: Path) -> bool:
    return (folder / INFO).is_file() and b'"codebase_version"' in (folder / INFO).read_bytes()


def sources(root: Path, context: ReadContext) -> list[tuple[Path, Any]]:
    with naming(root / INFO):
        dataset = _Dataset(root, context)
    if not (files := listing(root / "data", "*.parquet") if (root / "data").is_dir() else []):
        raise InputError(f"{root} has no Parquet files under data/; download them, or read its videos with `pattern`.")
    return [(file, partial(dataset.read, file)) for file in files]


class _Dataset:
    """The observations are the `keys`. By default that is the first camera, or without one all the states."""

    def __init__(self, root: Path, context: ReadContext) -> None:
        self.root, self.context, self.info = root, context, json.loads((root / INFO).read_bytes())
        if not (version := self.info["codebase_version"]).startswith(("v2.", "v3.")):
            raise InputError(f"It is of LeRobot's version {version}; convert it to version 2 or 3.")
        given = {name: role for role, names in context.options.named.items() for name in names[:1]}
        self.roles = {name: role for name, role in COLUMNS.items() if role not in context.options.named} | given
        self.kinds = {name: feature["dtype"] for name, feature in self.info["features"].items()}
        offered = [
            name
            for name, kind in self.kinds.items()
            if name not in {*COLUMNS, *given, *BOOKKEEPING} and kind != "string"
        ]
        cameras = [name for name in offered if self.kinds[name] in ("video", "image")]
        states = [name for name in offered if name.startswith(("observation", "state"))]
        if unknown := given.keys() - self.kinds.keys() or context.options.named.keys() & {"observations"}:
            raise InputError(f"`roles` cannot take {min(unknown)}; choose among {', '.join(offered)}, or use `keys`.")
        context.autoreset = context.autoreset or "disabled"
        context.default_keys = tuple(cameras[:1] or states)
        keys = context.keys
        self.camera = next((key for key in keys if key in cameras), None)
        if not keys or set(keys) - set(offered) or (self.camera and len(keys) > 1):
            raise InputError(f"Choose `keys` among {', '.join(offered)}: one camera, or any of the others.")
        note_unused(set() if context.options.keys else set(offered) - set(keys), False, context)

    def read(self, path: Path) -> Iterator[Episode]:
        context, source = self.context, self.context.name(path)
        with parquet_file(path) as file:
            names = [name for name in file.schema_arrow.names if name in (*self.roles, "timestamp", *context.keys)]
            table = file.read([name for name in names if name != self.camera], use_threads=False)
            arrays = {self.roles.get(name, name): as_array(table[name], name) for name in table.column_names}
            times = arrays.pop("timestamp")
            if self.camera is None:
                return episodes_from_arrays(arrays, source, context)
            filmed = self.kinds[self.camera] == "video"
            pictures = self._filmed(arrays["episode"].ravel(), times.ravel()) if filmed else self._embedded(path, file)
            frames = fitted_pictures(pictures, context, Capture("frames", context.keys))
        context.alone = False
        return episodes_from_frames(frames, arrays, source, context)

    def _embedded(self, path: Path, file: Any) -> Iterator[np.ndarray]:
        for batch in file.iter_batches(16, columns=[self.camera], use_threads=False):
            for cell in batch[0].to_pylist():
                content = io.BytesIO(cell["bytes"]) if cell["bytes"] else None
                yield images.pixels(path if content else self._inside(cell["path"]), self.context, content)

    def _filmed(self, episodes: np.ndarray, times: np.ndarray) -> Iterator[np.ndarray]:
        """Each row's frame is the one at its time. A video of version 3 holds many episodes, and is decoded once."""
        places = {episode: self._place(episode) for episode in np.unique(episodes).tolist()}
        tolerance = 0.5 / self.info["fps"]
        for path, rows in groupby(zip(episodes.tolist(), times.tolist(), strict=True), lambda row: places[row[0]][0]):
            if not path.is_file():
                raise InputError(f"Its video {path} is missing; download it, or choose other `keys`.")
            with naming(path), closing(video.frames(path, self.context)) as frames:
                for episode, time in rows:
                    wanted = places[episode][1] + time
                    frame, at = next(((f, t) for f, t in frames if t is not None and t > wanted - tolerance), (None, 0))
                    if frame is None or at > wanted + tolerance:
                        raise InputError(f"It has no frame at {wanted:.3f} s, for episode {episode}; restore it.")
                    yield frame

    def _place(self, episode: int) -> tuple[Path, float]:
        """An episode's video, and the time at which it begins there."""
        fields: dict[str, Any] = {"video_key": self.camera, "episode_index": episode}
        if self.info["codebase_version"].startswith("v2."):
            fields["episode_chunk"] = episode // self.info["chunks_size"]
        else:
            fields |= self._episodes[episode]
        return self._inside(self.info["video_path"].format(**fields)), fields.get("from_timestamp", 0)

    @cached_property
    def _episodes(self) -> dict[int, dict[str, Any]]:
        fields, found = ("chunk_index", "file_index", "from_timestamp"), {}
        for path in listing(self.root / "meta" / "episodes", "*.parquet"):
            with naming(path), parquet_file(path) as file:
                for row in file.read(["episode_index", *(f"videos/{self.camera}/{f}" for f in fields)]).to_pylist():
                    found[row["episode_index"]] = {field: row[f"videos/{self.camera}/{field}"] for field in fields}
        return found

    def _inside(self, name: str) -> Path:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"It points outside its dataset, to {name!r}; copy that file in.")
        return self.root / name
