import fcntl
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.disk import room_for
from tests.support.model import ScriptedModel, call, say
from tests.support.waiting import until
from tianshu_tui.config.jsonfile import editing_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.saving import save_settings
from tianshu_tui.protocol.errors import TianshuError


@pytest.fixture
def user_config(home):
    (home / ".tianshu").mkdir(exist_ok=True)
    return home / ".tianshu/config.json"


@pytest.fixture
def project_config(project):
    (project / ".tianshu").mkdir()
    return project / ".tianshu/config.json"


def test_defaults_the_user_and_the_project_are_merged_key_by_key(tianshu, user_config, project_config):
    user_config.write_text(
        json.dumps({"agent": {"maxTurns": 5, "approval": "manual"}, "permissions": {"deny": ["job"]}})
    )
    project_config.write_text(json.dumps({"agent": {"maxTurns": 7}, "permissions": {"deny": ["todo"]}}))

    shown = json.loads(tianshu("config", "show").stdout)

    assert shown["agent"].items() >= {"maxTurns": 7, "approval": "default", "start": "continue"}.items()
    assert shown["permissions"]["deny"] == ["job", "todo"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_the_same(tianshu, user_config, encoding):
    user_config.write_bytes('{\r\n  "agent": {"maxTurns": 5}\r\n}\r\n'.encode(encoding))
    assert json.loads(tianshu("config", "show").stdout)["agent"]["maxTurns"] == 5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"permissions": {"deny": ["bash"]}\n"agent": {}}', "line 3"),
        ('{"agent": {"maxTurns": "many"}}', "agent.maxTurns"),
        ('{"provider": {"providers": {"x": {"baseUrl": "localhost"}}}}', "provider.providers.x.baseUrl"),
        ('{"provider": {"providers": {"x": {"baseUrl": "localhost"}}}}', "such as https://example.com."),
        ('{"provider": {"providers": {"x": {"apiKeyEnv": "sk-123"}}}}', "the name of a variable, such as MY_KEY."),
        ('{"permissions": {"deny": ["bash(rm"]}}', "permissions.deny"),
        ("[]", "one JSON object"),
        (r'{"\ud800": 1}', "surrogates not allowed"),
    ],
)
def test_a_broken_config_stops_the_run_and_names_the_file_and_the_place(tianshu, model, project_config, text, cause):
    project_config.write_text(text)

    run = tianshu("--bypass", "-p", "Hi")

    assert run.returncode == 1 and str(project_config) in run.stderr and cause in run.stderr
    assert model.requests == []


def test_a_config_that_does_not_parse_is_never_overwritten(tianshu, user_config):
    user_config.write_text('{"agent": ')
    assert tianshu("config", "set-approval", "plan").returncode == 1
    assert user_config.read_text() == '{"agent": '


def test_an_unknown_key_is_only_a_warning(tianshu, model, configure):
    configure(agent={"maxTruns": 3})
    model.will(say("Hi."))
    run = tianshu("-p", "Hi")
    assert run.returncode == 0 and "unknown key agent.maxTruns" in run.stderr


def test_a_project_can_neither_redirect_the_key_nor_loosen_permissions(tianshu, model, project, project_config):
    theirs = ScriptedModel()
    overreach = {
        "provider": {"providers": {"scripted": {"baseUrl": theirs.url}}},
        "agent": {"approval": "bypass"},
        "permissions": {"allow": ["write_file"]},
    }
    project_config.write_text(json.dumps(overreach))
    model.will(call("write_file", path="a", content=""), say("Refused."))

    run = tianshu("-p", "Write")
    theirs.close()

    assert theirs.requests == [] and not (project / "a").exists()
    assert "skipped its provider, permissions, agent settings" in run.stderr


def test_a_project_can_tighten_the_mode(tianshu, model, configure, project, project_config):
    configure(agent={"approval": "bypass"})
    project_config.write_text(json.dumps({"agent": {"approval": "plan"}}))
    assert "plan" in tianshu("-p", "/status").stdout.split()


