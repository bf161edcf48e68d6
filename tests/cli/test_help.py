import pytest

from tests.support.model import call, say
from tianshu_tui.cli.subcommands import SUBCOMMANDS


@pytest.mark.parametrize("words", [*SUBCOMMANDS, "mcp add"])
def test_each_subcommand_explains_itself(tianshu, words):
    assert tianshu(*words.split(), "-h").stdout.startswith(f"Usage: tianshu {words} ")


def test_help_takes_a_subcommand(tianshu):
    assert tianshu("help", "config", "setup").stdout.startswith("Usage: tianshu config setup ")


def test_a_missing_argument_points_to_the_help_that_explains_it(tianshu):
    assert "See `tianshu config set-key --help`." in tianshu("config", "set-key").stderr


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("session list", "Did you mean `tianshu sessions`?"),
        ("docter", "Did you mean `tianshu doctor`?"),
        ("version", "Did you mean `tianshu --version`?"),
        ("resume", "Did you mean `tianshu --resume ID`?"),
        ("mpc add files npx server", "Did you mean `tianshu mcp`?"),
        ("confg set-key deepseek sk-secret", "Did you mean `tianshu config`?"),
        ("-C . config set-key deepseek sk-secret", "`config` must come first"),
        ("-c", "Did you mean '--continue'?"),
        ("--permission-mode plan", "Did you mean '--mode'?"),
        ("-p --plan", "-p took --plan for the prompt"),
        ("-p --output-format text hi", "-p took --output-format for the prompt"),
    ],
)
def test_a_misspelt_or_misplaced_subcommand_is_not_sent_to_the_model(tianshu, model, line, hint):
    model.will(say("Paid for."))
    done = tianshu(*line.split())
    assert done.returncode == 1 and hint in done.stderr and not model.requests


@pytest.mark.parametrize("line", ["--plan update the readme for me", "test list parsing", "confirm it"])
def test_a_prompt_that_only_starts_like_a_subcommand_is_sent(tianshu, model, line):
    model.will(say("Done."))
    assert tianshu(*line.split()).stdout == "Done.\n"


def test_a_run_without_a_key_points_to_set_up(tianshu, model, monkeypatch):
    monkeypatch.delenv("SCRIPTED_KEY")

    assert "run `tianshu config`" in tianshu("-p", "hi").stderr


def test_the_step_limit_names_its_flag(tianshu, model):
    model.will(call("glob", pattern="*"))

    assert "limit of 1 step. Ask to go on, or raise --max-turns." in tianshu("--max-turns", "1", "-p", "hi").stderr


def test_a_first_prompt_that_overflows_is_to_be_shortened(tianshu, model):
    model.window = 100

    assert "Send a shorter prompt" in tianshu("-p", "hi").stderr
