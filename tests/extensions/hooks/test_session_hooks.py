import json
from itertools import cycle

import pytest

from tests.support.model import call, say
from tianshu_tui.protocol.entries import Compacted, TurnEnded, UserMessage
from tianshu_tui.protocol.events import PromptReturned


async def test_what_start_and_prompt_hooks_print_reaches_the_model_before_the_prompt(start, model, hook, spy):
    hook("SessionStart", "echo Ticket 42 is open.", "startup")
    hook("UserPromptSubmit", {"hookSpecificOutput": {"additionalContext": "It is Friday."}, "systemMessage": "Noted."})
    starts, prompts = spy("SessionStart"), spy("UserPromptSubmit")
    model.otherwise = say("Hello.")
    user = start()
    for text in ("One", "Two"):
        await user.asks(text)
    started, *_, prompted, prompt = model.requests[0].user_texts
    assert ("Ticket 42" in started, "Friday" in prompted, prompt) == (True, True, "One")
    assert (model.requests[1].prompt.count("Ticket 42"), model.prefix_breaks) == (1, 0)
    assert "Noted." in user.announcements

    for text in ("/compact", "Three", "/clear", "Four"):
        await user.asks(text)
    assert [payload["source"] for payload in starts()] == ["startup", "compact", "clear"]
    assert [payload["prompt"] for payload in prompts()] == ["One", "Two", "Three", "Four"]


async def test_a_blocked_prompt_is_neither_sent_nor_logged_and_comes_back(start, model, hook):
    hook("UserPromptSubmit", "! grep -q hunter2 || { echo 'That is a password.' >&2; exit 2; }")
    user = start()
    await user.asks("Log in with hunter2")
    assert (model.requests, user.saw(UserMessage)) == ([], [])
    assert "That is a password." in user.saw(TurnEnded)[0].reason
    assert user.saw(PromptReturned)[0].text == "Log in with hunter2"


@pytest.mark.parametrize("event", ["SessionStart", "UserPromptSubmit", "Stop"])
async def test_a_crashing_hook_is_reported_and_the_turn_goes_on(start, model, hook, event):
    hook(event, "exit 1")
    model.will(say("Hello."))
    user = start()
    await user.asks("Hi")
    assert user.saw(TurnEnded)[0].outcome == "done"
    assert f"The {event} hook `exit 1` exited with 1." in user.announcements


async def test_a_stop_hook_sends_the_model_back_until_it_is_content(start, model, hook, spy):
    hook("Stop", "test -e done || { echo 'Tests first.' >&2; exit 2; }")
    stops = spy("Stop")
    model.will(say("Finished."), call("bash", command="touch done"), say("Really finished."))
    user = start()
    await user.asks("Go")
    assert "Tests first." in model.requests[1].user_texts[-1]
    assert [(stop["stop_hook_active"], stop["last_assistant_message"]) for stop in stops()] == [
        (False, "Finished."),
        (True, "Really finished."),
    ]
    assert user.saw(TurnEnded)[0].outcome == "done"


@pytest.mark.parametrize("works_between", [False, True])
async def test_a_stop_hook_that_is_never_content_gets_five_rounds_in_each_turn(start, model, hook, spy, works_between):
    hook("Stop", {"decision": "block", "reason": "Keep going."})
    stops, numbers = spy("Stop"), iter(range(99))
    works = cycle([works_between, False])
    model.otherwise = lambda _: call("glob", pattern=f"*{next(numbers)}") if next(works) else say("Finished.")
    user = start()
    for turns in (1, 2):
        await user.asks("Go")
        ending = user.saw(TurnEnded)[-1]
        assert (len(stops()), ending.outcome) == (6 * turns, "unfinished")
        assert "Stopped after 5 rounds" in ending.reason


async def test_a_hook_adds_to_the_focus_of_a_compaction_or_blocks_it(start, model, project, hook, spy):
    hook("PreCompact", "test ! -e hold || exit 2; echo Keep the ticket number.", "manual")
    compactions = spy("PreCompact")
    model.otherwise = say("Some words.")
    user = start()
    await user.asks("Hi")
    (project / "hold").touch()
    await user.asks("/compact")
    assert (user.saw(Compacted), len(model.requests)) == ([], 1)
    (project / "hold").unlink()
    await user.asks("/compact the API")
    assert "the API\nKeep the ticket number." in model.requests[-1].user_texts[-1]
    assert (compactions()[-1]["trigger"], compactions()[-1]["custom_instructions"]) == ("manual", "the API")


async def test_an_automatic_compaction_passes_the_hook(start, model, configure, spy):
    configure(compact={"autoThreshold": 6000})
    compactions = spy("PreCompact", "auto")
    model.otherwise = lambda request: say("In short." if "compacted" in request.user_texts[-1] else "word " * 2000)
    user = start()
    for _ in range(5):
        await user.asks("Talk")
    assert len(compactions()) == len(user.saw(Compacted)) > 0


def test_a_clones_hooks_wait_for_trust_and_then_run_beside_the_users(tianshu, model, project, hook):
    hook("UserPromptSubmit", "echo user >> ran")
    theirs = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo project >> ran"}]}]}
    (project / ".tianshu").mkdir()
    (project / ".tianshu/config.json").write_text(json.dumps({"hooks": theirs}))
    model.otherwise = say("Hello.")

    assert "skipped its hooks settings" in tianshu("-p", "Hi").stderr
    assert (project / "ran").read_text().split() == ["user"]
    tianshu("-p", "Hi", "--trust")
    assert sorted((project / "ran").read_text().split()) == ["project", "user", "user"]


def test_a_guard_that_could_never_match_stops_the_start(tianshu, model, hook):
    hook("PreToolUse", "./guard", "Bash(")
    run = tianshu("-p", "Hi")
    assert run.returncode != 0
    assert "hooks.PreToolUse.0: matcher" in run.stderr