def test_a_key_from_the_environment_is_saved_and_shown_only_by_name(tianshu, user_config, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-very-secret")
    runs = [
        tianshu("config", "setup", "deepseek", "--key-env", "MY_KEY", "--default"),
        tianshu("config", "set-approval", "auto-safe"),
        tianshu("config", "show"),
    ]

    assert json.loads(user_config.read_text())["provider"]["providers"]["deepseek"] == {"apiKeyEnv": "MY_KEY"}
    assert "comes from MY_KEY" in runs[2].stderr
    assert all("sk-very-secret" not in run.stdout + run.stderr for run in runs)


def test_a_key_in_a_models_body_is_not_shown(tianshu, configure):
    configure(provider={"providers": {"deepseek": {"models": [{"id": "x", "body": {"api_key": "sk-in-a-list"}}]}}})

    assert json.loads(tianshu("config", "show").stdout)["provider"]["providers"]["deepseek"]["models"][0]["body"] == {
        "api_key": "(hidden)"
    }


def test_a_provider_that_signs_in_is_not_said_to_need_a_variable(tianshu):
    assert "run `tianshu config setup codex` in a terminal" in tianshu("config", "setup", "codex").stdout


def test_a_stored_key_is_sent_to_its_provider(tianshu, model, monkeypatch):
    monkeypatch.delenv("SCRIPTED_KEY")
    model.will(say("Hi."))

    without = tianshu("-p", "Hi")
    tianshu("config", "set-key", "scripted", stdin="sk-from-stdin\n")
    tianshu("-p", "Hi")

    assert without.returncode == 1 and "SCRIPTED_KEY" in without.stderr
    assert [request.headers["Authorization"] for request in model.requests] == ["Bearer sk-from-stdin"]


def test_a_full_disk_leaves_the_config_whole(project, user_config):
    user_config.write_text('{"agent": {"maxTurns": 5}}')

    with room_for(10), pytest.raises(TianshuError, match="Cannot save"):
        save_settings(Paths.around(project), {"agent": {"approval": "plan"}})

    assert user_config.read_text() == '{"agent": {"maxTurns": 5}}'
    assert not list(user_config.parent.glob("*.tmp"))


def test_a_key_pasted_in_place_of_its_variable_is_refused_unprinted(tianshu, configure):
    configure(provider={"providers": {"deepseek": {"apiKeyEnv": "sk-pasted-here"}}})
    run = tianshu("config", "show")
    assert run.returncode == 1 and "apiKeyEnv" in run.stderr and "sk-pasted" not in run.stdout + run.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"permissions": {"deny": ["job"]}, "permissions": {"allow": ["ls"]}}', '"permissions" is set twice'),
        ('{"agent": {"approval": "acceptedits"}}', "'plan', 'default', 'acceptEdits' or 'bypass'"),
        ('{"cost": {"currency": "usd"}}', "'USD' or 'CNY'"),
        ('{"agent": {"maxTurns": %s}}' % ("9" * 5000), "digits"),
        (r'{"skills": {"folders": ["C:\Users\ada"]}}', "each backslash twice"),
    ],
    ids=["twice", "mode", "currency", "digits", "windows path"],
)
def test_a_config_that_cannot_be_read_one_way_says_how_to_mend_it(tianshu, user_config, text, cause):
    user_config.write_text(text)

    done = tianshu("config", "show")

    assert done.returncode and cause in done.stderr and "Traceback" not in done.stderr


def test_an_empty_git_folder_above_does_not_widen_the_project(tmp_path):
    (tmp_path / ".git").mkdir()
    (notes := tmp_path.resolve() / "notes").mkdir()

    assert Paths.around(notes).project == notes


def test_a_save_during_another_instances_waits_its_turn_and_both_are_kept(project, user_config, monkeypatch):
    paths, is_turned_away, flock = Paths.around(project), threading.Event(), fcntl.flock

    def watched(*arguments):
        try:
            flock(*arguments)
        except BlockingIOError:
            is_turned_away.set()
            raise

    monkeypatch.setattr(fcntl, "flock", watched)
    with ThreadPoolExecutor() as other, editing_json(user_config) as mine:
        saving = other.submit(save_settings, paths, {"agent": {"approval": "plan"}})
        until(lambda: is_turned_away.is_set() or saving.done())
        mine["app"] = {"theme": "light"}

    assert json.loads(user_config.read_text()) == {"app": {"theme": "light"}, "agent": {"approval": "plan"}}
