from types import SimpleNamespace

import pytest

from tests.support.model import call, fail, say
from tests.support.programs import require
from tianshu_tui.config.paths import Paths
from tianshu_tui.engine.panels import PANELS
from tianshu_tui.engine.panels.trace import TracePanel
from tianshu_tui.protocol import entries as e
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.session import log
from tianshu_tui.session.store import StoredSession
from tianshu_tui.widgets import cards

NARROW, WIDE = (80, 24), (140, 36)
MODEL = "scripted/coder"


async def test_the_open_panel_follows_the_session_and_typing_goes_on_beside_it(sit, model):
    model.will(call("write_file", path="cart.py", content="x"), say("Written."))
    async with sit(size=WIDE) as user:
        user.presses("f2")
        await user.sees("A new session")
        user.sends("Write the cart")
        await user.until(lambda: all(text in user.screen for text in ("Written.", "1 turn, 2 steps", "1 edit")))
        user.sends("/clear")
        await user.sees("A new session")
        await user.pilot.resize_terminal(*NARROW)
        await user.until(lambda: "summary" not in user.screen)


async def test_in_a_narrow_window_it_takes_the_transcripts_place_until_escape(sit, model):
    model.will(say("An answer."))
    async with sit() as user:
        user.sends("Ask")
        await user.sees_the_turn_end("An answer.")
        user.sends("/cockpit cache")
        await user.sees("first request")
        assert "An answer." not in user.screen
        user.presses("right", "right")
        await user.sees("step 1")
        await user.pilot.resize_terminal(*WIDE)
        await user.until(lambda: "step 1" in user.screen and "An answer." in user.screen)
        await user.pilot.resize_terminal(*NARROW)
        await user.pilot.click(offset=(4, 0))
        await user.sees("1 turn, 1 step")
        user.presses("escape")
        await user.sees("An answer.")
        user.sends("/cockpit verdict")
        await user.sees("There is no panel verdict")


async def test_a_grant_and_its_decision_are_shown(sit, model):
    model.will(call("write_file", path="a.txt", content="x"), say("Done."))
    async with sit(Mode.DEFAULT, size=WIDE) as user:
        user.sends("Write")
        await user.sees("y allow")
        user.presses("a")
        await user.sees_the_turn_end("Done.")
        user.sends("/cockpit safety")
        await user.until(lambda: all(text in user.screen for text in ("│ session ", "allowed  write_file a.txt")))


async def test_the_sandbox_and_what_it_may_reach_are_shown(sit):
    require("bwrap")
    async with sit(Mode.ACCEPT_EDITS) as user:
        user.sends("/sandbox allow 5432")
        await user.sees("Allowed")
        user.sends("/cockpit safety")
        await user.until(lambda: all(text in user.screen for text in ("Sandbox\n  bubblewrap", "sandbox  ", "5432")))


async def test_the_fallback_that_took_over_is_shown_with_each_models_spend(sit, model, configure):
    spare = {"id": "spare", "price": {"input": 1.0, "output": 1.0}}
    coder = {"id": "coder", "price": {"input": 1.0, "output": 2.0}}
    configure(provider={"fallback": "scripted/spare", "providers": {"scripted": {"models": [coder, spare]}}})
    model.otherwise = lambda request: (
        say("Spare.") if request.body["model"] == "spare" else fail(429, "", retry_after="0")
    )
    model.will(say("First."))
    async with sit(size=WIDE) as user:
        for answer in ("First.", "Spare."):
            user.sends("Go")
            await user.sees_the_turn_end(answer)
        user.sends("/cockpit model")
        shown = ("Fallback  scripted/spare", "step 2  scripted/spare", "1 x  scripted/coder", "1 x  scripted/spare")
        await user.until(lambda: all(text in user.screen for text in shown))


async def test_a_rewind_takes_its_turn_out_of_the_open_panel(sit, model):
    model.will(say("One."), say("Two."))
    async with sit(size=WIDE) as user:
        user.sends("/cockpit trace")
        await user.sees("No request")
        for prompt, answer in (("Alpha", "One."), ("Beta", "Two.")):
            user.sends(prompt)
            await user.sees_the_turn_end(answer)
        await user.sees("2. Beta")
        user.sends("/rewind 2")
        await user.until(lambda: "2. Beta" not in user.screen and "1. Alpha" in user.screen)


async def test_each_record_is_folded_once_while_it_is_open_and_none_while_it_is_closed(sit, model, monkeypatch):
    folded, add = [], TracePanel.add
    monkeypatch.setattr(TracePanel, "add", lambda panel, record: (folded.append(record.id), add(panel, record)))
    model.will(say("One."), say("Two."), say("Three."))
    async with sit(size=WIDE) as user:
        user.sends("/cockpit trace")
        await user.sees("No request")
        for number, answer in enumerate(("One.", "Two."), 1):
            user.sends("Go")
            await user.sees_the_turn_end(answer)
            await user.sees(f"{number}. Go")
        user.presses("f2")
        await user.until(lambda: "summary" not in user.screen)
        while_open = list(folded)
        user.sends("Go")
        await user.sees_the_turn_end("Three.")
    assert folded == while_open == list(range(1, len(folded) + 1))


def test_a_headless_run_is_told_what_to_use_instead(tianshu, model):
    run = tianshu("-p", "/cockpit")
    assert run.returncode == 1 and "/context" in run.stderr


