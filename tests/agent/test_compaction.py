import itertools
import json
import random
import re
import threading

import pytest

from tests.support.model import call, fail, say, stream
from tests.support.streams import chunk
from tests.support.waiting import soon
from tianshu_tui.protocol.entries import Compacted, TurnEnded
from tianshu_tui.protocol.events import PromptReturned, SessionOpened, StatusChanged
from tianshu_tui.protocol.ops import Interrupt

SUMMARY = "SUMMARY: so far, so good."


def wants_summary(request):
    return "about to be compacted" in request.prompt[-1500:]


def summarizing(otherwise):
    return lambda request: say(SUMMARY) if wants_summary(request) else otherwise(request)


def prose(tokens, seed=0):
    chance = random.Random(seed)
    return "\n".join(" ".join(f"{chance.getrandbits(24):07x}" for _ in range(10)) for _ in range(tokens // 20))


@pytest.fixture
def window(model, configure):
    """Gives the model a small window, which it enforces."""

    def shrink(tokens, configured=None, protocol="openai"):
        model.window = tokens
        coder = {"id": "coder", "contextWindow": configured or tokens, "price": {"input": 1, "output": 2}}
        configure(provider={"providers": {"scripted": {"models": [coder], "protocol": protocol}}})

    return shrink


def reads(project, count, tokens):
    for number in range(count):
        (project / f"f{number}.txt").write_text(f"file {number}\n{prose(tokens, number)}")
        yield call("read_file", path=f"f{number}.txt")


def methods(user):
    return [compacted.method for compacted in user.saw(Compacted)]


async def test_stale_output_goes_first_and_needs_no_request(start, model, window, project):
    window(20_000)
    model.will(*reads(project, 12, 1500), call("read_file", path="f1.txt"), say("Done."))
    user = start()

    await user.asks("Read everything")

    assert methods(user) == ["dropped stale output"] and model.prefix_breaks == 1
    assert "Old output dropped" in model.requests[-1].tool_results[1]
    assert prose(1500, 1) in model.requests[-1].last_tool_result, "a dropped read must not become a reference"
    assert len(model.requests[-1].tool_results) == 13


async def test_finished_work_collapses_to_its_prompt_calls_and_answer(start, model, window):
    window(20_000)
    user = start()
    for turn in range(5):
        writes = [call("write_file", path=f"{turn}-{n}.txt", content=prose(800, n)) for n in range(4)]
        model.will(*writes, say(f"Answer {turn}."))
        await user.asks(f"Task {turn}")

    prompt = model.requests[-1].prompt
    assert methods(user) == ["collapsed finished work"]
    assert all(f"Task {turn}" in prompt and f"Answer {turn}." in prompt for turn in range(4))
    assert "Your calls here were: write_file 1-0.txt; write_file 1-1.txt" in prompt


async def test_a_summary_keeps_the_task_under_way_and_all_that_it_needs(start, model, window, project):
    window(20_000)
    (project / "AGENTS.md").write_text("PROJECT-RULE")
    task = "Task B:  keep  this\nword for word."
    model.will(call("write_file", path="a.txt", content="A"), say("A is done."))
    model.will(call("todo", items=[{"text": "TODO-ITEM"}]), call("bash", command="sleep 600", background=True))
    user = start()
    model.otherwise = summarizing(
        lambda request: (
            say("B is done.")
            if SUMMARY in request.prompt
            else say(prose(1500)) + call("glob", pattern=f"*.{len(model.requests)}")
        )
    )

    await user.asks("Task A")
    await user.asks(task)

    before, asking, after = model.requests[-3:]
    assert asking.prompt.startswith(before.prompt) and asking.body["tools"] == before.body["tools"]
    assert task in [message["content"] for message in after.messages]
    assert all(
        text in after.prompt for text in ("Task A", "PROJECT-RULE", "[pending] TODO-ITEM", "Files you changed: a")
    )
    assert any("sleep 600" in message["content"] for message in after.messages if message["role"] == "user")
    assert after.tokens < 10_000 and user.saw(Compacted)[0].summary == SUMMARY


async def test_compact_on_request_takes_a_focus_and_survives_a_restart(start, model, project):
    model.will(*reads(project, 3, 2000), say("Read."), say(SUMMARY), say("Next."), say("Last."))
    first = start()
    await first.asks("Read")
    await first.asks("/compact the parser")
    await first.asks("Go on")
    await first.quits()
    second = start(start="continue")
    await second.asks("/context summary")
    await second.asks("And on")

    *_, asking, compacted, resumed = model.requests
    assert "Focus on: the parser" in asking.prompt
    assert compacted.tokens < asking.tokens - 5000 and resumed.prompt.startswith(compacted.prompt)
    assert SUMMARY in second.announcements
    assert any(isinstance(entry, Compacted) for entry in second.saw(SessionOpened)[0].history)
    assert second.saw(StatusChanged)[-1].usage.input_tokens == sum(request.tokens for request in model.requests)


FAILED = "Compaction failed, so the history stays as it was. "
NO_SUMMARY = "The model did not write a summary. /compact tries again."


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        (fail(400, "Out of cheese."), f"{FAILED}.*Out of cheese.*"),
        (say("", thinking="Hmm."), FAILED + NO_SUMMARY),
        (say("Half", finish="length"), FAILED + NO_SUMMARY),
        ("cancelled", "Stopped /compact before it finished."),
    ],
    ids=["refused", "empty", "cut off", "cancelled"],
)
async def test_a_failed_summary_leaves_the_history_as_it_was(start, model, outcome, message):
    hold = threading.Event()
    model.will(say("One."), say("Half", hold=hold) if outcome == "cancelled" else outcome, say("Two."))
    first = start()
    await first.asks("First")
    first.types("/compact")
    if outcome == "cancelled":
        await soon(lambda: len(model.requests) == 2)
        first.does(Interrupt())
    await first.waits()
    hold.set()
    await first.quits()
    await start(start="continue").asks("Second")

    assert re.fullmatch(message, first.announcements.partition("Summarizing the conversation…\n")[2])
    assert not first.saw(Compacted)
    assert model.requests[2].prompt.startswith(model.requests[0].prompt) and "One." in model.requests[2].prompt


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses"])
async def test_an_overflow_is_compacted_away_even_if_the_last_results_alone_cause_it(
    start, model, window, project, protocol
):
    window(12_000, configured=500_000, protocol=protocol)
    a, b, c, d = reads(project, 4, 5000)
    script = iter([a + b + c + d, say("Once."), d + c + b + a, say("Twice.")])
    model.otherwise = summarizing(lambda request: next(script))
    user = start()

    await user.asks("Read them")
    await user.asks("Read them again")

    assert user.saw(TurnEnded) == [TurnEnded("done")] * 2 and len(methods(user)) >= 2
    assert model.objections == [] and "Cut from the history" in model.requests[-1].prompt


