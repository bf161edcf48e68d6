"""A crash of the machine loses what was not synced: such a file may be left empty, cut short or full of zeros."""

import os

import pytest

from tests.rewind.disk import run, write
from tianshu_tui.rewind.checkpoints.store import blob_id

DAMAGE = {"empty": lambda data: b"", "cut": lambda data: data[:-5], "zeros": lambda data: bytes(len(data))}


def copy_of(home, text):
    blob = blob_id(text.encode())
    [copy] = home.glob(f".tianshu/checkpoints/v1/*/session-*/objects/{blob[:2]}/{blob[2:]}")
    return copy


def spoil(file, how="empty"):
    file.chmod(0o600)
    file.write_bytes(DAMAGE[how](file.read_bytes()))


async def test_the_copy_and_the_log_are_on_the_disk_before_going_back_replaces_a_file(
    start, turn, project, home, monkeypatch
):
    await turn(user := start(), "Write", write("a.txt", "work\n"))
    [log] = home.glob(".tianshu/sessions/*/*.jsonl")
    synced, fsync, logged = {}, os.fsync, log.stat().st_size

    def note(descriptor):
        if (project / "a.txt").exists():
            synced[os.fstat(descriptor).st_ino] = os.fstat(descriptor).st_size
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", note)
    await user.asks("/rollback")

    assert not (project / "a.txt").exists()
    assert copy_of(home, "work\n").stat().st_ino in synced and synced[log.stat().st_ino] > logged


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("change", [write("a.txt", "two\n"), run("echo two > a.txt")], ids=["tool", "command"])
async def test_a_damaged_copy_is_made_again(start, turn, project, home, how, change):
    await turn(user := start(), "Write", write("a.txt", "one\n"))
    await user.quits()
    spoil(copy_of(home, "one\n"), how)

    await turn(user := start(start="continue"), "Change it", change)
    await user.asks("/rollback")

    assert (project / "a.txt").read_text() == "one\n"


async def test_copies_are_still_found_if_their_store_lost_its_own_files(start, turn, project, home):
    (project / "a.txt").write_text("one\n")
    await turn(user := start(), "Change it", run("echo two > a.txt"))
    await user.asks("/diff")
    await user.quits()
    for name in ("HEAD", "config"):
        spoil(next(home.glob(f".tianshu/checkpoints/v1/*/session-*/{name}")), "zeros")

    await start(start="continue").asks("/rollback")

    assert (project / "a.txt").read_text() == "one\n"


@pytest.mark.parametrize("lost", ["files/*", "objects/??/*"])
async def test_a_damaged_snapshot_is_taken_again(start, turn, project, home, lost, any_size):
    (project / "a.txt").write_text("one\n")
    await turn(user := start(), "Look", run("true"))
    await user.quits()
    [store] = home.glob(".tianshu/checkpoints/v1/*/snapshots")
    for file in store.glob(lost):
        status = file.stat()
        spoil(file, "zeros")
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    os.utime(store / "ready", (1, 1))  # Before the machine last started.

    await turn(user := start(), "Change it", run("echo two > a.txt"))
    await user.asks("/rollback")

    assert (project / "a.txt").read_text() == "one\n"