def work(prompt, todo):
    """A session's entries, each with the seconds since the one before."""

    def step(seconds, sent, cached, tool, title, took, size, *facts, by="policy", status="ok", miss=None):
        usage = e.Usage(sent, cached, 0, 180, (sent - cached + cached * 0.02 + 360) / 1e6)
        yield seconds, e.Reply(calls=(e.ToolCall(title, tool, "{}"),), model=MODEL, usage=usage)
        yield from [(0, miss)] if miss else []
        allowed, reason = status != "refused", "The user declined: keep the build."
        yield (2.5 if by == "user" else 0), e.PermissionDecided(title, tool, title, allowed, by, reason)
        yield took, e.ToolResult(title, tool, "a line of output\n" * size, status, title)
        yield from ((0, fact) for fact in facts)

    yield from ((0, entry) for entry in (e.ModelChosen(MODEL), e.Prefix("Be brief. " * 900, ()), e.UserMessage(prompt)))
    yield from step(2.1, 2_400, 0, "bash", "pytest -q", 3.4, 1500, status="failed", miss=e.CacheMissed("first request"))
    yield from step(1.2, 9_000, 2_500, "read_file", "src/cart.py", 0.004, 3000)
    todos = e.TodoList((e.Todo(todo, "done"), e.Todo("Run the tests", "doing")))
    yield from step(
        1.6, 22_000, 9_100, "edit_file", "src/shipping.py", 0.01, 2, todos, e.FileWritten("src/shipping.py")
    )
    yield 0, e.FilesChanged("tool", (e.FileChange("src/shipping.py", "old", "new"),))
    yield from step(0.9, 22_400, 22_100, "bash", "rm -r build", 0, 1, by="user", status="refused")
    yield 0.8, e.Reply("Fixed.", model=MODEL, usage=e.Usage(22_700, 22_500, 0, 40, 0.0007))
    yield 0, e.TurnEnded("done")
    yield 4000, e.UserMessage("Run them all")
    expiry = e.CacheMissed("likely expiry", "idle for 67 minutes")
    yield from step(3.3, 22_900, 0, "bash", "pytest", 6.2, 900, by="user", miss=expiry)
    yield 0, e.CheckRan("pytest", (e.Check("pytest"),), "passed", "passed")
    yield 1.1, e.Reply("All pass.", model=MODEL, usage=e.Usage(27_000, 23_000, 0, 30, 0.0045))
    yield 0, e.TurnEnded("done")


def batch():
    orders = (
        ("code_search", "Find where totals are rounded", "done", ""),
        ("review", "Review src/shipping.py", "timed out", "It reached the limit of 900 s, workers.maxSeconds."),
        ("patch_proposal", "Round once, at the end", "cancelled", "The user stopped it."),
    )
    for number, (kind, title, state, detail) in enumerate(orders, 1):
        name = f"{kind}-{number}"
        yield 0, e.Delegated(number, name, kind, title, MODEL, "", state, "", 900 / number, detail, batch=1)
        yield 0, e.Spent(name, MODEL, e.Usage(9_000, 2_400, 0, 200, 0.007 * number))


@pytest.fixture
def project(home):
    (folder := home / "shop").mkdir()
    return folder


async def test_the_transcripts_keys_work_beside_the_pane(sit, model):
    model.will(say("An answer."))
    async with sit(size=WIDE) as user:
        user.sends("Go")
        await user.sees_the_turn_end("An answer.")
        user.presses("f2")
        await user.sees("esc close")
        user.presses("ctrl+f", *"answer")
        await user.sees("1 of 1")


SCENES = [
    *(f"{panel}{width}" for panel in PANELS for width in ("", "-wide")),
    *("cache-ascii", "context-colourless", "trace-ascii", "summary-chinese-wide", "cache-empty"),
]


@pytest.mark.parametrize("scene", SCENES)
async def test_a_reopened_sessions_panel_looks_as_it_did_when_reviewed(
    scene, sit, model, project, monkeypatch, request
):
    monkeypatch.setenv("TIANSHU_ASCII", str(int("ascii" in scene)))
    monkeypatch.setenv("COLORTERM", "truecolor")
    if "colourless" in scene:
        monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setattr(cards, "__version__", "1.0")
    words = ("测试失败了，请修复。", "找出运费的原因") if "chinese" in scene else ("Fix the tests", "Find the cause")
    stored, now = StoredSession(Paths.around(project).sessions, "5e55104a", pytest.fail), 1e9
    monkeypatch.setattr(log, "time", SimpleNamespace(time=lambda: now))
    for seconds, entry in () if "empty" in scene else (*work(*words), *(batch() if "subagents" in scene else ())):
        now += seconds
        stored.log.append(entry)
    stored.close()

    how = {"start": "new" if "empty" in scene else "continue", "deny": ("bash(git push:*)",)}
    async with sit(size=WIDE if "wide" in scene else NARROW, **how) as user:
        if "jobs" in scene:
            serve = "echo Listening on :8080; echo GET /cart 200; sleep 600"
            model.will(call("bash", command=serve, background=True), say("It is up."))
            user.sends("Serve it")
            await user.sees_the_turn_end("It is up.")
            user.sends("/clear")  # The job stays, and the figures of real requests go.
            await user.sees("This is a new session")
        user.sends(f"/cockpit {scene.partition('-')[0]}")
        await user.sees("esc close")
        await user.finds_it_as_reviewed(f"cockpit-{scene}", request)
