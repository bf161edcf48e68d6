import asyncio
import os
import shutil
import sys
import tempfile
import threading
from functools import partial

import pytest

from tests.support.agent_clis import CODEX_VERSION, Claude, Codex, put_program
from tests.support.model import call, fail, say
from tests.support.user import User
from tests.support.waiting import soon
from tianshu_tui.protocol.entries import Reply, TurnEnded, UserMessage
from tianshu_tui.protocol.events import (
    Announced,
    ApprovalRequested,
    BecameIdle,
    RequestWithdrawn,
    StatusChanged,
    TextStreamed,
)
from tianshu_tui.protocol.ops import Approve, Interrupt, Prompt
from tianshu_tui.worker.agents.cli_config import CliConfig
from tianshu_tui.worker.agents.discovery import discover, offers
from tianshu_tui.worker.agents.engine import CliEngine
from tianshu_tui.worker.agents.pool import WarmPool
from tianshu_tui.worker.tunables import read_tunables

only_claude = pytest.mark.parametrize("cli", [Claude], indirect=True)
only_codex = pytest.mark.parametrize("cli", [Codex], indirect=True)


@pytest.fixture(params=[Claude, Codex])
def cli(request, home, model, monkeypatch):
    cli = request.param(home, model)
    monkeypatch.setenv("PATH", cli.environment["PATH"])
    return cli


@pytest.fixture
async def begin(cli, project, home):
    """Starts the engine of a task, and returns its owner."""
    users = []

    def begin_task(task="task", model="", scripts=True, pool=None, secrets=()):
        environment = {**os.environ, **cli.environment}
        assignment = CliConfig(cli.name, model, project, environment, scripts, home / task / "session.json", secrets)
        users.append(User(CliEngine(assignment, pool or WarmPool(read_tunables()))))
        return users[-1]

    yield begin_task
    for user in users:
        await user.quits()
        await user.engine.aclose()


def pool_with(**tunables):
    return WarmPool(read_tunables({f"TIANSHU_CLAUDE_{name}": str(value) for name, value in tunables.items()}))


def outcomes(user):
    return [ended.outcome for ended in user.saw(TurnEnded)]


async def test_an_edit_needs_no_approval_and_shows_its_diff(cli, begin, model, project):
    model.will(say("", thinking="Hm.") + cli.writes(f"{project}/notes.txt", "你好"), say("Written."))
    user = begin(model="chosen-model")

    await user.asks("/init Write @/etc/hostname down")

    assert (project / "notes.txt").read_text() == "你好\n"
    assert user.results[0].title == "notes.txt"
    assert user.results[0].diff == "--- /dev/null\n+++ b/notes.txt\n@@ -0,0 +1,1 @@\n+你好\n"
    assert "".join(piece.text for piece in user.saw(TextStreamed)) == user.saw(Reply)[-1].text == "Written."
    assert user.saw(Reply)[0].thinking == "Hm."
    assert model.requests[0].body["model"] == "chosen-model"
    assert model.requests[0].user_texts[-1] == user.saw(UserMessage)[0].text == "/init Write @/etc/hostname down"
    assert outcomes(user) == ["done"]


async def test_a_command_runs_only_if_the_owner_allows_it(cli, begin, model, project):
    model.will(cli.asks_to_run("touch no"), cli.asks_to_run("touch yes"), cli.asks_to_run("touch yes"), say("Done."))
    user = begin()

    user.types("Go")
    request = await user.decides("skip", "Use another name.")
    await user.decides("allow_session")
    await user.waits()

    assert "touch no" in request.command
    assert [file.name for file in project.glob("[a-z]*")] == ["yes"]
    assert [result.status for result in user.results] == ["refused", "ok", "ok"]
    assert b"Use another name." in model.requests[1].raw


