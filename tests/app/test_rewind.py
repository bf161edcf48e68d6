"""The overlay that a double Esc opens."""

import pytest

from tests.rewind.disk import run, tree
from tests.support.files import commit, put
from tests.support.model import say


async def test_a_double_esc_stops_the_turn_and_goes_back_to_a_prompt_found_by_a_word(sit, model, project):
    put(project, {"a.txt": "one\n"})
    model.will(run("echo two > a.txt"), say("Renamed."), run("echo [/]new > b.txt; echo started; sleep 600"))
    async with sit() as user:
        user.sends("Rename the thing")
        await user.sees_the_turn_end("Renamed.")
        user.sends("Add a file")
        await user.until(lambda: tree(project).get("b.txt"))

        user.presses("escape", "escape")
        await user.sees("- [/]new")
        assert "1 file would change" in user.screen
        user.presses(*"rename")
        await user.sees("2 files would change")
        assert "+ one" in user.screen and "Add a file" not in user.screen
        user.presses("enter")
        await user.sees("2 to change")
        user.presses("enter")
        await user.sees("Went back to before prompt 1")

        assert tree(project) == {"a.txt": "one\n"}
        assert user.draft == "Rename the thing" and "Renamed." not in user.screen


async def test_tab_chooses_to_restore_only_the_files_and_esc_closes_the_overlay(sit, model, project):
    model.will(run("touch a.txt"), say("Made it."))
    async with sit() as user:
        user.sends("Make a file")
        await user.sees_the_turn_end("Made it.")
        user.sends("/rewind")
        await user.sees("1 file would change")
        user.presses("escape")
        await user.sees("Made it.")
        assert tree(project) == {"a.txt": ""}

        user.sends("/rewind")
        await user.sees("1 file would change")
        user.presses("tab", "enter")
        await user.sees("1 to change")
        user.presses("enter")
        await user.sees("Removed a.txt")

        assert tree(project) == {} and "Made it." in user.screen


async def test_rollback_lists_every_file_marks_the_unsure_and_lets_the_user_keep_any(sit, model, project):
    put(project, {".gitignore": "*.log\n", "work.sh": "echo new | tee [z]a.txt b.txt c.txt run.log"})
    before = tree(project)
    model.will(run("sh work.sh"), say("Worked."))
    async with sit() as user:
        user.sends("Work")
        await user.sees_the_turn_end("Worked.")
        user.sends("/rollback")
        await user.sees("3 to change")
        for row in ("[ ] run.log", "unsure, keep", "[x] [z]a.txt", "[x] c.txt"):
            await user.sees(row)
        user.presses("escape")
        await user.sees("Nothing was changed")

        user.sends("/rollback")
        await user.sees("3 to change")
        user.presses("space", *"c.t", "space")
        await user.sees("[ ] c.txt")
        user.presses("enter")
        await user.sees("You kept c.txt")

    assert tree(project) == before | {"c.txt": "new\n"}


async def test_the_findings_of_a_review_are_there_again_after_a_restart(sit, model, project):
    commit(project, {"a.py": "x = 1\n"})
    put(project, {"a.py": "x = 1 / 0\n"})
    model.will(say("high a.py:1 It divides by zero."))
    async with sit() as user:
        user.sends("/review")
        await user.sees("It divides by zero.")

    async with sit(start="continue") as user:
        await user.sees("It divides by zero.")
        assert "The user had" not in user.screen


@pytest.mark.parametrize("enters", [lambda user: user.presses(*"/redo"), lambda user: user.pastes("/redo")])
async def test_redo_works_as_the_notice_says_although_the_prompt_is_back_in_the_box(sit, model, enters):
    model.will(say("Fixed."))
    async with sit() as user:
        user.sends("Fix it.")
        await user.sees_the_turn_end("Fixed.")
        user.sends("/rewind 1")
        await user.sees("/redo takes this back")
        await user.until(lambda: user.draft == "Fix it.")

        enters(user)
        user.presses("enter")
        await user.sees_the_turn_end("Fixed.")
        assert user.draft == "" and len(model.requests) == 1

        user.presses("up", "up")
        await user.until(lambda: user.draft == "Fix it.")


async def test_a_slash_is_only_text_in_a_path_or_once_the_draft_is_the_users_own(sit):
    async with sit() as user:
        box = user.app.session.prompt
        box.prepend_draft("Read src")
        user.presses("left", "right", *"/a")
        await user.until(lambda: user.draft == "Read src/a")

        box.prepend_draft("First")
        user.presses(*"/b")
        await user.until(lambda: user.draft == "First\nRead src/a/b")

        box.clear()
        box.prepend_draft("Read ")
        user.pastes("/etc/hosts")
        await user.until(lambda: user.draft == "Read /etc/hosts")


async def test_each_redo_names_what_it_reverses_and_its_list_names_a_file_once(sit, model, project):
    put(project, {"a.txt": "one\n"})
    model.will(run("echo two > a.txt"), say("Changed."))
    async with sit() as user:
        user.sends("Change it")
        await user.sees_the_turn_end("Changed.")
        for command, title, outcome, content in (
            ("/rewind 1", "Go back in these files", "Went back to before prompt 1", "one\n"),
            ("/redo", "Reverse /rewind 1 in these files", "Returned to where you were before /rewind 1.", "two\n"),
            ("/redo", "Reverse /redo in these files", "Took back the last /redo.", "one\n"),
        ):
            user.sends(command)
            await user.sees(title)
            await user.sees(f"+ {content.strip()}")
            assert "1 to change · 0 to keep" in user.screen and user.screen.split("\n").count("a.txt") == 1
            user.presses("enter")
            await user.sees_the_turn_end(outcome)
            assert tree(project) == {"a.txt": content}
