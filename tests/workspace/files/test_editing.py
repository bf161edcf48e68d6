import asyncio
import errno
import os
import stat
import threading

import pytest

from tests.support.model import call, say
from tianshu_tui.base.threads import run_unstoppable
from tianshu_tui.protocol.entries import FileWritten
from tianshu_tui.protocol.events import ApprovalRequested
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Approve
from tianshu_tui.protocol.tools import Interrupted, Output

GBK = "# 这是一个测试文件，用于检查编码\n".encode("gbk")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\nc\r\n", b"\xef\xbb\xbfa\r\nB\r\nmore\r\nc\r\n"),
        (b"z\r\na\nb\r\nc\nd\r\n", b"z\r\na\nB\r\nmore\r\nc\nd\r\n"),
        (b"a\rb\rc", b"a\rB\rmore\rc"),
        (GBK + b"a\nb\nc", GBK + b"a\nB\nmore\nc"),
        (b"caf\xe9 \x81\na\nb\nc", b"caf\xe9 \x81\na\nB\nmore\nc"),
        ("\ufeffa\r\nb\r\nc é".encode("utf-16-le"), "\ufeffa\r\nB\r\nmore\r\nc é".encode("utf-16-le")),
        ("中文说明".encode() + b"\xff\na\nb\nc", "中文说明".encode() + b"\xff\na\nB\nmore\nc"),
    ],
    ids=["bom-crlf", "mixed", "cr", "gbk", "latin-1", "utf-16", "stray-byte"],
)
async def test_an_edit_leaves_every_other_byte_alone(use, project, before, after):
    (project / "f").write_bytes(before)
    await use("edit_file", path="f", old_string="a\nb\nc", new_string="a\nB\nmore\nc")
    assert (project / "f").read_bytes() == after


async def test_new_text_is_written_in_the_files_encoding_or_not_at_all(use, project):
    (project / "zh.py").write_bytes(GBK)
    (project / "de.py").write_bytes(german := "# Größe der Datei\n".encode("cp1252"))
    assert "gb18030" in (await use("edit_file", path="zh.py", old_string="测试", new_string="示例")).output
    refused = await use("edit_file", path="de.py", old_string="Datei", new_string="文件")
    assert (project / "zh.py").read_text("gbk") == "# 这是一个示例文件，用于检查编码\n"
    assert "is in cp1252" in refused.output
    assert (project / "de.py").read_bytes() == german


async def test_two_edits_in_one_reply_both_land(model, user, project):
    (project / "f").write_text("one\ntwo\n")
    first = call("edit_file", path="f", old_string="one", new_string="1")
    model.will(first + call("edit_file", path="f", old_string="two", new_string="2"), say("Done."))
    await user.asks("Use digits")
    assert (project / "f").read_text() == "1\n2\n"
    assert user.results[1].diff == "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n 1\n-two\n+2\n"
    assert user.saw(FileWritten) == [FileWritten(str(project / "f"))] * 2


@pytest.mark.parametrize(
    ("old", "advice"),
    [
        ("x = 1", "occurs 2 times in f (from line 2, 5)"),
        ("aa", "occurs 2 times"),
        ("def f():\n    y = 9\n    return x", "lines 1-3:\ndef f():\n    x = 1\n    return x"),
        ("def g():\n\tx = 1", "differs only in whitespace, is at lines 4-5"),
        ("def f():\n[...]\n    retur", "The nearest text is at lines 3-3"),
        ("retrun x", "    return x"),
        ("class Unrelated:", "Nothing in it is similar"),
        ("", "old_string is empty"),
    ],
)
async def test_an_edit_that_does_not_fit_one_place_changes_nothing_and_says_why(use, project, old, advice):
    (project / "f").write_text(text := "def f():\n    x = 1\n    return x\ndef g():\n    x = 1\naaa\n")
    result = await use("edit_file", path="f", old_string=old, new_string="new")
    assert result.status == "failed"
    assert advice in result.output
    assert (project / "f").read_text() == text


async def test_the_nearest_text_is_found_in_a_large_file(use, project):
    (project / "f").write_text("".join(f"value_{n} = compute({n}, 'padding padding')\n" for n in range(45_000)))
    result = await use("edit_file", path="f", old_string="value_41234 = compute(41234, 'pading')", new_string="")
    assert "lines 41235-41235" in result.output


async def test_new_text_is_literal_everywhere_it_goes(use, project):
    (project / "f").write_text("a.b a.b axb")
    result = await use("edit_file", path="f", old_string="a.b", new_string=r"\1\g<0>$&", replace_all=True)
    assert (project / "f").read_text() == r"\1\g<0>$& \1\g<0>$& axb"
    assert "2 occurrences" in result.output


async def test_a_file_is_replaced_only_by_a_model_that_knows_it(use, project):
    (notes := project / "notes").write_bytes(b"\xef\xbb\xbfmine\r\n")
    assert "read it first" in (await use("write_file", path="notes", content="x")).output
    await use("edit_file", path="notes", old_string="mine", new_string="ours")
    assert "read it first" in (await use("write_file", path="notes", content="x")).output
    await use("read_file", path="notes")
    notes.write_bytes(b"\xef\xbb\xbfnewer\r\n")
    assert "read it first" in (await use("write_file", path="notes", content="x")).output
    assert notes.read_bytes() == b"\xef\xbb\xbfnewer\r\n"

    await use("read_file", path="notes")
    await use("edit_file", path="notes", old_string="newer", new_string="newest")
    await use("write_file", path="notes", content="first\n")
    await use("write_file", path="notes", content="a\nb\n")
    assert notes.read_bytes() == b"\xef\xbb\xbfa\r\nb\r\n"


