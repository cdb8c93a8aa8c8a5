import errno
import fcntl
import multiprocessing
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from latent_actions import LAPO, InputError, Trajectories
from latent_actions.storage.locks import locked


@pytest.fixture(params=["dataset", "model"])
def stored(request, cart_pole, checkout):
    return cart_pole if request.param == "dataset" else LAPO.load(checkout / "tests/fixtures/format-1/run/lapo")


def test_space_is_checked_before_a_large_write(stored, tmp_path, monkeypatch, contents):
    stored.save(tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(total=10**9, free=2**20 + 1000))
    for folder in (tmp_path, tmp_path / "new" / "deeper"):
        with pytest.raises(InputError, match=r"has 1\.0 MB free; free some space"):
            stored.save(folder)
    assert contents(tmp_path) == before
    assert not (tmp_path / "new").exists()


def test_a_disk_that_fills_during_a_write_leaves_the_old_version(stored, tmp_path, monkeypatch, contents):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    stored.save(tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="no room to write"):
        stored.save(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("kind", "orphans"),
    [
        (Trajectories, ["shard-0123abcd-00000-actions.npy", "shard-0123abcd-00001-actions.npy.partial"]),
        (LAPO, ["weights-0123456789ab.safetensors.partial", "config.json.partial", ".lock"]),
    ],
)
def test_what_a_killed_write_left_is_cleared(kind, orphans, cart_pole, cart_pole_model, tmp_path):
    for name in orphans:
        (tmp_path / name).write_text("half")
    (cart_pole if kind is Trajectories else cart_pole_model).save(tmp_path)
    kind.load(tmp_path)
    assert not [name for name in orphans if (tmp_path / name).exists()]


@pytest.mark.parametrize("name", ["film.mp4.partial", "shard-1.npy", "weights-mine.safetensors"])
def test_files_that_only_look_like_ours_are_left_alone(name, stored, tmp_path, contents):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="new or empty folder"):
        stored.save(tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


def test_a_lock_admits_its_holder_and_no_other_thread(stored, tmp_path):
    with locked(tmp_path), ThreadPoolExecutor() as threads:
        stored.save(tmp_path)
        with pytest.raises(InputError, match="being written"):
            threads.submit(stored.save, tmp_path).result()


def test_a_lock_leaves_nothing_behind_and_holds_until_its_outermost_block_ends(tmp_path):
    folder = tmp_path / "new" / "deeper"
    with locked(folder), ThreadPoolExecutor() as threads:
        with locked(folder / ".." / "deeper"):
            pass
        with pytest.raises(InputError, match="being written"):
            threads.submit(locked(folder).__enter__).result()
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_is_refused_and_does_not_keep_the_lock_of_a_dead_parent(tmp_path):
    processes = multiprocessing.get_context("fork")
    ours, theirs = processes.Pipe()

    def holder():
        with locked(tmp_path):
            if os.fork():
                os.wait()
            with pytest.raises(InputError, match="being written"), locked(tmp_path):
                pass
            theirs.send("refused")
            theirs.poll(60)
            os._exit(0)

    parent = processes.Process(target=holder)
    parent.start()
    try:
        assert ours.poll(60)
        with pytest.raises(InputError, match="being written"), locked(tmp_path):
            pass
        parent.kill()
        parent.join()
        with locked(tmp_path):
            pass
    finally:
        ours.send("end")
        parent.kill()


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_a_file_system_without_locks_gets_a_warning(code, cart_pole, tmp_path, monkeypatch):
    def unsupported(descriptor, operation):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with pytest.warns(UserWarning, match="no locks"):
        cart_pole.save(tmp_path)
    assert len(Trajectories.load(tmp_path).episodes) == len(cart_pole.episodes)
    assert not (tmp_path / ".lock").exists()


def test_a_command_puts_the_signal_handlers_back(command):
    before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    command("collect --env CartPole-v1 --steps 9 --out data")
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == before
