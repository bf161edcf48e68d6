import pytest

from tests.support.model import call, say
from tianshu_tui.protocol.events import Announced, EngineClosed, SessionOpened, StatusChanged
from tianshu_tui.protocol.modes import Focus, Mode
from tianshu_tui.protocol.ops import CycleMode


def mode_of(user):
    return user.saw(StatusChanged)[-1].mode


async def test_help_lists_commands_and_a_typo_gets_a_suggestion(start, model):
    user = start()
    await user.asks("/help")
    await user.asks("/staus")

    listing, typo = user.saw(Announced)
    assert all(f"/{name}" in listing.text for name in ("help", "mode", "plan", "accept", "status", "clear", "exit"))
    assert typo.level == "error" and "Did you mean /status?" in typo.text
    assert model.requests == []


async def test_a_prompt_that_starts_with_a_path_goes_to_the_model(start, model):
    model.will(say("It maps names."))
    await start().asks("/etc/hosts is what?")
    assert model.requests[0].user_texts[-1] == "/etc/hosts is what?"


async def test_a_mode_change_is_a_notice_and_takes_effect(start, model, project):
    write = call("write_file", path="a.txt", content="a")
    model.will(write, say("Refused."), write, say("Written."))
    user = start(Mode.DEFAULT)

    await user.asks("/plan Write a.txt")
    assert not (project / "a.txt").exists()
    await user.asks("/accept")
    await user.asks("Now do it")

    assert (project / "a.txt").read_text() == "a"
    assert model.requests[-1].prompt.count("Mode: ") == 2
    assert model.prefix_breaks == 0


async def test_shift_tab_never_reaches_bypass(start, model):
    user = start(Mode.BYPASS)
    for _ in range(4):
        user.does(CycleMode())
    await user.asks("/status")
    assert [status.mode for status in user.saw(StatusChanged)][-4:] == ["plan", "default", "acceptEdits", "plan"]


async def test_a_first_run_asks_for_the_mode_and_remembers_it(start, model):
    first = start(mode=None)
    question = await first.answers("plan")
    await first.asks("/status")
    second = start(mode=None)
    await second.asks("/status")

    assert len(question.choices) == 4 and question.default.startswith("acceptEdits")
    assert mode_of(first) == mode_of(second) == Mode.PLAN


async def test_the_mode_picker_can_be_opened_again(start, model):
    user = start(Mode.PLAN)
    user.types("/mode")
    await user.answers("bypass")
    await user.waits()
    assert mode_of(user) == Mode.BYPASS


async def test_clear_starts_a_session_without_the_old_ones_history_or_grants(start, model, project):
    model.will(call("write_file", path="a", content=""), say("Done."))
    model.will(call("write_file", path="b", content=""), say("Skipped."))
    user = start(Mode.DEFAULT)
    user.types("The old topic")
    await user.decides("allow_session")
    await user.waits()

    await user.asks("/clear")
    user.types("A new topic")
    await user.decides("skip")
    await user.waits()

    old, new = user.saw(SessionOpened)
    assert old.session_id != new.session_id and old.session_id in user.announcements
    assert "The old topic" not in model.requests[-1].user_texts and "Done." not in model.requests[-1].prompt


async def test_exit_closes_the_engine_and_names_the_session(start, model):
    model.will(say("Hi."))
    user = start()
    await user.asks("Hi")
    user.types("/exit")
    assert (await user.sees(EngineClosed)).session_id == user.saw(SessionOpened)[0].session_id


async def test_help_fits_a_screen_and_help_all_explains_the_same_commands(start, model):
    user = start()
    await user.asks("/help")
    await user.asks("/help all")

    overview, everything = (said.text for said in user.saw(Announced))
    assert len(overview.splitlines()) <= 12
    assert {row.split()[0] for row in everything.splitlines()} == {w for w in overview.split() if w.startswith("/")}
    assert "Start a new session" in everything


async def test_a_command_that_crashes_leaves_the_session_running(start, model, monkeypatch):
    model.will(say("One."), say("Two."))
    user = start()
    await user.asks("First")
    monkeypatch.setattr("tianshu_tui.agent.compactor.Compactor.on_request", None)

    await user.asks("/compact")
    await user.asks("Second")

    assert "The command crashed: TypeError" in user.announcements and len(model.requests) == 2


async def test_status_names_the_focus(start, model):
    await (user := start(Mode.DEFAULT, focus=Focus.FRONTEND)).asks("/status")
    assert "default, frontend focus" in user.announcements


async def test_help_lists_goals_under_work(start, model):
    await (user := start()).asks("/help")
    [work] = (row for row in user.announcements.splitlines() if row.startswith("Work"))
    assert "/goal" in work and "/evidence" in work


async def test_the_default_mode_asks_for_what_it_says_it_does(start, model, turn):
    await (user := start()).asks("/mode default")
    await turn(user, "Look", call("bash", command="ls"))
    assert "commands that could change something" in user.announcements and user.results[0].status == "ok"


@pytest.mark.parametrize(("typed", "advice"), [("/usage", "/cost"), ("/config", "tianshu config")])
async def test_another_agents_command_points_to_ours(start, model, typed, advice):
    await (user := start()).asks(typed)
    assert advice in user.announcements and "Did you mean" not in user.announcements
