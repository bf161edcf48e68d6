"""The transcript as the story of the work: what folds, what stays, and where the user is."""

import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model import call, say
from tests.support.programs import git
from tianshu_tui.config.paths import Paths
from tianshu_tui.presentation.calls import call_words, split_notes
from tianshu_tui.protocol.entries import Notice, Reply, ToolResult, TurnEnded, TurnJudged, Usage, UserMessage
from tianshu_tui.protocol.events import Announced, SessionOpened, StatusChanged
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.providers.file_progress import FileProgress
from tianshu_tui.session.metadata import MetadataBuilder
from tianshu_tui.session.store import StoredSession
from tianshu_tui.widgets.lines import width_of
from tianshu_tui.widgets.status import place_line
from tianshu_tui.workspace.git.branches import head_name

TALL = (100, 50)


def todo(*statuses):
    return call("todo", items=[{"text": f"Step {n};", "status": status} for n, status in enumerate(statuses, 1)])


async def test_lookups_share_a_row_the_todo_list_stays_put_and_the_finished_turn_folds(sit, model, project):
    (project / "a.txt").write_text("a needle\n")
    (project / "b.txt").write_text("hay\n")
    hold = threading.Event()
    model.will(
        say("Looking.") + todo("doing", "pending") + call("read_file", path="a.txt"),
        say("", thinking="And the other.") + call("read_file", path="b.txt") + call("grep", pattern="hay"),
        call("read_file", path="gone.txt") + call("bash", command="echo passing"),
        todo("done", "doing") + call("write_file", path="c.txt", content="written\n"),
        say("Nearly.", calls=todo("done", "done").calls, hold=hold),
        call("bash", command="echo proof"),
        say("All done."),
    )
    async with sit(size=TALL) as user:
        user.sends("Go")
        await user.sees("Nearly.")
        assert "✓ Read a.txt, b.txt · Searched for hay\n" in user.screen and "And the other" not in user.screen
        assert user.screen.count("Step 1;") == 1 and "2/2 Step 2;" in user.screen
        assert user.screen.index("1 of 2 done") < user.screen.index("Read a.txt")
        hold.set()
        await user.sees_the_turn_end("All done.")
        assert "Read 2 files, searched once, ran 1 command, finished the todo list" in user.screen
        assert all(kept in user.screen for kept in ("Could not read gone.txt", "+ written", "│ proof", "$0."))
        assert not any(hidden in user.screen for hidden in ("Looking.", "a.txt", "passing", "Step 1;"))
        folded = user.screen.partition("❯ Go")[2].partition("◇")[0]
    async with sit(size=TALL, start="continue") as user:
        await user.sees(folded)
        await user.sees("Continuing session")
        user.presses("ctrl+s", *["up"] * 6, "c")
        await user.until(lambda: "Looking." in user.app.clipboard and "needle" in user.app.clipboard)
        user.presses("/", *"a needle")
        await user.until(lambda: user.screen.count("a needle") == 2 and "Looking." in user.screen)


async def test_a_folded_turn_keeps_the_order_of_its_steps_and_each_row_unfolds_its_own(sit):
    steps = [("read_file", "a.py"), ("bash", "make"), ("read_file", "b.py"), ("read_file", "c.py"), ("grep", "hay")]
    results = [ToolResult(title, tool, "", title=title) for tool, title in steps]
    async with sit() as user:
        user.app.session.show(SessionOpened("id", "shop", (UserMessage("Go"), *results, TurnEnded("done"))))
        await user.sees("▸ Read 1 file · ctrl+o unfolds\n\n✓ Ran make\n\n▸ Read 2 files, searched once\n")
        await user.pilot.click(offset=user.spot_of("Read 2 files"))
        await user.sees("Read b.py, c.py")
        assert "a.py" not in user.screen


async def test_a_side_answer_is_drawn_as_markdown(sit, model):
    model.will(say("It is **bold**:\n\n- one"))
    async with sit() as user:
        user.sends("/btw why?")
        await user.sees("It is bold:\n\n  • one")


async def test_a_teams_objective_is_shown_once_and_is_the_title_and_its_call_is_in_plain_words(sit, model):
    model.will(say("Planned."))
    async with sit() as user:
        user.sends("/team add tax")
        await user.sees_the_turn_end("Planned.")
        await user.sees(" · add tax ──")
        assert user.screen.partition("──")[0].count("add tax") == 1
        user.app.session.show(ToolResult("1", "team", "", title="2 tasks"))
        await user.sees("✓ Had the team do 2 tasks")


