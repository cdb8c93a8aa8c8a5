"""Writing files so that a crash leaves the old version or the new one, and reading versioned manifests."""

import errno
import hashlib
import json
import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from latent_actions.errors import InputError

PathLike = str | os.PathLike[str]
PARTIAL, LOCK, UNFINISHED = ".partial", ".lock", "unfinished"
SPARE_BYTES = 2**20
"""Left free by a large write, for the manifest that follows it."""
RESTORE = "restore it from a copy or make it again."
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
MANIFESTS = ("config.json", "manifest.json")
OWN_FILE = re.compile(
    r"(config\.json|manifest\.json|\.lock|weights-[0-9a-f]{12}\.safetensors|shard-[0-9a-f]{8}-\d{5}-[a-z_]+\.npy)"
    r"(\.partial)?|events\.out\.tfevents\.\d+\..+\.\d+\.\d+"
)
"""The names that we write in the folder of a dataset, a module or a log. Whatever else is there is the user's."""


class UnreadableError(InputError):
    """A stored file cannot be read. Its `args` are the cause and the cure, so a caller can offer a better cure."""

    def __str__(self) -> str:
        return "; ".join(self.args)


@contextmanager
def replacing(path: Path, size: int | None = None) -> Iterator[IO[bytes]]:
    """Yield a binary file that takes the place of `path` once it is whole and synced.

    Give the `size` in bytes of a large file, and a disk without room for it is refused before it is filled.
    """
    if size is not None:
        require_space(path.parent, size)
    partial = path.with_name(path.name + PARTIAL)
    try:
        with _needing_room(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
            _sync_folder(path.parent)
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def _needing_room(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"There is no room to write {path} ({error.strerror}), and what was saved before is kept; "
            "free some space and try again."
        ) from error


def require_growth(folder: Path, size: int, growth: int) -> None:
    """Refuse unless a file of `size` bytes in `folder` can grow by `growth`. Only trying finds quotas and limits."""
    require_space(folder, growth)
    with _needing_room(folder), tempfile.TemporaryFile(dir=folder) as trial:
        trial.seek(size)
        trial.writelines(bytes(min(2**20, growth - done)) for done in range(0, growth, 2**20))


def require_space(folder: Path, size: int) -> None:
    """Refuse to write `size` bytes to `folder`, which need not exist yet, if they would not fit."""
    usage = shutil.disk_usage(next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists()))
    # Some network and FUSE file systems report no size at all.
    if usage.total and usage.free < size + SPARE_BYTES:
        raise InputError(
            f"Writing {folder} takes {(size + SPARE_BYTES) / 1e6:,.1f} MB and its disk has {usage.free / 1e6:,.1f} MB "
            "free; free some space and try again."
        )


def _sync_folder(folder: Path) -> None:
    """Keep renames in their order through a power cut, on the systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def own_files(folder: Path) -> list[Path]:
    """The files in `folder` that have our names, with the manifest first."""
    found = (file for file in folder.glob("*") if OWN_FILE.fullmatch(file.name) and not file.is_dir())
    return sorted(found, key=lambda file: (file.name not in MANIFESTS, file))


def remove_own(folder: Path) -> None:
    """Delete our files in `folder`, and the folder if that empties it. A link is deleted, and never followed.

    The manifest goes first, so a kill leaves nothing that can be taken for whole.
    """
    if folder.is_symlink():
        folder.unlink()
    for file in own_files(folder):
        _remove(file)
    with suppress(OSError):
        folder.rmdir()


def _remove(file: Path) -> None:
    """Windows cannot delete a shard while a program still holds the episodes that are mapped from it."""
    try:
        file.unlink(missing_ok=True)
    except PermissionError:
        if file.suffix != ".npy":
            raise
        warnings.warn(f"Old shards in {file.parent} are still in use; the next save there deletes them.", stacklevel=1)


def write_json(path: Path, content: Any, *, indent: int | None = 2) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content, indent=indent).encode() + b"\n")


def write_manifest(path: Path, kind: str, version: int, content: dict[str, Any], *, indent: int | None = 2) -> None:
    write_json(path, {"format": f"latent-actions/{kind}", "format_version": version, **content}, indent=indent)


def read_manifest(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Read the manifest of a stored `kind` of thing, written in format `version` or an earlier one."""
    if not path.is_file():
        raise UnreadableError(f"{path.parent} is not a saved {kind}, as it has no {path.name}", "check the path.")
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise UnreadableError(f"{path} is damaged ({error})", RESTORE) from error
    if not isinstance(content, dict) or content.get("format") != f"latent-actions/{kind}":
        raise UnreadableError(f"{path} does not describe a latent-actions {kind}", "check the path.")
    found = content.get("format_version")
    if not isinstance(found, int) or found > version:
        raise UnreadableError(
            f"{path} has format version {found} and this release reads up to {version}", "upgrade it."
        )
    return content


def is_ours(folder: Path) -> bool:
    """Whether `folder` has the manifest of a run, a model, an agent or an encoder, even a damaged one."""
    config = folder / "config.json"
    return config.is_file() and b'"latent-actions/' in config.read_bytes()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a damaged stored file makes its parser raise into one sentence that names it."""
    try:
        _refuse_lfs_pointer(path)
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise UnreadableError(f"{path} is damaged or incomplete ({type(error).__name__}: {cause})", RESTORE) from error


def _refuse_lfs_pointer(path: Path) -> None:
    with suppress(OSError):
        if path.is_file() and path.stat().st_size < 1024 and path.read_bytes().startswith(LFS_POINTER):
            raise UnreadableError(
                f"{path} is a Git LFS pointer, and not the file itself",
                "install Git LFS, and run `git lfs pull` in the clone.",
            )


def member(folder: Path, name: str) -> Path:
    """The file that a manifest calls `name`, which must lie in the manifest's own folder."""
    if Path(name).name != name or name in ("", ".."):
        raise UnreadableError(f"The manifest in {folder} points outside its folder, to {name!r}", RESTORE)
    return folder / name


def is_temporary(path: Path, *patterns: str) -> bool:
    """Whether `path` is there only while a folder is being written: its lock, its checkpoints, or a partial file."""
    return path.name in (LOCK, UNFINISHED) or any(path.match(pattern + PARTIAL) for pattern in patterns)


def claim_folder(folder: Path, manifest: str, kind: str, version: int, pattern: str) -> None:
    """Make sure that `folder` is new, empty, or holds a `kind` of ours, and clear what a killed write left.

    Args:
        pattern: Matches the files that the manifest lists.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a {kind} is saved as a folder; choose another path.")
    ours = [file for file in own_files(folder) if file.match(pattern) or file.match(pattern + PARTIAL)]
    listed = ""
    if (folder / manifest).exists():
        listed = json.dumps(read_manifest(folder / manifest, kind, version))
    elif not (_is_fixed(folder) or all(is_temporary(file, manifest) for file in {*folder.glob("*")} - {*ours})):
        raise InputError(f"{folder} holds files that are not a latent-actions {kind}; choose a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    in_use = set(listed.split('"'))
    for file in [*ours, folder / (manifest + PARTIAL)]:
        if file.name not in in_use:
            _remove(file)


def _is_fixed(folder: Path) -> bool:
    """A checkpoint or a part of a run can go nowhere else, so it shares its folder with what the user put there."""
    config = folder.parent / "config.json"
    return UNFINISHED in folder.parts[-4:-2] or (config.is_file() and b'"latent-actions/run"' in config.read_bytes())


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
