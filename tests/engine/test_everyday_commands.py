"""/btw, /rename, /init, and the names that people type from habit."""

import threading

import pytest

from tests.support.model import call, say
from tianshu_tui.protocol.entries import Spent, TurnEnded
from tianshu_tui.protocol.events import Announced, ApprovalRequested, TextStreamed
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Approve


async def test_a_side_question_reads_the_cache_and_leaves_only_its_cost(start, model, turn, home):
    await turn(user := start(), "Hello")
    model.will(say("Because of zebras."), call("write_file", path="a.txt", content="x"))
    await user.asks("/btw why stripes?")
    await user.asks("/btw and spots?")
    await turn(user)

    first, aside, _, last = model.requests
    assert aside.prompt.startswith(first.prompt) and last.prompt.startswith(first.prompt)
    assert "Because of zebras." in user.announcements and "without its tools" in user.announcements
    assert user.saw(Spent)[0].usage.cached_tokens and not user.results
    stored = b"".join(path.read_bytes() for path in home.glob(".tianshu/sessions/*/*.json*"))
    assert b"side question" in stored and not [word for word in (b"stripes", b"zebras") if word in stored + last.raw]


async def test_a_side_question_is_answered_while_a_reply_streams_and_while_a_call_waits(start, model, project):
    hold = threading.Event()
    model.will(say("Well", hold=hold, calls=[("bash", {"command": "touch a"})]), say("One."), say("Two."), say("Done."))
    (user := start(Mode.DEFAULT)).types("Work")
    await user.sees(TextStreamed)
    user.types("/btw first?")
    await user.sees(Announced, lambda event: event.text == "One.")
    hold.set()
    approval = await user.sees(ApprovalRequested)
    user.types("/btw second?")
    await user.sees(Announced, lambda event: event.text == "Two.")
    user.does(Approve(approval.request_id, "allow"))
    await user.waits()

    assert (project / "a").exists() and [it.outcome for it in user.saw(TurnEnded)] == ["done"] and not model.objections
    assert "not finished" in model.requests[2].prompt and "not finished" not in model.requests[3].prompt


async def test_a_side_question_keeps_to_the_budget_and_works_in_a_new_session(start, model, turn):
    await (user := start(max_cost=0, attended=False)).asks("/btw why?")
    assert "--max-cost" in user.announcements and not model.requests and not user.saw(TurnEnded)
    model.will(say("So."))
    await (user := start()).asks("/btw why?")
    assert "why?" not in await turn(user) and "So." in user.announcements


async def test_a_title_outlasts_going_back_and_a_lost_summary(start, turn, tianshu, home):
    await turn(user := start(), "First")
    await turn(user, "Second")
    await user.asks("/rename  The 天枢\n fix ")
    await user.asks("/rename " + "x" * 81)
    await user.quits()
    assert "at most 80" in user.announcements
    assert tianshu("--continue", "-p", "/rewind 1").returncode == 0
    assert tianshu("sessions").stdout.endswith("The 天枢 fix\n")
    next(home.glob(".tianshu/sessions/*/*.meta.json")).unlink()
    assert tianshu("sessions").stdout.endswith("The 天枢 fix\n")


async def test_init_has_instructions_written_or_improved_unless_the_user_has_their_own(start, turn, lay_out, home):
    user = start()
    assert "Write AGENTS.md" in await turn(user, "/init", call("write_file", path="AGENTS.md", content="Run make.\n"))
    sent = await turn(user, "/init mention zebras")
    assert "Improve AGENTS.md" in sent and "mention zebras" in sent
    lay_out({".tianshu/commands/init.md": "Start my own way."}, home)
    assert "Start my own way." in await turn(user, "/init")


@pytest.mark.parametrize(
    ("typed", "shown"), [("/new", "new session"), ("/permissions deny bash", "deny bash"), ("/skills", "writing-plans")]
)
async def test_a_name_from_habit_works(start, model, typed, shown):
    await (user := start()).asks(typed)
    assert shown in user.announcements and all(event.level != "error" for event in user.saw(Announced))