async def test_what_cannot_be_made_to_fit_stops_after_a_few_tries(start, model, window):
    window(8_000, configured=100_000)
    model.otherwise = summarizing(lambda request: say("Fine."))
    user = start()
    await user.asks("Small")

    await user.asks(prose(20_000))
    tries = len(model.requests)
    await user.asks("Something small again")

    assert [ending.outcome for ending in user.saw(TurnEnded)] == ["done", "error", "done"]
    assert tries <= 8 and "context" in user.saw(TurnEnded)[1].reason


async def test_a_prompt_larger_than_the_window_is_handed_back_unsent(start, model, window):
    window(8_000)
    user = start()
    await user.asks(prose(9_000))
    assert user.saw(PromptReturned) == [PromptReturned(prose(9_000))] and model.requests == []


async def test_compaction_can_be_turned_off(start, model, window, configure, project):
    window(6_000)
    configure(compact={"enabled": False})
    model.will(*reads(project, 4, 2000))
    user = start()
    await user.asks("Read")
    assert user.saw(TurnEnded)[0].outcome == "error" and not user.saw(Compacted)


async def test_context_shows_what_fills_the_window_and_a_pin_survives_compaction(start, model, project):
    (project / "spec.txt").write_text(prose(3000, 99))
    model.will(call("ls"), call("read_file", path="spec.txt"), *reads(project, 2, 1000), say("Read."))
    model.otherwise = summarizing(lambda request: say("Fine."))
    user = start()
    await user.asks("Read")

    await user.asks("/context")
    lines = user.announcements.splitlines()
    largest = next(line for line in lines if "spec.txt" in line)
    for prompt in (f"/context pin {largest.split()[0]}", "/compact", "More", "/compact", "Last"):
        await user.asks(prompt)

    assert lines[3].startswith("Tool results") and "Largest" in lines[lines.index(largest) - 1]
    assert json.dumps(prose(3000, 99))[1:-1] in model.requests[-1].prompt
    assert json.dumps(prose(1000, 0))[1:-1] not in model.requests[-1].prompt


