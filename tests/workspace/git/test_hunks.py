from hypothesis import given
from hypothesis import strategies as st

from tests.support.model import call, say
from tests.support.programs import git
from tianshu_tui.protocol.events import DiffOffered
from tianshu_tui.protocol.hunks import HunkDecision
from tianshu_tui.protocol.ops import SettleDiff
from tianshu_tui.workspace.files.comparison import Comparison

LINES = "".join(f"line {number}\n" for number in range(1, 31))
EDITED = LINES.replace("line 3\n", "three\n").replace("line 25\n", "twenty-five\n")


async def offer(user, scope="tree"):
    user.types(f"/diff {scope}")
    return await user.sees(DiffOffered)


async def settle(user, offered, *remarks):
    user.does(SettleDiff(offered.request_id, remarks))
    await user.waits()


async def test_one_hunk_is_reverted_the_other_kept_and_the_model_is_told(commit, project, model, start):
    commit({"a.txt": LINES})
    (project / "a.txt").write_text(EDITED)
    index = (project / ".git/index").read_bytes()
    model.will(say("Noted."))
    user = start(full_screen=True)

    await settle(user, await offer(user), HunkDecision(1, revert=True))
    assert (project / "a.txt").read_text() == LINES.replace("line 3\n", "three\n")
    assert (project / ".git/index").read_bytes() == index and not model.requests

    await user.asks("Go on")
    [notice] = [text for text in model.requests[0].user_texts if "reverted" in text]
    assert "a.txt:22\n-line 25\n+twenty-five" in notice and "three" not in notice


async def test_undo_brings_back_a_reverted_edit_of_the_users_own(commit, project, model, start):
    commit({"a.txt": LINES})
    (project / "a.txt").write_text(EDITED)
    (project / "mine.txt").write_text("mine")
    user = start(full_screen=True)

    await settle(user, await offer(user), HunkDecision(0, revert=True), HunkDecision(2, revert=True))
    assert not (project / "mine.txt").exists()
    await user.asks("/undo")

    assert [(project / name).read_text() for name in ("a.txt", "mine.txt")] == [EDITED, "mine"]


async def test_comments_go_to_the_model_with_their_hunks(commit, project, model, start):
    commit({"a.txt": LINES})
    (project / "a.txt").write_text(EDITED)
    model.will(say("Will do."))
    user = start(full_screen=True)

    await settle(user, await offer(user), HunkDecision(0, comment="Use digits"))

    assert model.requests[0].user_texts[-1].endswith("a.txt:1\n-line 3\n+three\nComment: Use digits")
    assert (project / "a.txt").read_text() == EDITED


async def test_a_file_that_changed_since_it_was_shown_stays(commit, project, model, start):
    commit({"a.txt": LINES, "b.txt": LINES})
    (project / "a.txt").write_text(EDITED)
    (project / "b.txt").write_text(EDITED)
    user = start(full_screen=True)

    offered = await offer(user)
    (project / "a.txt").write_text(f"{EDITED}mine\n")
    await settle(user, offered, *(HunkDecision(number, revert=True) for number in range(4)))

    assert (project / "a.txt").read_text() == f"{EDITED}mine\n" and (project / "b.txt").read_text() == LINES
    assert "a.txt has changed since it was shown" in user.announcements


async def test_reverting_everything_restores_every_byte(commit, project, model, start):
    gbk = f"# 这是一个用来计算运费的函数，请不要修改\n{LINES}"
    (project / "run.sh").write_text("exit\n")
    (project / "run.sh").chmod(0o755)
    commit({"gbk.txt": gbk.encode("gbk"), "logo.png": b"\0a", "dos.txt": LINES, ".gitattributes": "dos.txt eol=crlf"})
    (project / "gbk.txt").write_bytes(gbk.replace("运费", "税费").encode("gbk"))
    (project / "dos.txt").write_bytes(EDITED.replace("\n", "\r\n").encode())
    (project / "logo.png").write_bytes(b"\0b")
    (project / "run.sh").unlink()
    (project / "new.txt").write_text("new")
    (project / "empty.txt").touch()
    user = start(full_screen=True)

    offered = await offer(user)
    await settle(user, offered, *(HunkDecision(number, revert=True) for number in range(len(offered.hunks))))

    assert git(project, "diff", "HEAD") == git(project, "ls-files", "--others") == ""
    assert (project / "dos.txt").read_bytes() == LINES.replace("\n", "\r\n").encode()