@pytest.mark.parametrize(
    ("prompt", "title"),
    [("Fix\nit \n \nDetails", "Fix it"), ("Fix this: \n\nKeyError\n\nThanks", "Fix this: KeyError"), ("\n\nGo", "Go")],
)
def test_a_title_is_the_first_paragraph_that_says_something(prompt, title):
    (builder := MetadataBuilder()).apply(UserMessage(prompt))
    assert builder.title == title


async def test_a_turn_does_not_fold_under_a_user_who_is_reading_it(sit):
    async with sit() as user:
        session = user.app.session
        for event in (UserMessage("Go"), *(ToolResult(str(n), "bash", "", title=f"step {n};") for n in range(60))):
            session.show(event)
        await user.sees("step 59;")
        user.presses("pageup")
        await user.sees("more below")
        view = user.screen
        session.show(TurnEnded("done"))
        assert user.screen == view and "step 45;" in view


async def test_a_reopened_turn_shows_its_time_and_cost_and_a_review_its_heading(sit):
    review = Notice("review", "The user had it reviewed, and saw this:\nOne finding.")
    history = (UserMessage("Go"), Reply("Done.", usage=Usage(cost_usd=0.25)), TurnEnded("done"), review)
    async with sit() as user:
        user.app.session.show(SessionOpened("id", "shop", history, (75.0,)))
        await user.sees("◇ Took 1m 15s · $0.25\n\n❯ /review\n  One finding.")


async def test_a_long_session_is_whole_when_it_is_reopened_and_goes_on(sit, model, project):
    stored = StoredSession(Paths.around(project).sessions, "5e55104a", pytest.fail)
    for number in range(700):
        for entry in (UserMessage(f"question {number};"), Reply(f"answer {number};"), TurnEnded("done")):
            stored.log.append(entry)
    stored.close()
    model.will(say("One more."))
    async with sit(start="continue") as user:
        user.sends("Again")
        await user.sees_the_turn_end("One more.")
        user.presses("ctrl+f", *"answer ")
        await user.sees("700 of 700")


async def test_a_file_shows_its_name_and_progress_while_the_model_writes_it(sit, model):
    hold = threading.Event()

    def stalling(text):
        yield text[:-40]
        hold.wait(30)
        yield text[-40:]

    writing = call("write_file", path="src/long.py", content="print('a line')\n" * 100)
    writing.split = lambda text: stalling(text) if text else []
    model.will(writing, say("Written."))
    async with sit() as user:
        user.sends("Go")
        await user.sees("◌ Writing src/long.py · 97 lines so far")
        hold.set()
        await user.sees_the_turn_end("Written.")
        assert not any("Writing" in block.search_text for block in user.app.session.transcript.content.blocks)


@given(st.integers(1, 700))
def test_progress_counts_lines_however_the_call_is_cut(size):
    text = json.dumps({"path": "a.py", "content": 'print("\\n", {"path": "b"})\n' * 100, "padding": "x" * 1_200})
    progress, pieces, seen = FileProgress(), [], []
    for start in range(0, len(text), size):
        pieces.append(text[start : start + size])
        seen += filter(None, [progress.advance(pieces)])
    assert (seen[-1].title, seen[-1].lines) == ("a.py", 100)


async def test_ctrl_c_stops_the_turn_and_leaves_the_job_and_quitting_then_asks(sit, model):
    model.will(call("bash", command="sleep 600", background=True), call("bash", command="echo $((6 * 7)); sleep 600"))
    async with sit() as user:
        user.sends("Go")
        await user.sees("│ 42")
        user.presses("ctrl+c")
        await user.sees_the_turn_end("■ Stopped.")
        user.presses("ctrl+c")
        await user.sees("Leaving stops 1 job")
        user.presses("enter")
        await user.until(lambda: "Leaving" not in user.screen)
        await user.sees_the_turn_end("project on main · 1 job running · Go")
        user.sends("/jobs stop 1")
        await user.sees("project on main · Go")
        user.sends("!git switch -qc other")
        await user.sees_the_turn_end("project on other · Go")
        assert "[no output]" not in user.screen
        user.sends("/rename The cart")
        await user.sees("project on other · The cart")
    assert len(model.requests) == 2


async def test_a_command_stays_above_its_output_when_a_slash_command_prints_meanwhile(sit, model):
    model.will(call("bash", command="echo $((6 * 7)); sleep 600"))
    async with sit(size=TALL) as user:
        user.sends("Go")
        await user.sees("│ 42")
        user.sends("/status")
        await user.sees("Project")
        assert "◌ Running echo $((6 * 7)); sleep 600\n  │ 42" in user.screen.partition("Project")[2]