def writing(tokens, steps):
    """Writes a new file at each step, and then answers."""
    numbers = itertools.count(1)

    def step(request):
        number = next(numbers)
        return (
            call("write_file", path=f"{number}.txt", content=prose(tokens, number)) if number % steps else say("Done.")
        )

    return summarizing(step)


async def test_pinning_one_call_does_not_pin_its_like(start, model, window):
    window(32_000)
    model.will(call("write_file", path="pinned.txt", content="PINNED " * 400), say("Written."))
    model.otherwise = writing(2000, 25)
    user = start()
    for prompt in ("Write", "/context pin 5", "Write more"):
        await user.asks(prompt)

    assert "Pinned: reply: write_file" in user.announcements and "summarized" in methods(user)
    assert user.saw(TurnEnded)[-1] == TurnEnded("done") and "PINNED " * 400 in model.requests[-1].prompt


async def test_a_prompt_that_fills_the_window_does_not_buy_a_summary_at_every_step(start, model, window):
    window(32_000)
    model.otherwise = writing(20, 10)
    user = start()
    await user.asks(prose(25_000))
    assert user.saw(TurnEnded) == [TurnEnded("done")] and len(model.requests) == 10


async def test_a_call_too_large_for_a_smaller_model_is_cut(start, model, window):
    model.will(call("write_file", path="big.txt", content=prose(20_000)), fail(400, "Down"))
    first = start()
    await first.asks("Write")
    await first.quits()
    window(16_000)
    model.otherwise = summarizing(lambda request: say("Fine."))

    user = start(start="continue")
    await user.asks("Go on")

    assert user.saw(TurnEnded) == [TurnEnded("done")] and model.objections == []


async def test_an_unfinished_task_is_kept_although_the_user_has_since_said_go_on(start, model, window):
    window(32_000)
    model.will(say("Hello."))
    model.otherwise = writing(2000, 30)
    user, task = start(max_turns=10, attended=False), prose(6000, "task")
    for prompt in ("Hello", task, "go on", "go on"):
        await user.asks(prompt)

    assert methods(user).count("summarized") >= 2 and task in model.requests[-1].user_texts


async def test_an_overflow_teaches_the_real_window(start, model, window):
    window(16_000, configured=128_000)
    model.otherwise = writing(1000, 60)
    user = start()
    await user.asks("Write")

    assert user.saw(TurnEnded) == [TurnEnded("done")] and "Set its contextWindow" in user.announcements
    assert sum(request.tokens > 16_000 for request in model.requests) == 1 < len(methods(user))


async def test_a_call_in_place_of_a_summary_is_asked_again_and_appended_instructions_stay(start, model):
    model.will(say("One."), say("Let me look.") + call("ls"), say(SUMMARY), say("Two."))
    first = start(append_system_prompt="NEVER-PUSH")
    await first.asks("First")
    await first.quits()

    user = start(start="continue")
    await user.asks("/compact")
    await user.asks("Second")

    assert SUMMARY in model.requests[-1].prompt and model.requests[-1].prompt.count("NEVER-PUSH") == 1