@pytest.mark.parametrize("how", ["interrupt", "cancel"])
async def test_stopping_at_an_approval_ends_the_turn_and_the_session_goes_on(cli, begin, model, project, how):
    model.will(cli.asks_to_run("touch no"), say("Still here."))
    user = begin()
    user.types("Go")
    request = await user.sees(ApprovalRequested)

    user.does(Interrupt() if how == "interrupt" else Approve(request.request_id, "cancel"))
    await user.waits()
    user.does(Approve(request.request_id, "allow"))
    await user.asks("And now?")

    assert user.saw(RequestWithdrawn) == [RequestWithdrawn(request.request_id)] * (how == "interrupt")
    assert not (project / "no").exists()
    assert (outcomes(user), len(user.results), len(cli.sessions)) == (["interrupted", "done"], 1, 1)


async def test_a_prompt_steers_the_turn_and_a_queued_one_waits_for_its_end(cli, begin, model):
    model.will(cli.asks_to_run("echo one"), say("Steered."), say("Afterwards."))
    user = begin()
    user.types("Go")
    request = await user.sees(ApprovalRequested)

    user.does(Prompt("Then this", queued=True))
    user.types("Turn left")
    user.does(Approve(request.request_id, "allow"))
    await user.waits()

    assert [request.user_texts[-1] for request in model.requests] == ["Go", "Turn left", "Then this"]
    assert outcomes(user) == ["done", "done"]


async def test_a_prompt_during_the_last_answer_is_answered_before_the_turn_ends(cli, begin, model):
    model.will(say("Finished.", hold=(hold := threading.Event())), say("That too."))
    user = begin()
    user.types("Go")
    await user.sees(TextStreamed)

    user.types("One more thing")
    hold.set()
    await user.waits()

    assert [reply.text for reply in user.saw(Reply)] == ["Finished.", "That too."]
    assert len(user.saw(BecameIdle)) == 1


async def test_a_follow_up_finds_it_warm_and_a_later_one_resumes_the_session(cli, begin, model):
    model.otherwise = say("Noted.")
    user = begin(pool=pool_with(SESSION_IDLE_MS=1000))

    await user.asks("First")
    await user.asks("Second")
    assert len(cli.sessions) == 1
    await soon(lambda: not cli.running)
    await user.asks("Third")
    await user.engine.aclose()
    assert not cli.running
    await begin().asks("After a restart")

    said = ["First", "Second", "Third", "After a restart"]
    assert [text for text in model.requests[-1].user_texts if text in said] == said


@only_claude
async def test_it_is_told_of_its_task_and_tells_the_tokens_that_it_has_used(cli, begin, model):
    model.otherwise = say("Noted, at some length.")
    user = begin(model="chosen-model")

    await user.asks("First")
    await user.asks("Second")

    assert "tianshu preview" in model.requests[0].prompt
    status = user.saw(StatusChanged)[-1]
    assert (status.model, status.usage.input_tokens) == ("chosen-model", sum(sent.tokens for sent in model.requests))
    assert status.usage.output_tokens and model.requests[-1].tokens <= status.context_tokens < status.context_window


async def test_a_session_that_the_cli_has_lost_is_begun_again_from_the_earlier_answers(cli, begin, model, home):
    model.otherwise = say("Noted.")
    await (user := begin()).asks("First")
    await user.engine.aclose()
    shutil.rmtree(home / (".claude" if cli.name == "claude" else ".codex/sessions"))

    (user := begin()).engine.reset([("First", "Noted.")])
    await user.asks("Second")
    await user.engine.aclose()
    await user.asks("Third")

    assert outcomes(user) == ["done", "done"]
    assert [note.text.partition(".")[0] for note in user.saw(Announced)] == ["Cannot resume the session"]
    assert (
        "Earlier in this task:\n\nI asked: First\n\nYou answered: Noted.\n\nNow: Second"
        in model.requests[-1].user_texts
    )


@only_codex
async def test_a_server_that_outlasts_the_turn_is_not_called_interrupted(cli, begin, model):
    model.will(call("exec_command", cmd="sleep 600", login=False, yield_time_ms=250), say("It runs."))

    await (user := begin()).asks("Serve")

    assert [(result.status, result.summary) for result in user.results] == [("ok", "left running")]


async def test_of_too_many_idle_sessions_the_oldest_is_stopped(cli, begin, model):
    model.otherwise = say("Noted.")
    pool = pool_with(MAX_IDLE_SESSIONS=2)

    for task in "abc":
        await begin(task, pool=pool).asks("Go")

    await soon(lambda: cli.running == cli.sessions[1:])