async def test_a_file_that_may_not_be_read_is_neither_quoted_nor_moved_into_view(model, start, project):
    (project / "private.txt").write_text("TOKEN=marker-123\n")
    miss = call("edit_file", path="private.txt", old_string="TOKEN=marker-000", new_string="")
    move = call("apply_patch", patch="*** Update File: private.txt\n*** Move to: public.txt")
    model.will(miss + move, say("Oh."))
    await start(deny=("read_file(private.txt)",)).asks("Change the token")
    assert len(model.requests[-1].tool_results) == 2
    assert b"marker-123" not in model.requests[-1].raw
    assert not (project / "public.txt").exists()


async def allow_after(user, meanwhile):
    user.types("Change it")
    request = await user.sees(ApprovalRequested)
    meanwhile()
    user.does(Approve(request.request_id, "allow"))
    await user.waits()
    return request


async def test_what_the_user_saves_while_a_write_awaits_approval_stays(model, start, project):
    (notes := project / "notes").write_text("old\n")
    model.will(call("read_file", path="notes"), call("write_file", path="notes", content="new\n"), say("Oh."))
    request = await allow_after(start(Mode.DEFAULT), lambda: notes.write_text("mine\n"))
    assert "-old\n+new\n" in request.diff
    assert "read it first" in model.requests[-1].last_tool_result
    assert notes.read_text() == "mine\n"


async def test_an_edit_joins_what_the_user_saved_during_its_approval(model, start, project):
    (notes := project / "notes").write_text("old\n")
    model.will(call("edit_file", path="notes", old_string="old", new_string="new"), say("Done."))
    await allow_after(start(Mode.DEFAULT), lambda: notes.write_text("old\nmine\n"))
    assert notes.read_text() == "new\nmine\n"


async def test_a_folder_that_becomes_a_link_during_the_approval_is_not_written_through(model, start, project, home):
    model.will(call("write_file", path="out/f", content="x"), say("Oh."))
    await allow_after(start(Mode.DEFAULT), lambda: (project / "out").symlink_to(home))
    assert "leads somewhere else" in model.requests[-1].last_tool_result
    assert not (home / "f").exists()


async def test_a_script_stays_executable_and_a_new_file_follows_the_umask(use, project):
    (script := project / "run.sh").write_text("echo a\n")
    script.chmod(0o755)
    os.utime(script, (0, 0))
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(script, *owner)
    umask = os.umask(0o002)
    try:
        await use("edit_file", path="run.sh", old_string="a", new_string="b")
        await use("write_file", path="deep/er/new.txt", content="x")
    finally:
        os.umask(umask)
    status = script.stat()
    assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (0o755, *owner)
    assert status.st_mtime > 0
    assert stat.S_IMODE((project / "deep/er/new.txt").stat().st_mode) == 0o664


async def test_a_symlink_stays_a_link_and_a_hard_link_keeps_the_old_content(use, project, home):
    (project / "real").write_text("old")
    (project / "link").symlink_to("real")
    os.link(project / "real", home / "store")
    result = await use("edit_file", path="link", old_string="old", new_string="new")
    assert (project / "link").is_symlink()
    assert ((project / "real").read_text(), (home / "store").read_text()) == ("new", "old")
    assert "hard links" in result.output


@pytest.mark.parametrize(
    ("path", "cause"),
    [("locked", "read-only"), ("blob", "binary"), ("folder", "is a folder"), ("pipe", "pipe"), ("lockd", "has locked")],
)
async def test_what_cannot_be_edited_is_named(use, project, lay_out, path, cause):
    lay_out({"locked": "a", "blob": b"a\0", "folder/f": "a"})
    (project / "locked").chmod(0o444)
    os.mkfifo(project / "pipe")
    assert cause in (await use("edit_file", path=path, old_string="a", new_string="b")).output


async def test_a_full_disk_leaves_the_file_whole_until_there_is_room(use, project, monkeypatch):
    (project / "f").write_text("old")
    fsync = os.fsync

    def full_in_the_project(descriptor):
        if any(os.path.samestat(os.fstat(descriptor), path.stat()) for path in project.iterdir()):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as disk:
        disk.setattr(os, "fsync", full_in_the_project)
        result = await use("edit_file", path="f", old_string="old", new_string="new")
    assert "No space left" in result.output
    assert (project / "f").read_text() == "old"
    assert sorted(os.listdir(project)) == [".git", "f"]
    await use("edit_file", path="f", old_string="old", new_string="new")
    assert (project / "f").read_text() == "new"


async def test_a_write_that_has_begun_is_finished_and_reported_despite_cancellation():
    begun, may_finish = threading.Event(), threading.Event()

    def write():
        begun.set()
        may_finish.wait()
        return Output("Changed f.")

    async def turn():
        with pytest.raises(Interrupted) as interrupted:
            await run_unstoppable(write, Interrupted)
        return interrupted.value.output.text

    task = asyncio.create_task(turn())
    await asyncio.to_thread(begun.wait)
    for _ in range(2):
        task.cancel()
        await asyncio.sleep(0)
    may_finish.set()
    assert await task == "Changed f."


async def test_text_that_only_looks_the_same_is_said_to_differ_in_its_accents(use, project):
    (project / "f").write_text("name = 'cafe\N{COMBINING ACUTE ACCENT}'\n")

    assert "accents" in (await use("edit_file", path="f", old_string="name = 'café'", new_string="")).output
