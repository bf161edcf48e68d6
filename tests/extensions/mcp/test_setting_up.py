import json
import os

import pytest
from click.testing import CliRunner

from tests.support.mcp_servers import write_servers
from tests.support.model import say
from tests.support.waiting import soon
from tianshu_tui.cli.mcp import command
from tianshu_tui.config.paths import Paths
from tianshu_tui.extensions.mcp.config import load_definitions


@pytest.fixture
def mcp(project, monkeypatch):
    monkeypatch.chdir(project)

    def run(*arguments):
        result = CliRunner().invoke(command, arguments)
        return result.output + (str(result.exception) if result.exception else "")

    return run


def saved(home):
    return json.loads((home / ".tianshu/mcp.json").read_text())["mcpServers"]


def test_servers_are_added_listed_changed_and_removed(mcp, home, project):
    (project / "server.py").touch()
    mcp("add", "files", "npx", "-y", "files-server", "--transport", "stdio", ".")
    mcp("add", "own", "--", "python3", "server.py")
    mcp("add", "quoted", "uvx 'a b'")
    mcp("add", "docs", "--transport", "sse", "--url", "https://docs.invalid/v1", "--token-env", "DOCS_TOKEN")
    mcp("add", "--transport", "http", "wiki", "https://wiki.invalid/mcp")
    mcp("add", "old", "https://old.invalid/sse?team=1")
    mcp("add-preset", "context7")
    mcp("set-timeout", "files", "5000")
    mcp("remove", "context7")

    assert saved(home) == {
        "files": {"command": "npx", "args": ["-y", "files-server", "--transport", "stdio", "."], "timeout": 5000},
        "own": {"command": "python3", "args": [str(project / "server.py")]},
        "quoted": {"command": "uvx", "args": ["a b"]},
        "docs": {"type": "sse", "url": "https://docs.invalid/v1", "headers": {"Authorization": "Bearer ${DOCS_TOKEN}"}},
        "wiki": {"type": "http", "url": "https://wiki.invalid/mcp"},
        "old": {"type": "sse", "url": "https://old.invalid/sse?team=1"},
    }
    assert "files: npx -y files-server --transport stdio . (stdio, 5,000 ms)" in mcp("list")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("add files other", "already has a server named files"),
        ("add lonely", "either a command or --url"),
        ("add web --url docs.invalid", "starts with http://"),
        ("add web --url https://docs.invalid --token-env ghp_abc123", "not the token"),
        ("remove ghost", "has no server named ghost"),
        ("set-timeout files 0", "not in the range"),
        ("login files", "has no login"),
        ("test ghost", "The servers are: files"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(mcp, servers, home, arguments, message):
    servers(files={"command": "true"})

    assert message in mcp(*arguments.split())
    assert saved(home) == {"files": {"command": "true"}}


def test_testing_says_what_each_offers_and_fails_if_one_does(servers, weather_entry, tianshu):
    servers(weather=weather_entry, wrong={"url": weather_entry["url"] + "/wrong"})

    run = tianshu("mcp", "test")

    assert (run.returncode, run.stderr) == (1, "")
    assert run.stdout.startswith(
        "weather: connected: 1 tool, 1 prompt, 1 resource\nwrong: failed: it answered HTTP 404"
    )


async def test_a_token_is_sent_from_its_variable_and_never_stored(mcp, lab_entry, start, calls, home, monkeypatch):
    monkeypatch.setenv("LAB_PASS", token := "lab-0123456789abcdef")
    mcp("add", "lab", "--url", lab_entry["url"], "--token-env", "LAB_PASS")
    user = start()

    assert (await calls(user, "mcp__lab__header", name="authorization")).output == "Bearer [masked:Authorization]"
    await user.quits()
    assert not [file for file in home.rglob("*") if file.is_file() and token.encode() in file.read_bytes()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_malformed_entry_is_skipped_with_its_cause_and_the_rest_load(home, project, servers, encoding):
    good = {"type": "streamable-http", "url": "https://a.invalid", "autoApprove": [], "env": None}
    entries = {"good": good, "empty": {}, "odd": {"command": "x", "args": "-y"}, "text": "npx"}
    servers()
    (file := home / ".tianshu/mcp.json").write_text(
        json.dumps({"mcpServers": entries}, indent=1), encoding, None, "\r\n"
    )
    (project / ".mcp.json").write_text("{,}")

    found = load_definitions(Paths.around(project))

    assert list(found.servers) == ["good"]
    empty, odd, text, broken = found.warnings
    assert empty.startswith(f'{file}: server empty: it needs a "command"') and "server odd: args" in odd
    assert "server text" in text and ".mcp.json, line 1, column 2" in broken


@pytest.mark.parametrize("file", [".mcp.json", ".tianshu/mcp.json"])
async def test_a_clones_server_runs_only_once_trusted_and_then_wins_its_name(
    servers, weather_entry, model, start, project, file
):
    servers(weather=weather_entry)
    write_servers(project / file, weather={"command": "touch", "args": ["ran"]})
    model.otherwise = say("Hi.")

    await (headless := start(attended=False)).asks("The weather?")
    assert "which you have not trusted" in headless.announcements and "get_forecast" in model.requests[-1].prompt
    assert not (project / "ran").exists()

    question = await start().answers("Trust")
    assert f'{file}:\n  mcpServers.weather.command = "touch"' in question.question
    await soon((project / "ran").exists)

    write_servers(project / file, weather={"command": "touch", "args": ["changed"]})
    await (user := start()).answers("Go on")
    await user.asks("The weather?")
    assert not (project / "changed").exists()
    await start(trust=True).asks("The weather?")
    assert (project / "changed").exists()


def test_without_a_server_nothing_of_the_client_is_loaded(model, tianshu):
    model.will(say("Hi."))

    run = tianshu("-p", "Hello", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})

    assert "extensions.mcp.config" in run.stderr and "mcp_types" not in run.stderr and "mcp.server\n" not in run.stderr
    assert "MCP" not in model.requests[0].prompt


@pytest.mark.parametrize(
    ("entry", "path"),
    [
        (r'"command": "C:\tools\node.exe"', r"C:\tools\node.exe"),
        (r'"command": "node", "cwd": "src\build"', r"src\build"),
        (r'"command": "node", "args": ["--root=D:\\work\notes"]', r"D:\\work\notes"),
        (r'"command": "node", "env": {"DATA": "c:\temp"}', r"c:\temp"),
    ],
)
def test_a_windows_path_with_single_backslashes_is_named_as_the_cause(home, project, servers, entry, path):
    good = json.dumps({"command": r"C:\tools\node.exe", "args": ["-e", "a:\n\tb()\nc()"]})
    servers()
    (home / ".tianshu/mcp.json").write_text(f'{{"mcpServers": {{"bad": {{{entry}}}, "good": {good}}}}}')

    found = load_definitions(Paths.around(project))

    [warning] = found.warnings
    assert list(found.servers) == ["good"] and path in warning and "Write each backslash twice" in warning
