"""The project's own /tmp and caches: they last, file tools see them, and nothing in them reaches the real ones."""

import os
import re
import shutil
import tempfile
import time
from base64 import b64encode
from pathlib import Path

import pytest

from tests.support.files import commit, put, save
from tests.support.model import call, say
from tianshu_tui.workspace.sandbox.storage import clear_old, remove

DAY = 86_400


@pytest.fixture
def real_file():
    with tempfile.NamedTemporaryFile("w", dir="/tmp", suffix=".log") as file:
        print("the user's", file=file, flush=True)
        yield file.name


async def uses(work, tool, **arguments):
    work.model.will(call(tool, **arguments), say("Done."))
    work.user.types("Go on")
    return await work.result()


def all_sent(work):
    return str(work.model.requests[-1].body)


async def test_what_is_moved_to_tmp_is_still_there_after_a_restart(open_work, project):
    put(project, {"data/rows.csv": "1,2\n", ".gitignore": "data\n"})
    work = open_work()
    await work.runs("mv data /tmp/data.bak")
    assert "outlasts a restart" in all_sent(work)
    await work.user.quits()

    assert await open_work().runs("mv /tmp/data.bak data; ls /tmp | grep -c sandbox") == "1"
    assert (project / "data/rows.csv").read_text() == "1,2\n"


async def test_commands_and_file_tools_share_one_tmp(work):
    await work.runs("echo from-command > /tmp/a-5f2a.log")
    assert "from-command" in await uses(work, "read_file", path="/tmp/a-5f2a.log")
    assert "/tmp/a-5f2a.log" in await uses(work, "grep", pattern="from-", path="/tmp")

    await uses(work, "write_file", path="/tmp/new-5f2a/b.txt", content="from-tool")

    assert await work.runs("cat /tmp/new-5f2a/b.txt") == "from-tool"
    assert not os.path.exists("/tmp/new-5f2a")


async def test_a_link_in_tmp_leads_a_file_tool_nowhere_unasked(work, home):
    save(home / "Documents/taxes.txt", "private")
    await work.hides("ln -s ~/Documents /tmp/way-5f2a")

    work.model.will(call("read_file", path="/tmp/way-5f2a/taxes.txt"), say("Done."))
    work.user.types("Go on")

    assert "outside the project" in (await work.user.decides("skip")).reason


async def test_the_users_mention_means_the_real_file_even_beside_a_private_one(work, real_file):
    await work.runs(f"echo private > {real_file}")
    assert await work.runs(f"cat {real_file}") == "private"

    work.model.will(say("Read."))
    work.user.types(f"Look at @{real_file}")
    await work.user.decides("allow")
    await work.user.waits()

    assert "the user's" in all_sent(work)
    assert Path(real_file).read_text() == "the user's\n"


async def test_a_file_that_only_the_real_tmp_has_is_read_there_once_approved(work, real_file):
    work.begins(f"cat {real_file}")
    await work.user.decides("allow")

    assert await work.result() == "the user's"


async def test_a_command_that_must_leave_the_sandbox_is_told_where_its_tmp_file_is(work):
    await work.runs("echo body > /tmp/body-5f2a.md")

    refusal = await work.runs("cat /tmp/body-5f2a.md", outside_sandbox=True)
    work.begins("cat " + refusal.split(" is ")[1].removesuffix(". Name it so."), outside_sandbox=True)
    await work.user.decides("allow")

    assert await work.result() == "body"


async def test_tmp_is_aged_from_arrival_and_a_vanished_projects_caches_go(work, home, project):
    os.utime(save(project / "old.txt", "x"), (0, 0))
    await work.hides("mv old.txt /tmp/; mkdir -p ~/.tool/ro; touch ~/.tool/ro/a; chmod 500 ~/.tool/ro")
    await work.user.quits()
    (storage,) = (home / ".tianshu/sandbox").iterdir()

    clear_old(storage.parent, time.time() + 29 * DAY)
    assert (storage / "tmp/old.txt").exists() and (storage / "caches").exists()
    shutil.rmtree(project)
    clear_old(storage.parent, time.time())
    assert (storage / "tmp/old.txt").exists() and not (storage / "caches").exists()
    clear_old(storage.parent, time.time() + 31 * DAY)
    assert not storage.exists()