@pytest.mark.parametrize("scripts", [True, False])
async def test_the_repositorys_own_settings_run_only_with_scripts_on(cli, begin, model, project, home, scripts):
    cli.plant_hook(project, f"touch {home}/ran")
    model.will(cli.writes("notes.txt", "one"), say("Done."))

    await begin(scripts=scripts).asks("Go")

    assert (project / "notes.txt").exists()
    assert (home / "ran").exists() == scripts


@only_codex
async def test_codex_stays_in_its_sandbox_whatever_its_config_says(cli, begin, model, project):
    config = f'sandbox_mode = "danger-full-access"\napproval_policy = "never"\n{cli.config.read_text()}'
    cli.config.write_text(config)
    model.will(
        call("exec_command", cmd="touch allowed .git/denied", login=False), cli.writes(".git/x", "y"), say("No.")
    )
    user = begin()

    user.types("Go")
    request = await user.decides("skip")
    await user.waits()

    assert (project / "allowed").exists()
    assert not (project / ".git/denied").exists()
    assert not (project / ".git/x").exists()
    assert "\n+y\n" in request.diff
    assert cli.config.read_text() == config


@only_codex
async def test_without_bubblewrap_codex_still_cannot_read_the_worker_s_secret(cli, begin, model, home, monkeypatch):
    monkeypatch.setattr("tianshu_tui.worker.agents.engine.hide_files_prefix", lambda _: [])
    cli.config.write_text(f'sandbox_mode = "danger-full-access"\n{cli.config.read_text()}')
    (secret := home / "secret.json").write_text("The key")
    listen = f'{sys.executable} -c \'import socket; socket.create_server(("127.0.0.1", 0)); print("Listening")\''
    look = partial(call, "exec_command", cmd=f"cat {secret}; touch edit && echo Edited; {listen}", yield_time_ms=30_000)
    network = {"sandbox_permissions": "with_additional_permissions"}
    network["additional_permissions"] = {"network": {"enabled": True}}
    user = begin(secrets=(secret, home / "missing.json"))

    for _ in "started", "resumed":
        model.will(look(), look(**network), say("Done."))
        user.types("Go")
        await user.decides("allow")
        await user.waits()
        await user.engine.aclose()

    outputs = [request.last_tool_result for request in model.requests[1:3] + model.requests[4:]]
    assert all("Edited" in output and "The key" not in output for output in outputs)
    assert ["\nListening" in output for output in outputs] == [False, True] * 2
    assert outcomes(user) == ["done"] * 2 and not user.saw(Announced)


@only_codex
async def test_a_codex_that_would_not_deny_the_secret_is_given_no_prompt(cli, begin, model, home, monkeypatch):
    monkeypatch.setattr("tianshu_tui.worker.agents.engine.hide_files_prefix", lambda _: [])
    monkeypatch.setattr("tianshu_tui.worker.agents.codex._choose_sandbox", lambda *_: None)

    await (user := begin(secrets=(home / "secret.json",))).asks("Go")

    assert "install bubblewrap" in user.saw(TurnEnded)[0].reason and not model.requests


@only_codex
async def test_codex_has_a_temp_folder_of_the_task_s_own_and_cannot_write_to_the_shared_one(cli, begin, model, home):
    with tempfile.TemporaryDirectory(dir="/tmp") as shared:
        model.will(call("exec_command", cmd=f'touch "$TMPDIR/scratch" {shared}/file', login=False), say("Done."))

        await begin().asks("Go")

        assert not os.listdir(shared)
    assert (home / "task/tmp/scratch").exists()


async def test_a_key_that_a_command_prints_or_the_model_repeats_is_masked(cli, begin, model):
    key = "sk-scripted-0123456789abcdef"
    model.will(cli.asks_to_run(f"echo {key}"), say(f"It is {key}, I see.", split=list))
    user = begin()

    user.types("Go")
    await user.decides("allow")
    await user.waits()

    assert "[masked:" in user.results[0].output
    assert "sk-scripted" not in repr(user.events)
    streamed = "".join(piece.text for piece in user.saw(TextStreamed))
    assert "scripted" not in streamed and streamed.endswith(", I see.")


