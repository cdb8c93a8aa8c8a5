"""One writer to a folder, by a lock that the system releases when its holder dies."""

import errno
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from latent_actions.errors import InputError
from latent_actions.storage.files import LOCK

# The system's lock belongs to a whole process, so its threads are told apart here.
_holders: dict[tuple[int, Path], object] = {}
_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Refuse any other writer of `folder` for the duration. The holder may lock it again.

    The folder is made if need be, and taken away again if nothing was put in it.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and this is saved as a folder; choose another path.")
    key, thread = (os.getpid(), folder.resolve()), threading.current_thread()
    if _holders.get(key) is thread:
        yield
        return
    if _holders.setdefault(key, thread) is not thread:
        raise _in_use(folder)
    made = [path for path in (key[1], *key[1].parents) if not path.exists()]
    try:
        descriptor = _acquire(folder)
        try:
            yield
        finally:
            _release(descriptor, key[1] / LOCK)
    finally:
        del _holders[key]
        with suppress(OSError):
            for path in made:
                path.rmdir()


def _acquire(folder: Path) -> int:
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder / LOCK, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            _lock(descriptor)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                os.close(descriptor)
                raise _in_use(folder) from error
            warnings.warn("This file system has no locks, so a second process would not be refused.", stacklevel=1)
        # A holder deletes the file as it leaves, and a lock on a deleted file keeps nobody out.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), (folder / LOCK).stat()):
                return descriptor
        os.close(descriptor)


def _in_use(folder: Path) -> InputError:
    return InputError(f"{folder} is being written by another process; let that one end, or choose another folder.")


if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _release(descriptor: int, path: Path) -> None:
        os.close(descriptor)
        with suppress(OSError):  # The next holder has it open.
            path.unlink()

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        # Unlike flock, this is not inherited by an environment's forked workers, which may outlive their parent.
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _release(descriptor: int, path: Path) -> None:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)