async def test_any_tools_cache_works_and_lasts_and_the_real_one_is_never_written(open_work, home):
    built = save(home / ".cache/some-tool/built", "good")
    save(home / ".other/store/a", "")
    work = open_work()

    await work.hides("cd; printf bad >> .cache/some-tool/built; mkdir .new; echo 1 | tee .new/a .other/store/b; cd -")
    await work.user.quits()
    work = open_work()

    assert await work.hides("cat ~/.cache/some-tool/built ~/.new/a ~/.other/store/b") == "goodbad1\n1"
    assert "1" in await uses(work, "read_file", path="~/.other/store/b")
    assert built.read_text() == "good" and not (home / ".new").exists() and not (home / ".other/store/b").exists()
    assert await work.hides("awk '/CapEff/ {print $2}' /proc/self/status") == "0" * 16


async def test_what_the_user_changes_at_home_meanwhile_is_seen(open_work, home):
    save(home / ".tool/settings", "old ")
    work = open_work()
    await work.hides("cat ~/.tool/settings ~/.tool/new ~/.late/a")

    save(home / ".tool/next", "changed ").replace(home / ".tool/settings")
    put(home, {".tool/new": "new ", ".late/a": "late"})

    assert await work.hides("cat ~/.tool/settings ~/.tool/new ~/.late/a") == "changed new late"


async def test_a_file_that_the_user_replaces_between_commands_is_fresh_and_as_guarded_as_before(
    open_work, home, project
):
    files = {home / ".gitconfig": "#old", project / ".git/config": "#old", project / ".env": "marker"}
    files |= {home / ".netrc": "marker", home / ".cargo/credentials.toml": "marker", home / "Documents/a": "marker"}
    for path, text in files.items():
        save(path, text)
    work = open_work()
    await work.runs("make --version")

    for path, text in files.items():
        # Twice, since the second file often gets the inode number of the first.
        for _ in range(2):
            save(path.with_name("next"), text.replace("old", "new")).replace(path)
        seen = await work.hides(f"echo '#bad' >> {path}; cat {path}")
        assert "marker" not in seen and ("#new" in seen) == (text == "#old")
        assert path.read_text() == text.replace("old", "new")

    shutil.rmtree(home / "Documents")
    save(home / "Documents/a", "marker")
    assert "marker" not in await work.hides("cat ~/Documents/a")


async def test_a_tools_folder_that_holds_a_secret_is_fresh_once_the_user_has_replaced_it(open_work, home):
    put(folder := home / ".cache/huggingface", {"token": "marker", "old": ""})
    work = open_work()
    for _ in range(2):
        await work.hides("ls ~/.cache/huggingface")

    shutil.rmtree(folder)
    put(folder, {"token": "marker", "model": "fresh"})

    text = await work.hides("cat ~/.cache/huggingface/*")
    assert "fresh" in text and "marker" not in text


async def test_commands_share_their_mounts_but_not_their_scripts_or_devices(work):
    # Each new mount of an empty folder has a new time stamp.
    show = "stat -c %z /run; find /dev/shm /tmp | grep -c -e shm/ -e /scripts/; touch /dev/shm/left"
    await work.runs("sleep 600", background=True)

    # Another test's new file in /tmp can outdate the mounts just as they are made.
    seen = [await work.hides(show) for _ in range(5)]

    assert all(text.endswith("\n1") for text in seen) and len(set(seen)) < len(seen)