async def test_what_is_not_shown_cannot_be_reverted(commit, project, model, start):
    git(project, "config", "filter.shout.clean", "tr a-z A-Z")
    commit({".env": "A=1\n", "big.dat": "quiet\n", ".gitattributes": "*.dat filter=shout"})
    for name in (".env", "big.dat"):
        (project / name).write_text("changed\n")
    (project / "link").symlink_to("big.dat")
    user = start(full_screen=True)

    offered = await offer(user)
    await settle(user, offered, *(HunkDecision(number, revert=True) for number in range(-1, 5)))

    assert [hunk.text for hunk in offered.hunks] == ["", "", ""]
    assert {(project / name).read_text() for name in (".env", "big.dat", "link")} == {"changed\n"}


async def test_the_turn_the_session_and_the_tree_are_told_apart(commit, project, model, start):
    commit({"a.txt": LINES, "run.sh": "exit\n"})
    (project / "mine.txt").write_text("mine\n")
    model.will(call("write_file", path="first.txt", content="1\n"), say("Done."))
    model.will(call("bash", command="sed -i s/line.3$/three/ a.txt; echo A=1 > .env; ln -s a.txt link"), say("Done."))
    user = start(full_screen=True)
    await user.asks("One")
    await user.asks("Two")

    shown = {}
    for scope in ("", "turn", "session", "tree"):
        offered = await offer(user, scope)
        shown[scope] = [hunk.file if hunk.revertible else f"({hunk.file})" for hunk in offered.hunks]
        await settle(user, offered)

    assert shown[""] == shown["turn"] == ["(.env)", "a.txt", "(link)"]
    assert shown["session"] == ["(.env)", "a.txt", "first.txt", "(link)"]
    assert shown["tree"] == [*shown["session"], "mine.txt"]


async def test_a_turns_changes_are_reverted_outside_a_repository(tmp_path, model, start):
    (folder := tmp_path / "plain").mkdir()
    (folder / "run.sh").write_text("exit\n")
    (folder / "run.sh").chmod(0o755)
    model.will(call("bash", command="rm run.sh; touch new"), say("Done."))
    user = start(folder=folder, full_screen=True)
    await user.asks("Go")

    await settle(user, await offer(user, ""), HunkDecision(0, revert=True), HunkDecision(1, revert=True))
    await user.asks("/diff")

    assert [(file.name, file.stat().st_mode & 0o100) for file in folder.glob("[!.]*")] == [("run.sh", 0o100)]
    assert user.announcements.endswith("There are no changes in this session.")


def test_headless_it_is_a_patch_that_git_applies(commit, project, model, tianshu):
    commit({"a.txt": LINES})
    (project / "a.txt").write_text(EDITED)
    (project / "new.txt").write_text("no line end")

    (project.parent / "patch").write_text(tianshu("-p", "/diff").stdout)
    git(project, "apply", "--reverse", "../patch")

    assert git(project, "status", "--short") == ""
    assert "no changes in the working tree" in tianshu("-p", "/diff").stdout


_TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "@@ -1,1 +1,1 @@\n", "\f\n", "é", LINES[:70] + "\n"]), max_size=14)


@given(_TEXTS.map("".join), _TEXTS.map("".join), st.sampled_from(["\n", "\r\n"]), st.randoms())
def test_hunks_can_be_taken_back_in_any_order(tmp_path, old, new, line_end, random):
    before, after = (f"top\n{text}".replace("\n", line_end).encode() for text in (old, new))
    for _ in range(100):
        if after == before:
            break
        file = Comparison(tmp_path, "file", before, after)
        assert file.without_hunks(range(len(file.hunks))) == before
        after = file.without_hunks([random.randrange(len(file.hunks))])
    assert after == before