@pytest.mark.parametrize("text", ["/checkout returns 500, fix it", " /status returns 500, fix it"])
async def test_a_sentence_that_starts_with_a_route_is_sent(sit, model, text):
    model.will(say("Fixed."))
    async with sit() as user:
        user.sends(text)
        await user.sees_the_turn_end("Fixed.")
        assert user.screen.partition("──")[0].count("returns 500") == 1
    assert model.requests[0].user_texts[-1].endswith(text)


async def test_a_mistyped_command_is_not_sent_and_the_error_says_how_to_send_it(sit, model):
    async with sit() as user:
        user.sends("/statuss returns 500")
        await user.sees("Did you mean /status?")
        assert "start it with a space" in " ".join(user.screen.split())
    assert not model.requests


async def test_a_long_command_and_the_notes_on_it_are_shown_whole(sit):
    command = "pytest " + " ".join(f"tests/test_part_{number}.py" for number in range(12))
    cause = "In the sandbox only the project, $TMPDIR and build caches are writable, and not git's config or hooks."
    output = f"It failed\n[exit 1]\n[{cause} If the task needs it, rerun with outside_sandbox, which asks the user.]"
    async with sit() as user:
        user.app.session.show(ToolResult("1", "bash", output, "failed", command, "exit 1"))
        await user.sees("It failed")
        assert f"✗ Ran {command} · exit 1 │ It failed ▲ {cause} ──" in " ".join(user.screen.split())
        assert not user.style_of("In the sandbox").dim


@pytest.mark.parametrize("printed", ["[1, 2]", "[main 3fa9c1d] Fix it.", "[INFO] Built [a, b.]", "[100%]", ""])
def test_a_commands_own_brackets_are_not_taken_for_notes(printed):
    assert split_notes(f"{printed}\n[exit 137 (SIGKILL)]\n[no output]") == (printed, ["exit 137 (SIGKILL)"])


def test_the_place_fits_any_window():
    status = StatusChanged("m", Mode.PLAN, 0, 1, Usage(), folder="/a/宽" * 9, branch="b" * 70, title="题" * 70, jobs=2)
    assert all(width_of(place_line(status, width)) <= width for width in range(10, 200))


def test_the_branch_is_named_in_a_worktree_and_the_commit_where_there_is_none(project, tmp_path):
    git(project, "commit", "-qm", "First", "--allow-empty")
    git(project, "worktree", "add", "-qb", "fix/cart", str(tmp_path / "other"))
    git(project, "switch", "-q", "--detach")
    assert (head_name(tmp_path / "other"), head_name(tmp_path / "none")) == ("fix/cart", "")
    assert head_name(project) == git(project, "rev-parse", "HEAD")[:7]


async def test_every_built_in_tool_has_words_of_its_own(start, model):
    model.will(call("no_such_tool"), say("None."))
    await (user := start()).asks("Go")
    tools = user.results[0].output.partition("The tools are: ")[2].partition(".")[0].split(", ")

    assert {"bash", "deliver_task", "lsp", "remember"} <= set(tools)
    assert [tool for tool in tools if call_words(tool, "", "ok")[0] == "Used"] == []


async def test_rare_and_foreign_tools_are_told_in_plain_words(sit):
    async with sit() as user:
        for tool, title, status, words in (
            ("job", "stop 2", "ok", "Stopped job 2"),
            ("git", "commit -m Fix", "failed", "Ran git commit -m Fix"),
            ("lsp", "references total in cart.py", "ok", "Looked for uses of total in cart.py"),
            ("deliver_task", "", "failed", "Could not hand in the work"),
            ("mcp__tracker__create_issue", '{"id":1}', "refused", 'Did not use create issue (tracker) {"id":1}'),
            ("count_words", "", "ok", "Used count words"),
        ):
            user.app.session.show(ToolResult(tool, tool, "", status, title))
            await user.sees(words)


async def test_our_messages_draw_their_backticks_as_code_and_a_programs_output_keeps_them(sit, model):
    model.will(say("Hello."))
    async with sit() as user:
        user.sends("Hi")
        await user.sees_the_turn_end("Hello.")
        user.sends("/context")
        await user.sees("/context pin N keeps an item")
        user.app.session.show(TurnJudged("verified", "`pytest -q` passed", 1))
        user.app.session.show(Announced("Run `tianshu login` again.", "error"))
        await user.sees("Run tianshu login again.")
        assert user.style_of("tianshu login") != user.style_of(" again.")

        user.sends("!printf 'now=\\140date\\140'")
        await user.sees("now=`date`")
        verdict = next(block for block in user.app.session.transcript.content.blocks if "verified" in block.source)
        assert "verified: pytest -q passed." in verdict.pieces[-1].strips(80)[0].text