async def test_the_model_hears_once_of_each_tools_folder_that_differs_from_the_users(open_work, home):
    put(home, {".local/share/other/a": "", ".cache/a": "", ".untouched/a": "", ".profile": "# mine"})
    work = open_work()

    for _ in range(2):
        await work.hides("(cd; mkdir -p .local/share/uv/python .new/a .cache/b; echo 1 > .toolrc)")

    told = re.findall(r'"~/(\S+)" exists only in this project', all_sent(work))
    assert told == [".local/share/uv", ".new", ".toolrc"]


async def test_a_setting_that_a_command_wrote_gives_way_to_the_users_later_one(open_work, home):
    put(home, {".config/go/env": "old ", ".config/go/other": "old "})
    work = open_work()
    await work.hides("echo command | tee ~/.config/go/env ~/.config/go/other")
    await work.user.quits()

    save(home / ".config/go/env", "later ")

    assert await open_work().hides("cat ~/.config/go/env ~/.config/go/other") == "later command"


async def test_a_download_that_only_the_sandbox_has_is_removed_there_and_the_users_own_asks(open_work, home):
    kept = save(home / ".m2/repository/mine/a.jar", "")
    work = open_work()
    await work.hides("mkdir -p ~/.m2/repository/damaged/1")

    await work.runs("rm -rf ~/.m2/repository/damaged")

    assert await work.hides("ls ~/.m2/repository") == "mine"
    work.begins("rm -rf ~/.m2/repository/damaged ~/.m2/repository/mine")
    await work.user.decides("skip")
    assert kept.exists()


async def test_a_secret_in_a_tools_folder_cannot_be_moved_into_sight(open_work, home):
    put(home, {".config/gh/hosts.yml": "marker", ".cargo/credentials.toml": "marker"})
    work = open_work()

    await work.hides("mv ~/.config/gh ~/.config/a; mv ~/.cargo ~/.b; ln ~/.cargo/credentials.toml ~/.cargo/c")

    assert "marker" not in await work.hides("grep -rhs marker ~")


async def test_a_project_in_a_tools_folder_is_really_written_to(open_work, home):
    (folder := home / ".config/editor").mkdir(parents=True)

    await open_work(folder=folder).runs("touch init.lua")

    assert (folder / "init.lua").exists()


async def test_installing_a_program_from_a_script_fails_rather_than_vanishes(open_work, home):
    (home / "go/bin").mkdir(parents=True)

    assert "Read-only file system" in await open_work().hides("touch ~/go/bin/tool")


async def test_where_no_overlay_can_be_mounted_the_real_cache_is_read_only(open_work, home, monkeypatch):
    (home / ".cache/uv").mkdir(parents=True)
    monkeypatch.setenv("SOME_CACHE_DIR", "/var/cache")
    work = open_work()
    await work.runs("true")
    await work.user.quits()
    (layer,) = home.glob(".tianshu/sandbox/*/caches/home-0/layers/.cache")
    remove(str(layer))
    layer.touch()  # The mount now fails, as it does where the system forbids it.

    text = await open_work().hides('touch ~/.cache/uv/a; mkdir "$XDG_CACHE_HOME" "$SOME_CACHE_DIR" && echo made')

    assert "Read-only file system" in text and "made" in text
    assert not list((home / ".cache/uv").iterdir())


async def test_a_committed_secret_is_named_at_the_start_and_masked_even_when_encoded(open_work, project):
    secret = "marker-5f2a9c71e0-0b1c2d3e"
    commit(project, {".env": f"API_TOKEN={secret}\n", "tests/.env": f"API_TOKEN={secret}\n"})
    work = open_work()

    text = await work.hides("git show HEAD:.env > /tmp/e; base64 /tmp/e; od -An -tx1 /tmp/e | tr -d ' \\n'; rev /tmp/e")

    assert "Git holds .env, so the sandbox cannot hide it" in work.user.announcements
    assert text.count("[masked:API_TOKEN]") == 3
    assert b64encode(secret[2:11].encode()).decode() not in text and secret.encode().hex() not in text
