"""The last release writes, and this code reads; or each talks to the other."""

import json
import re
from unittest import mock

import pytest

from tests.remote.team import replica, rows
from tests.support.model import ScriptedModel, call, say
from tianshu_tui.server.schema import ledger


@pytest.mark.parametrize("protocol", ["anthropic", "responses"])
def test_its_session_extends_its_last_request_on_the_other_protocols(
    released, model, tianshu, project, configure, protocol
):
    configure(provider={"providers": {"scripted": {"protocol": protocol}}})
    model.will(say("", thinking="Hm.") + call("ls"), say("Listed."), say("Still here."))

    released.tianshu("--bypass", "-p", "List them", cwd=project)

    assert tianshu("--continue", "--bypass", "-p", "And now?").stdout == "Still here.\n"
    assert len(model.requests) == 3 and model.prefix_breaks == 0


def test_its_session_goes_on_from_the_same_prefix_and_its_checkpoints_rewind(released, model, tianshu, project):
    (project / "kept.txt").write_text("mine\n")
    model.will(
        call("write_file", path="new.txt", content="你好\n") + call("bash", command="echo theirs > kept.txt"),
        say("Written."),
        say("Still here."),
    )
    assert released.tianshu("--bypass", "-p", "Write them", cwd=project).stdout == "Written.\n"
    assert tianshu("--continue", "--bypass", "-p", "And now?").stdout == "Still here.\n"
    before, after = (request.body for request in model.requests[-2:])
    assert after["tools"] == before["tools"] and after["messages"][: len(before["messages"])] == before["messages"]

    assert tianshu("--continue", "-p", "/rewind 1").returncode == 0
    assert (project / "kept.txt").read_text() == "mine\n" and not (project / "new.txt").exists()


def test_the_plugin_of_its_manual_runs_unchanged(released, model, tianshu, tmp_path, monkeypatch):
    [code] = re.findall(r"```python\n(.*?)```", (released.folder / "docs/hooks.md").read_text(), re.DOTALL)
    (info := tmp_path / "site/acme-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tianshu.plugins]\nacme = acme:register\n")
    (info.parent / "acme.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(info.parent))
    count = call("use_tool", name="count_words", arguments={"text": "one two three"})
    model.will(count, call("bash", command="pip install nothing"), say("Done."))

    assert tianshu("--bypass", "-p", "Go").returncode == 0
    assert model.requests[1].last_tool_result == "3" and "Use uv." in model.requests[2].last_tool_result


def test_its_client_and_server_each_work_with_ours_and_its_database_carries_over(
    released, tianshu, project, tmp_path, monkeypatch, request
):
    request.addfinalizer((model := ScriptedModel()).close)

    def take_turn(server, run, name):
        monkeypatch.setenv("TIANSHU_URL", server.url)
        model.will(call("write_file", path=name, content="x"), say("Done."))
        done = run("--bypass", "--output-format", "json", "-p", "Write it")
        assert json.loads(done.stdout)["files_written"] == [name], done.stderr

    with mock.patch.dict("os.environ", released.variables):
        old = replica(tmp_path / "server", model)
    request.addfinalizer(old.kill)
    assert old.url
    with mock.patch.dict("os.environ", TIANSHU_HOME=str(old.home), TIANSHU_SERVER_SECRET="s" * 32):
        for words in ("add-user ada", "credit ada 100", "token ada"):
            printed = released.tianshu("admin", *words.split(), cwd=old.home).stdout
    monkeypatch.setenv("TIANSHU_TOKEN", printed.strip())
    take_turn(old, tianshu, "a.txt")
    old.kill()

    request.addfinalizer((new := replica(tmp_path / "server", model)).kill)
    take_turn(new, lambda *arguments: released.tianshu(*arguments, cwd=project), "b.txt")
    assert [row.amount < 0 for row in rows(new, ledger)] == [False, True, True, True, True]
