from tests.support.model import say
from tests.support.programs import git

LINES = "".join(f"line {number}\n" for number in range(1, 31))
EDITED = LINES.replace("line 3\n", "[bold three\n").replace("line 25\n", "twenty-five\n")


def edit_a_committed_file(project):
    (project / "a.txt").write_text(LINES)
    git(project, "add", "-A")
    git(project, "commit", "-qm", "First")
    (project / "a.txt").write_text(EDITED)


async def test_one_hunk_is_reverted_and_the_other_commented_on(sit, project, model):
    edit_a_committed_file(project)
    model.will(say("Will do."))
    async with sit() as user:
        user.sends("/diff tree")
        await user.sees("+ [bold three")
        user.presses("r", "c", *"keep digits, really", "enter", "enter")
        await user.sees("Revert 1 hunk on disk?")
        assert (project / "a.txt").read_text() == EDITED
        user.presses("y")
        await user.sees_the_turn_end("Will do.")

    assert (project / "a.txt").read_text() == LINES.replace("line 25\n", "twenty-five\n")
    assert model.requests[0].user_texts[-1].endswith("+twenty-five\nComment: keep digits, really")


async def test_closing_the_diff_changes_nothing_and_a_wide_window_has_two_columns(sit, project):
    edit_a_committed_file(project)
    async with sit(size=(130, 30)) as user:
        user.sends("/diff tree")
        await user.sees("twenty-five")
        assert any("- line 25" in line and "+ twenty-five" in line for line in user.screen.splitlines())
        user.presses("r", "escape")
        await user.sees("Drop your marks")
        user.presses("y")
        await user.sees_the_turn_end("/diff tree")

    assert (project / "a.txt").read_text() == EDITED


async def test_all_of_a_hunk_taller_than_the_window_can_be_read(sit, project):
    (project / "a.txt").write_text(LINES * 2 + "the end\n")
    async with sit() as user:
        user.sends("/diff tree")
        await user.sees("1-19 of 61")
        user.presses(*["pagedown"] * 3)
        await user.sees("the end")


async def test_a_session_is_found_by_a_later_prompt_and_opened(sit, model):
    model.will(say("Cart fixed."), say("Rounded."), say("Login fixed."))
    async with sit() as user:
        for prompt, seen in (("Cart", "Cart fixed."), ("Now VAT", "Rounded."), ("/clear", "new session")):
            user.sends(prompt)
            await user.sees_the_turn_end(seen)
        user.sends("Login")
        await user.sees_the_turn_end("Login fixed.")
        user.sends("/sessions")
        await user.sees("2 of 2")
        user.presses(*"oops", "ctrl+w", *"vat")
        await user.sees("1 of 2")
        assert "Rounded." in user.screen
        user.presses("enter")
        await user.sees("Continuing session")
        assert "Cart fixed." in user.screen and "Login" not in user.screen
