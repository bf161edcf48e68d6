from tests.support.model import call, say
from tianshu_tui.protocol.events import TerminalPrinted, TerminalWaiting
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Interrupt, TypeKeys


async def test_the_users_command_runs_unasked_even_in_plan_mode_and_the_model_hears_of_it(start, model, project):
    model.will(say("Hello."), say("I saw."))
    user = start(Mode.PLAN)
    await user.asks("Hi")
    await user.asks("!touch ../outside; echo $((6 * 7))")
    assert (project.parent / "outside").exists() and len(model.requests) == 1

    await user.asks("Did you see that?")

    assert "42" in user.announcements
    assert r"echo $((6 * 7))\n42" in model.requests[-1].prompt
    assert model.prefix_breaks == 0


async def test_stopping_it_keeps_what_it_printed(start, model):
    user = start()
    user.types("!echo $((6 * 7)); sleep 600")
    await user.sees(TerminalPrinted)
    user.does(Interrupt(everything=True))
    await user.waits()
    assert user.results[0].status == "interrupted" and "42" in user.announcements


async def test_it_keeps_the_users_editor_where_they_can_type(start, model, monkeypatch):
    monkeypatch.setenv("EDITOR", "ed")
    user = start(full_screen=True)
    await user.asks("!echo editor=$EDITOR")
    assert "editor=ed" in user.announcements


async def test_typing_puts_off_the_timeout(start, model):
    model.will(call("bash", command="while read; do sleep 0.1; echo $((SECONDS < 4))!; done", timeout_s=2), say("Ok."))
    user = start(full_screen=True)
    user.types("Go")
    await user.sees(TerminalWaiting)
    answer = ""
    while "0!" not in answer:
        user.does(TypeKeys("\r"))
        answer = (await user.sees(TerminalPrinted, lambda printed: "!" in printed.text)).text
    user.does(TypeKeys("\x04"))
    await user.waits()
    assert user.results[0].status == "ok"


def test_it_works_headless_and_a_failure_shows_in_the_exit_code(tianshu, model):
    model.will(say("Yes."))
    assert tianshu("-p", "!echo $((6 * 7))").stdout == "42\n"
    assert tianshu("--continue", "-p", "Seen?").returncode == 0
    assert r"\n42" in model.requests[0].prompt
    assert tianshu("-p", "!exit 3").returncode == 1


def test_piped_text_never_runs(tianshu, model, project):
    model.will(say("That is a command."))
    assert tianshu(stdin="!touch ran").stdout == "That is a command.\n"
    tianshu("-p", "!true", stdin="touch ran")
    assert not (project / "ran").exists()
