"""The protocol package's own client drives the real command."""

import asyncio
import base64
import json
import os
import subprocess
import threading
from functools import partial
from io import BytesIO
from pathlib import Path

import acp
import psutil
import pytest
from acp import schema
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.bridges.editor import editing
from tests.conftest import TIANSHU
from tests.support.mcp_servers import on_stdio
from tests.support.model import call, fail, say
from tests.support.waiting import soon, until
from tianshu_tui.bridges.acp.tool_calls import parse_edits
from tianshu_tui.workspace.files.changes import unified_diff


def attached(uri, text):
    return schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(uri=uri, text=text))


async def test_an_editor_drives_a_turn_and_loads_it_again(model, project):
    (file := project / "a.py").write_text("x = 1\n")
    model.will(
        call("read_file", path="a.py") + call("todo", items=[{"text": "Raise x", "status": "doing"}]),
        call("edit_file", path="a.py", old_string="1", new_string="2"),
        say("Raised.", thinking="Easy."),
    )
    async with editing(project) as editor:
        editor.picks = ["Allow"]
        assert editor.session.modes.current_mode_id == "default"
        assert await editor.sends("Raise x") == "end_turn"

        assert file.read_text() == "x = 2\n"
        assert (editor.text().count("Raised."), editor.text("agent_thought_chunk")) == (1, "Easy.")
        assert [(step.content, step.status) for step in editor.got("plan")[0].entries] == [("Raise x", "in_progress")]
        assert editor.got("tool_call")[0].locations[0].path == str(file)
        done = editor.got("tool_call_update")[-1]
        assert (done.kind, done.status, done.locations[0].line) == ("edit", "completed", 1)
        for diff in (editor.asked[0].content[0], done.content[0]):
            assert (diff.path, diff.old_text, diff.new_text) == (str(file), "x = 1\n", "x = 2\n")

        editor.updates.clear()
        await editor.agent.load_session(cwd=str(project), session_id=editor.session.session_id, mcp_servers=[])
        assert (editor.text("user_message_chunk"), len(editor.got("tool_call"))) == ("Raise x", 3)
        assert "Raised." in editor.text()
        assert await editor.sends("/undo") == "end_turn"
        assert file.read_text() == "x = 1\n"
        assert "undo" in [command.name for command in editor.got("available_commands_update")[0].available_commands]
        with pytest.raises(acp.RequestError, match="no session gone"):
            await editor.agent.load_session(cwd=str(project), session_id="gone", mcp_servers=[])


async def test_cancelling_modes_questions_and_errors_leave_the_session_usable(model, project):
    async with editing(project) as editor:
        session_id, hold = editor.session.session_id, threading.Event()
        for reply, is_under_way in [
            (say("Half", hold=hold), lambda: "Half" in editor.text()),
            (call("bash", command="touch ran"), lambda: editor.asked),
        ]:
            model.will(reply)
            turn = asyncio.create_task(editor.sends("Go"))
            await soon(is_under_way)
            await editor.agent.cancel(session_id=session_id)
            assert await turn == "cancelled"
        hold.set()
        assert not (project / "ran").exists()

        model.will(fail(400, "No such model."))
        with pytest.raises(acp.RequestError, match="No such model"):
            await editor.sends("Go")

        await editor.agent.set_session_mode(session_id=session_id, mode_id="bypass")
        model.will(call("ask_user", question="Which?", choices=["Tea", "Coffee"]), call("bash", command="touch ran"))
        model.will(say("Done."))
        editor.picks = ["Coffee"]
        assert await editor.sends("Go") == "end_turn"
        assert "Coffee" in model.requests[-2].last_tool_result
        assert (project / "ran").exists()
        assert editor.got("current_mode_update")[-1].current_mode_id == "bypass"

        assert await editor.sends("/exit") == "end_turn"
        with pytest.raises(acp.RequestError, match="has closed"):
            await editor.sends("Hello?")


async def test_attachments_reach_the_model_but_start_no_command_and_mention_no_file(model, project, configure):
    configure(provider={"providers": {"scripted": {"models": [{"id": "coder", "takesImages": True}]}}})
    (project / "private.txt").write_text("not for the model")
    (linked := project / "my notes.txt").write_text("linked words")
    Image.new("RGB", (8, 8)).save(png := BytesIO(), "PNG")
    image = schema.ImageContentBlock(data=base64.b64encode(png.getvalue()).decode(), mime_type="image/png")
    links = [schema.ResourceContentBlock(name="x", uri=path.as_uri()) for path in (linked, project / "x @private.txt")]
    hostile = attached("!touch ran @private.txt", "!touch ran\n@private.txt")
    model.will(say("Seen."), say("Seen."))
    async with editing(project) as editor:
        await editor.sends(hostile)
        await editor.sends("Look at", *links, image)
        for command in ("!echo", "/plan look"):
            with pytest.raises(acp.RequestError, match="takes no attach"):
                await editor.sends(command, hostile)

    sent = model.requests[-1].raw
    assert [part for part in (b"!touch ran", b"linked words", b"data:image/png") if part not in sent] == []
    assert b"not for the model" not in sent
    assert not (project / "ran").exists()


