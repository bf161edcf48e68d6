import pytest

from tianshu_tui.cli import SUBCOMMANDS


@pytest.mark.parametrize("words", [*SUBCOMMANDS, "mcp add"])
def test_each_subcommand_explains_itself(tianshu, words):
    assert tianshu(*words.split(), "-h").stdout.startswith(f"Usage: tianshu {words} ")


def test_help_takes_a_subcommand(tianshu):
    assert tianshu("help", "config", "setup").stdout.startswith("Usage: tianshu config setup ")


def test_a_missing_argument_points_to_the_help_that_explains_it(tianshu):
    assert "See `tianshu config set-key --help`." in tianshu("config", "set-key").stderr


def test_a_misspelt_subcommand_is_not_sent_to_the_model(tianshu, model):
    done = tianshu("session", "list")

    assert done.returncode == 1
    assert "Did you mean `tianshu sessions`?" in done.stderr
    assert not model.requests


def test_a_run_without_a_key_points_to_set_up(tianshu, model, monkeypatch):
    monkeypatch.delenv("SCRIPTED_KEY")

    assert "run `tianshu config`" in tianshu("-p", "hi").stderr
