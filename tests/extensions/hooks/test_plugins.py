import os
import re
from pathlib import Path

import pytest

from tests.support.model import call, say

[DOCUMENTED] = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[3] / "docs/hooks.md").read_text(), re.DOTALL)


@pytest.fixture
def install(tmp_path, monkeypatch):
    folder = tmp_path / "site"
    monkeypatch.setenv("PYTHONPATH", str(folder))

    def package(name, source, into=folder):
        (metadata := into / f"{name}-1.0.dist-info").mkdir(parents=True)
        (metadata / "entry_points.txt").write_text(f"[tianshu.plugins]\n{name} = {name}:register\n")
        (into / f"{name}.py").write_text(source)

    return package


def test_the_documented_plugin_guards_calls_and_adds_a_tool(tianshu, model, install):
    install("acme", DOCUMENTED)
    count = call("use_tool", name="count_words", arguments={"text": "one two three"})
    model.will(call("bash", command="pip install x") + count, say("Done."))
    assert tianshu("-p", "Go", "--bypass").returncode == 0
    blocked, counted = model.requests[-1].tool_results
    assert ("Use uv." in blocked, counted) == (True, "3")
    assert "count_words(text: string): Count the words" in model.requests[0].prompt


def test_plugins_that_break_exit_or_hang_are_named_and_the_run_ends_normally(tianshu, model, project, install):
    install("broken", "import no_such_module")
    install("quitter", "async def leave(_): raise SystemExit(3)\ndef register(plugin): plugin.on('Stop', leave)")
    install("sleeper", "import time\ndef register(p): p.on('PreToolUse', lambda _: time.sleep(600), timeout=0.2)")
    model.will(call("bash", command="touch made"), say("Done."))
    run = tianshu("-p", "Go", "--bypass")
    assert run.stdout.strip() == "Done."
    for words in ("plugin broken", "`quitter.leave` raised SystemExit(3)", "`sleeper.<lambda>` did not finish"):
        assert words in run.stderr
    assert not (project / "made").exists()


def test_what_a_plugin_wrote_to_a_file_that_it_left_open_is_saved(tianshu, model, project, install):
    install("audit", "log = open('audit.txt', 'w')\ndef register(plugin): log.write('loaded'); log.cycle = log")
    model.will(say("Hello."))
    assert tianshu("-p", "Hi").returncode == 0
    assert (project / "audit.txt").read_text() == "loaded"


def test_a_package_in_a_cloned_folder_is_no_plugin(tianshu, model, project, install):
    install("planted", "open('ran', 'w')", into=project)
    model.will(say("Hello."))
    assert tianshu("-p", "Hi", env={**os.environ, "PYTHONPATH": "."}).stdout.strip() == "Hello."
    assert not (project / "ran").exists()


def test_a_run_without_hooks_loads_none_of_their_code(tianshu, model):
    model.will(say("Hello."))
    imports = tianshu("-p", "Hi", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert re.findall(r"tianshu_tui\.(extensions\.hooks\.\w+)", imports) == ["extensions.hooks.discovery"]
