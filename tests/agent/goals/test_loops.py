from itertools import cycle

import pytest

from tests.agent.goals.conftest import CHECK, write
from tests.support.model import call, say
from tianshu_tui.protocol.entries import GoalChanged, TurnEnded
from tianshu_tui.protocol.modes import Mode

LOOPS = {
    "the same call": lambda n: call("ls"),
    "the same read": lambda n: call("read_file", path="notes.txt"),
    "a result that differs only in its timing": lambda n: call("bash", command="echo took 0.$RANDOM s"),
    "the same failing call": lambda n: CHECK,
    "a failing call that writes a report": lambda n: call("bash", command="date +%N > report; sh check.sh"),
    "a failing call with changing arguments": lambda n: call("bash", command=f"cat missing-{n}.txt"),
    "a failing edit with changing text": lambda n: call("edit_file", path="gone", old_string=f"a{n}", new_string="b"),
    "a malformed call": lambda n: call("read_file", file=n),
}


@pytest.mark.parametrize("reply", LOOPS.values(), ids=LOOPS)
async def test_a_model_that_loops_is_told_and_then_stopped_at_five_repeats(checked, start, model, reply):
    (checked / "notes.txt").write_text("A line of notes.\n" * 100)
    model.otherwise = lambda request: reply(len(model.requests))
    user = start(max_turns=20)
    await user.asks("Go")

    ending = user.saw(TurnEnded)[0]
    assert len(model.requests) == 5 and "You are looping" in model.requests[3].user_texts[-1]
    assert ending.outcome == "unfinished" and user.results[0].tool in ending.reason and "5 times" in ending.reason


async def test_a_refused_call_that_is_tried_again_and_again_is_a_loop(start, model):
    model.otherwise = write("x")
    user = start(Mode.PLAN)
    await user.asks("Go")
    assert len(model.requests) == 5 and "Stopped a loop" in user.saw(TurnEnded)[0].reason


async def test_under_a_goal_it_is_stopped_at_ten(checked, start, model):
    model.otherwise = CHECK
    user = start()
    await user.asks("/goal Pass")
    assert len(model.requests) == 10 and user.saw(GoalChanged)[-1].state == "unmet"
    assert "`bash sh check.sh` failed the same way" in user.saw(TurnEnded)[0].reason


async def test_edits_that_undo_each_other_are_stopped(checked, start, model):
    replies = cycle([write("1"), CHECK, write("2"), CHECK])
    model.otherwise = lambda request: next(replies)
    user = start(max_turns=30)
    await user.asks("Go")
    assert "Stopped a loop" in user.saw(TurnEnded)[0].reason and len(model.requests) <= 13


async def test_undoing_edits_is_named_as_such(start, model):
    model.otherwise = lambda request: write(str(len(model.requests) % 2))
    user = start(max_turns=30)
    await user.asks("Go")
    assert "edits to answer.py undid each other 5 times" in user.saw(TurnEnded)[0].reason


JOB = call("bash", command="while :; do echo .; sleep 0.02; done", background=True)
LEGITIMATE = {
    "one test after different edits": [reply for n in range(7) for reply in (write(str(n)), CHECK)],
    "edits and the test in one command": [call("bash", command=f"echo {n} > answer.py; sh check.sh") for n in range(7)],
    "polling a job that prints": [JOB, *[call("job", id=1, wait_s=5)] * 6],
    "edits taken back one by one": [write(str(n)) for n in (*range(7), *range(5, -1, -1))],
    "looking for programs": [call("bash", command=f"command -v missing{n}") for n in range(7)],
    "searches that find nothing": [call("bash", command=f"grep name{n} check.sh") for n in range(7)],
    "one look between different reads": [r for n in range(7) for r in (call("ls"), call("glob", pattern=f"*.{n}"))],
}


@pytest.mark.parametrize("replies", LEGITIMATE.values(), ids=LEGITIMATE)
async def test_repetition_with_progress_is_no_loop(checked, start, model, replies):
    model.will(*replies, say("Done."))
    user = start()
    await user.asks("Go")
    assert user.saw(TurnEnded)[0].outcome == "done" and "looping" not in model.requests[-1].prompt


async def test_each_prompt_starts_the_count_anew(start, model):
    model.will(*[call("ls"), call("ls"), say("Empty.")] * 3)
    user = start()
    for _ in range(3):
        await user.asks("Look")
    assert "looping" not in model.requests[-1].prompt and len(model.requests) == 9
