import os
import sys

import psutil

from tests.support.mcp_servers import handshakes_only, on_stdio, weather
from tests.support.model import call, say
from tests.support.waiting import soon
from tianshu_tui.protocol.events import Announced, ToolStarted

SILENT = {"command": "sleep", "args": ["600"]}


def processes_of(home):
    """Whatever has this test's environment and was started for a server."""
    found = []
    for process in psutil.process_iter(["environ", "status"]):
        variables = process.info["environ"] or {}
        if variables.get("HOME") == str(home) and "TIANSHU_COMMAND" in variables:
            found.append(process)
    return found


def warnings_of(user):
    return [event.text for event in user.saw(Announced) if event.level == "warning"]


async def test_silent_noisy_and_broken_servers_cost_a_line_each_and_hold_up_nothing(
    servers, model, start, calls, capfd
):
    crash = {"command": sys.executable, "args": ["-c", "raise ImportError('no module named fish')"]}
    broken = {"crash": crash, "missing": {"command": "no-such-program"}, "unset": {"url": "${NOWHERE}/mcp"}}
    servers(lab=on_stdio("noisy"), mute=SILENT, late={**SILENT, "timeout": 300}, **broken)
    user = start()

    assert (await calls(user, "mcp__lab__variable", name="LANG")).output == "C.UTF-8"
    await soon(lambda: len(warnings_of(user)) == 4)
    await user.asks("/mcp")

    assert sorted(warnings_of(user)) == [
        "MCP server crash: it exited: ImportError: no module named fish",
        "MCP server late: it did not answer within 300 ms; `tianshu mcp set-timeout late MS` allows more.",
        "MCP server missing: cannot start no-such-program: No such file or directory. Check its entry.",
        "MCP server unset: $NOWHERE is not set. Export it, and start again.",
    ]
    states = dict(line.split()[:2] for line in user.saw(Announced)[-1].text.splitlines())
    assert (states["lab"], states["mute"], states["late"]) == ("connected", "connecting", "failed")
    assert capfd.readouterr() == ("", "")


async def test_a_server_gets_its_variables_but_no_provider_key_and_comes_back_after_dying(
    servers, model, start, calls, monkeypatch, home
):
    monkeypatch.setenv("LAB_TOKEN", "lab-0123456789abcdef")
    monkeypatch.setenv("KEY_COPY", os.environ["SCRIPTED_KEY"])
    variables = {"GIVEN": "$LAB_TOKEN ${LANG} ${ABSENT:-plain} pa$sword", "PORT": 80}
    servers(lab=on_stdio(env=variables), greedy={**SILENT, "env": {"KEY": "${KEY_COPY}"}})
    user = start()

    given = await calls(user, "mcp__lab__variable", name="GIVEN")
    assert given.output == "[masked:LAB_TOKEN] C.UTF-8 plain pa$sword"
    [process] = processes_of(home)
    assert os.environ["SCRIPTED_KEY"] not in str(process.environ()) and "holds a provider's key" in user.announcements

    assert (await calls(user, "mcp__lab__die")).output.startswith("MCP server lab: it exited: FatalError: out of")
    assert (await calls(user, "mcp__lab__variable", name="PORT")).output == "80"
    assert len(warnings_of(user)) == 2

    processes_of(home)[0].kill()
    await soon(lambda: len(warnings_of(user)) == 3)


async def test_a_server_that_exits_at_anything_but_initialize_is_greeted_the_old_way(servers, start, calls):
    script = 'read -r first; case $first in *\\"initialize\\"*) { echo "$first"; cat; } | "$@";; esac'
    lab = on_stdio()
    servers(lab={"command": "bash", "args": ["-c", script, "-", lab["command"], *lab["args"]]})

    assert (await calls(start(), "mcp__lab__variable", name="LANG")).output == "C.UTF-8"


async def test_a_web_server_that_restarts_gets_a_new_session(servers, host, start, calls):
    def restart(port=0):
        return host(handshakes_only(weather().streamable_http_app()), port)

    servers(weather={"url": (hosted := restart()).url})
    user = start()
    await calls(user, "mcp__weather__get_forecast", city="Oslo")

    hosted.close()
    hosted = restart(hosted.port)
    assert (await calls(user, "mcp__weather__get_forecast", city="Lima")).output == "Sunny in Lima"
    assert not warnings_of(user)

    hosted.close()
    assert "cannot reach it" in (await calls(user, "mcp__weather__get_forecast", city="Rome")).output


async def test_reconnecting_and_quitting_leave_no_process_behind(servers, model, start, home):
    servers(lab=on_stdio("stubborn"), mute=SILENT)
    user = start()
    await user.asks("/mcp tools lab")
    before = processes_of(home)

    await user.asks("/mcp connect lab")
    assert len(before) == len(processes_of(home)) == 3 and len({*before} & {*processes_of(home)}) == 1

    model.will(call("mcp__lab__hang"))
    user.types("Go")
    await user.sees(ToolStarted)
    await user.quits()
    await soon(lambda: not processes_of(home))


def test_a_headless_run_ends_its_servers(servers, model, tianshu, home):
    servers(lab=on_stdio("stubborn"), mute=SILENT)
    model.will(call("mcp__lab__variable", name="LANG"), say("Done."))

    run = tianshu("-p", "Ask the lab", "--allow", "mcp__lab")

    assert (run.returncode, run.stdout.strip(), model.requests[-1].last_tool_result) == (0, "Done.", "C.UTF-8")
    assert "Traceback" not in run.stderr and not processes_of(home)