async def test_five_hundred_steps_in_a_small_window_keep_an_early_instruction(start, model, window, project):
    window(32_000)
    chance, steps_left = random.Random(5), 0
    files = list(reads(project, 30, 900))

    def work(request):
        nonlocal steps_left
        steps_left -= 1
        if steps_left == 0:
            return say(prose(300, chance.random()))
        write = call("write_file", path=f"out/{len(model.requests)}.txt", content=prose(400, chance.random()))
        return say(prose(60), thinking=prose(100)) + chance.choice([write, *chance.sample(files, 2)])

    model.otherwise = summarizing(work)
    user = start()
    for turn in range(1, 21):
        steps_left = 25
        await user.asks(
            "Never touch the vendor folder." if turn == 3 else f"Task {turn}: {prose(chance.randrange(900))}"
        )

    assert user.saw(TurnEnded) == [TurnEnded("done")] * 20
    assert "Never touch the vendor folder." in model.requests[-1].prompt
    assert max(request.tokens for request in model.requests) <= 32_000 and "summarized" in methods(user)
    assert model.prefix_breaks == len(methods(user)) < 40


async def test_a_summary_that_fails_in_mid_turn_is_told_and_the_turn_goes_on_with_its_history(start, model, configure):
    configure(compact={"autoThreshold": 8000})
    steps = iter([*(say(prose(1500, n)) + call("glob", pattern=f"*.{n}") for n in range(6)), say("Done.")])
    model.otherwise = lambda request: say("", thinking="Hmm.") if wants_summary(request) else next(steps)
    user = start()

    await user.asks("Work")

    own = [request for request in model.requests if not wants_summary(request)]
    assert "the history stays as it was" in user.announcements and not user.saw(Compacted)
    assert all(later.prompt.startswith(earlier.prompt) for earlier, later in itertools.pairwise(own))
    assert user.saw(TurnEnded) == [TurnEnded("done")]


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}])
async def test_without_usage_an_estimate_drives_the_meter_and_the_compaction(start, model, window, usage):
    window(20_000)
    model.otherwise = lambda request: stream(
        chunk({"content": SUMMARY if wants_summary(request) else prose(3000)}, "stop", usage=usage), "[DONE]"
    )
    user = start()

    await user.asks("Talk")
    meter = user.saw(StatusChanged)[-1].context_tokens
    for _ in range(8):
        await user.asks("Go on")

    assert meter == pytest.approx(model.requests[1].tokens, rel=0.2)
    assert user.saw(Compacted) and max(request.tokens for request in model.requests) <= 20_000


async def test_a_session_that_is_over_its_window_sends_nothing_until_it_is_prompted(start, model, window):
    model.will(say("Read."))
    await (first := start()).asks(prose(20_000))
    await first.quits()
    window(8_000)

    await (user := start(start="continue")).asks("/status")
    await user.quits()

    assert user.saw(StatusChanged)[-1].context_tokens > 8_000 and len(model.requests) == 1


def test_a_finished_prompt_keeps_its_answer_and_the_compaction_is_told_once(tianshu, model):
    model.otherwise = summarizing(lambda request: say("Fine."))
    for number in range(3):
        model.will(call("ls"), say(f"Answer {number}. {prose(500)}"))
        tianshu("--continue", "-p", f"Task {number}")

    runs = [tianshu("--continue", "-p", prompt) for prompt in ("/compact", "Task 3", "/compact", "Task 4")]

    assert (runs[0].stdout + runs[0].stderr).count("Compacted from") == 1 and SUMMARY in runs[0].stdout
    said = re.findall(r"Task \d|Answer \d|Fine", model.requests[-1].prompt)
    assert said == [*(f"{kind} {n}" for n in range(3) for kind in ("Task", "Answer")), "Task 3", "Fine", "Task 4"]
    assert model.requests[-1].prompt.count(prose(500)[-50:]) == 0 and not model.objections