async def test_a_refusal_by_the_model_fails_the_turn_with_its_words(cli, begin, model):
    model.will(fail(400, "There is no such model."), say("Better."))
    user = begin()

    await user.asks("Go")
    await user.asks("Again")

    assert "There is no such model." in user.saw(TurnEnded)[0].reason
    assert outcomes(user) == ["error", "done"]


async def test_signed_out_it_fails_with_the_fix(cli, begin, model):
    cli.sign_out()
    user = begin()

    await user.asks("Go")

    assert user.saw(TurnEnded)[0].reason.startswith(f"{cli.name} is not signed in. Run `{cli.name} ")
    assert not model.requests


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo 'Error: out of memory' >&2; exit 3", "stopped with status 3: Error: out of memory."),
        ("echo 'Welcome!'; sleep 60", "printed something that is not its protocol: 'Welcome!'"),
        ("echo '{\"odd\": 1}'; sleep 60", "sent a message that Tianshu cannot read"),
        ("head -c 40000000 /dev/zero; sleep 60", "printed a line of over 32 MB"),
    ],
)
async def test_a_broken_cli_fails_the_turn_with_the_cause(cli, begin, home, script, reason):
    put_program(home, cli.name, f'[ "$1" = --version ] && echo 9.0.0 && exit\n{script}')
    user = begin()

    await user.asks("Go")

    assert user.saw(TurnEnded)[0].reason.startswith(f"{cli.name} {reason}")


@only_claude
@pytest.mark.parametrize(("script", "reason"), [("", "is not on PATH"), ("echo 2.1.99", "2.1.99 is older than")])
async def test_a_missing_or_old_cli_fails_the_turn_with_the_fix(cli, begin, home, monkeypatch, script, reason):
    put_program(home, cli.name, script) if script else shutil.rmtree(home / "bin")
    monkeypatch.setenv("PATH", str(home / "bin"))
    user = begin()

    await user.asks("Go")

    assert reason in user.saw(TurnEnded)[0].reason


@only_claude
async def test_a_cli_that_ignores_an_interrupt_is_ended_and_what_it_said_is_kept(cli, begin, model, monkeypatch):
    monkeypatch.setattr("tianshu_tui.worker.agents.engine.INTERRUPT_SECONDS", 0)
    model.will(say("Half", hold=(hold := threading.Event())))
    user = begin()
    user.types("Go")
    await soon(lambda: "".join(piece.text for piece in user.saw(TextStreamed)) == "Half")

    user.does(Interrupt())
    await user.waits()

    await soon(lambda: not cli.running)
    hold.set()
    assert (user.saw(Reply)[0].text, outcomes(user)) == ("Half", ["interrupted"])


async def test_discovery_tells_versions_sign_in_and_models(home, model, monkeypatch):
    clis = Claude(home, model), Codex(home, model)
    clis[0].sign_out()
    for name, value in (clis[0].environment | clis[1].environment).items():
        monkeypatch.setenv(name, value)

    claude, codex = await discover(read_tunables({"TIANSHU_CLAUDE_MODELS": "mine", "TIANSHU_CODEX_MODELS": "mine"}))

    assert (claude.version, claude.signed_in, claude.models[-2:]) == ("2.1.300", False, ("haiku", "mine"))
    assert (codex.version, codex.signed_in, codex.problem) == (CODEX_VERSION, True, "")
    assert codex.models
    assert "mine" not in codex.models


async def test_discovery_gives_up_on_a_cli_that_hangs(home, monkeypatch):
    monkeypatch.setattr("tianshu_tui.worker.agents.discovery.TIMEOUT_SECONDS", 0.3)
    put_program(home, "codex", "echo 1.2.3; /bin/sleep 600")
    monkeypatch.setenv("PATH", str(home / "bin"))

    found = await asyncio.wait_for(discover(read_tunables({"TIANSHU_CODEX_MODELS": "mine"})), 60)

    assert [(offer.agent, offer.models) for offer in offers(found)] == [("codex", ("mine",))]
    assert found[1].signed_in is None
