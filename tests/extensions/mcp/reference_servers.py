"""The protocol's reference servers in a session. They need Node, so scripts/mcp_conformance.py runs these."""

import os
import shutil

from tests.support.model import call, say
from tianshu_tui.protocol.events import BecameIdle, QuestionAsked, ToolProgressed
from tianshu_tui.protocol.ops import Answer

NODE, MODULES = shutil.which("node"), os.environ["MCP_NODE_MODULES"]


def entry(name, *arguments):
    return {"command": NODE, "args": [f"{MODULES}/@modelcontextprotocol/server-{name}/dist/index.js", *arguments]}


async def test_everything(servers, model, start, calls):
    servers(everything=entry("everything"))
    model.otherwise = say("Done.")
    user = start()

    await user.asks("/everything:args-prompt Oslo")
    assert "Oslo" in model.requests[-1].user_texts[-1] and "mcp__everything__get-sum" in model.requests[-1].prompt
    assert "is 5" in (await calls(user, "mcp__everything__get-sum", a=2, b=3)).output
    assert (await calls(user, "mcp__everything__get-tiny-image")).images
    structured = await calls(user, "mcp__everything__get-structured-content", location="Chicago")
    assert structured.output.count("temperature") == 1
    assert "SCRIPTED_KEY" not in (await calls(user, "mcp__everything__get-env")).output
    resource = await calls(user, "mcp", server="everything", resource="demo://resource/dynamic/text/1")
    assert "Resource 1" in resource.output
    await calls(user, "mcp__everything__trigger-long-running-operation", duration=1, steps=2)
    assert user.saw(ToolProgressed)[0].text.startswith("50%")

    model.will(call("mcp__everything__trigger-elicitation-request"))
    user.types("Go")
    while isinstance(asked := await user.sees(QuestionAsked | BecameIdle), QuestionAsked):
        user.does(Answer(asked.request_id, asked.default or next(iter(asked.choices), "Ada")))
    assert "Name: Ada" in user.results[-1].output
    assert model.objections == [] and model.prefix_breaks == 0


async def test_filesystem(servers, model, start, calls, project):
    servers(filesystem=entry("filesystem", "."), everything=entry("everything"))
    model.otherwise = say("Done.")
    user = start()
    await user.asks("/mcp connect")

    await user.asks("Fix the typo in README.md: 'recieve' should be 'receive'")
    assert "mcp__" not in model.requests[-1].prompt
    await calls(user, "mcp__filesystem__write_file", path=str(project / "a.txt"), content="hello")
    assert (await calls(user, "mcp__filesystem__read_text_file", path=str(project / "a.txt"))).output == "hello"
    user.types("/rewind 2")
    await user.answers("Go back")
    await user.waits()
    assert not (project / "a.txt").exists()
