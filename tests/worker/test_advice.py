"""What the engine's messages say on a task's page."""

import pytest

from tianshu_tui.worker.own.advice import without_commands


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("It is down. Try again in a while, or switch with /model.", "It is down. Try again in a while."),
        ("Too long. Send less, shorten it with /compact, or start anew with /clear.", "Too long. Send less."),
        ("Stopped. Ask to go on, or raise --max-turns.", "Stopped. Ask to go on."),
        ("No summary. /compact tries again. It is kept.", "No summary. It is kept."),
        ("It failed.\nb-4.1 takes over; `/model a-4.1` goes back.", "It failed.\nb-4.1 takes over."),
        ("It was not run. /trust asks you; --trust accepts it for one run", "It was not run"),
        ("Refused. Check its id, with `tianshu config show`.", "Refused. Check its id."),
    ],
)
def test_advice_for_the_app_is_left_out(said, shown):
    assert without_commands(said) == shown


@pytest.mark.parametrize(
    "said",
    [
        "Refused: there is no route /status here.",
        "It failed. See /model/weights, src/model, /model.py or /modelling.",
        "The hook failed, and git has no option --new-branch.",
    ],
)
def test_a_cause_and_a_path_stay(said):
    assert without_commands(said) == said