async def test_a_linked_secret_asks_and_stays_out_when_skipped(model, project):
    (secret := project / ".env").write_text("WORD=sesame")
    model.will(say("Seen."))
    async with editing(project) as editor:
        editor.picks = ["Skip"]
        await editor.sends("Look at", schema.ResourceContentBlock(name=".env", uri=secret.as_uri()))
    assert b"sesame" not in model.requests[-1].raw
    assert editor.got("tool_call_update")[-1].status == "failed"


async def test_the_editors_mcp_server_is_used(model, project):
    city = schema.EnvVariable(name="CITY", value="Oslo")
    model.will(call("mcp__lab__variable", name="CITY"), say("Done."))
    async with editing(project, [schema.McpServerStdio(name="lab", env=[city], **on_stdio())]) as editor:
        editor.picks = ["Allow"]
        await editor.sends("Ask lab for the variable")
    assert editor.got("tool_call_update")[-1].status == "completed"
    assert "Oslo" in model.requests[-1].last_tool_result


async def test_without_a_key_the_editor_is_told_how_to_set_one_up(project):
    with pytest.raises(acp.RequestError, match="tianshu config") as caught:
        async with editing(project):
            pass

    assert caught.value.code == acp.RequestError.auth_required().code


async def test_an_editor_is_offered_the_set_up_and_chooses_the_model_and_the_effort(model, project, configure):
    configure(provider={"providers": {"scripted": {"models": [{"id": "coder"}, {"id": "other"}]}}})
    model.otherwise = say("Hi.")
    async with editing(project) as editor:
        terminal = schema.ClientCapabilities(auth=schema.AuthCapabilities(terminal=True))
        offer = await editor.agent.initialize(protocol_version=acp.PROTOCOL_VERSION, client_capabilities=terminal)
        assert offer.auth_methods[0].args == ["--setup"]
        await editor.agent.authenticate(method_id=offer.auth_methods[-1].id)
        assert [it.current_value for it in editor.session.config_options] == ["default", "scripted/coder", "default"]
        await editor.sends("One")

        choose = partial(editor.agent.set_config_option, session_id=editor.session.session_id)
        for name, value in (("model", "scripted/other"), ("effort", "high"), ("mode", "plan")):
            chosen = await choose(config_id=name, value=value)
            assert {it.id: it.current_value for it in chosen.config_options}[name] == value
        with pytest.raises(acp.RequestError, match="cannot be"):
            await choose(config_id="model", value="nobody/nothing")
        await editor.sends("Two")

    assert (model.requests[-1].body["model"], model.requests[-1].body["reasoning_effort"]) == ("other", "high")


_TEXTS = st.lists(st.sampled_from(["a\n", "\n", "-- a/x\n", "++ b/x\n", "@@ -1,1 +1,1 @@\n", "\\ 天\n"])).map("".join)


@given(_TEXTS, _TEXTS)
def test_the_hunks_that_an_editor_gets_turn_the_old_text_into_the_new(old, new):
    lines = old.splitlines(keepends=True)
    for edit, first in parse_edits(unified_diff("f.txt", old.encode(), new.encode()), "f.txt", Path("/project")):
        start, before = max(first - 1, 0), edit.old_text.splitlines(keepends=True)
        assert (edit.path, lines[start : start + len(before)]) == ("/project/f.txt", before)
        lines[start : start + len(before)] = edit.new_text.splitlines(keepends=True)
    assert "".join(lines) == new


@pytest.mark.parametrize("ending", ["stdin closes", "SIGTERM"])
def test_stdout_holds_only_the_protocol_and_leaving_ends_the_running_command(model, project, ending):
    def request(method, **params):
        agent.stdin.write(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}) + "\n")
        agent.stdin.flush()

    (metadata := project / "site/noisy-1.0.dist-info").mkdir(parents=True)
    (metadata / "entry_points.txt").write_text("[tianshu.plugins]\nnoisy = noisy:register\n")
    (project / "site/noisy.py").write_text("import os\ndef register(plugin): os.write(1, b'noise\\n')")
    model.will(call("bash", command="echo $$ > pid; sleep 600"))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    env = {**os.environ, "PYTHONPATH": str(project / "site")}
    with subprocess.Popen([TIANSHU, "acp"], text=True, env=env, **pipes) as agent:
        request("initialize", protocolVersion=1)
        json.loads(agent.stdout.readline())
        request("session/new", cwd=str(project), mcpServers=[])
        session_id = json.loads(agent.stdout.readline())["result"]["sessionId"]
        request("session/set_mode", sessionId=session_id, modeId="bypass")
        request("session/prompt", sessionId=session_id, prompt=[{"type": "text", "text": "Wait"}])
        pid = until(lambda: (project / "pid").exists() and (project / "pid").read_text())
        if ending == "SIGTERM":
            agent.terminate()
            agent.wait(60)
        out, errors = agent.communicate(timeout=60)

    assert {json.loads(line)["jsonrpc"] for line in out.splitlines()} == {"2.0"}
    assert (agent.returncode, errors) == (0, "noise\n")
    assert not psutil.pid_exists(int(pid))


def test_started_on_a_file_instead_of_a_pipe_it_says_so_and_does_not_hang():
    done = subprocess.run([TIANSHU, "acp"], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)

    assert done.returncode == 1
    assert "Let your editor start it" in done.stderr
