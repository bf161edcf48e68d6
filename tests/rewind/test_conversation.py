"""What going back does to the session."""

import asyncio
import json
import threading

from tests.rewind.disk import edit, meanwhile, run, tree, write
from tests.support.files import put
from tests.support.model import Scripted, call, say
from tests.support.waiting import soon
from tianshu_tui.engine.build_session import build_session
from tianshu_tui.protocol.entries import Compacted, Reply, TodoList, TurnEnded, UserMessage
from tianshu_tui.protocol.events import Announced, PromptReturned, SessionOpened, TextStreamed
from tianshu_tui.protocol.ops import Interrupt


def shown(user, kind):
    return [entry for entry in user.saw(SessionOpened)[-1].history if isinstance(entry, kind)]


async def test_everything_goes_back_with_the_conversation_and_the_cache_still_hits(start, turn, model, project, home):
    put(project, {"a.txt": "a long enough line to be worth a reference\n" * 20})
    user = start()
    await turn(user, "First")
    first = model.requests[-1]
    await turn(user, "Second", call("todo", items=[{"text": "Read"}]), call("read_file", path="a.txt"))

    await user.asks("/rewind 2")

    assert user.saw(PromptReturned) == [PromptReturned("Second")]
    assert shown(user, UserMessage) == [UserMessage("First")] and not shown(user, TodoList)
    assert json.loads(next(home.glob(".tianshu/sessions/*/*.meta.json")).read_text())["turns"] == 1
    await turn(user, "Another way", call("read_file", path="a.txt"))
    assert "Second" not in model.requests[-1].prompt and "long enough line" in model.requests[-1].last_tool_result
    assert user.saw(Reply)[-2].usage.cached_tokens >= first.tokens


async def test_the_user_can_go_back_past_a_compaction_and_the_cache_still_hits(start, turn, model):
    user = start()
    for number in range(4):
        await turn(user, f"Prompt {number + 1}", run(f"seq {number}000 {number}900"))
    second = model.requests[3]
    model.will(say("A summary."))
    await user.asks("/compact")
    assert user.saw(Compacted)

    await user.asks("/rewind 3")
    await turn(user, "Another way")

    assert model.requests[-1].prompt.startswith(second.prompt)
    assert user.saw(Reply)[-1].usage.cached_tokens >= second.tokens


async def test_files_and_conversation_can_go_back_alone_and_the_model_is_told(start, turn, model, project):
    user = start()
    await turn(user, "First", write("a.txt", "1\n"))
    await turn(user, "Second", write("b.txt", "2\n"))

    await user.asks("/rewind 2 files")
    await turn(user, "Third", write("c.txt", "3\n"))
    assert "Second" in model.requests[-1].prompt and "took back your changes" in model.requests[-1].prompt

    await user.asks("/rewind 3 conversation")
    await turn(user, "Fourth")
    assert "Third" not in model.requests[-1].prompt and "since this point: c.txt" in model.requests[-1].prompt
    assert tree(project) == {"a.txt": "1\n", "c.txt": "3\n"}

    await user.asks("/rewind 1")
    assert tree(project) == {}


async def test_a_branch_that_was_left_can_be_picked_again_or_forked(start, turn, project):
    user = start()
    await turn(user, "Try red", run("echo red > colour"))
    await user.asks("/rewind 1")
    await turn(user, "Try blue", run("echo blue > colour"))
    await user.quits()

    user = start(start="continue")
    await user.asks("/rewind")
    assert "b1  /rewind 1, after: Try red" in user.announcements
    await user.asks("/rewind b1")
    assert (tree(project), shown(user, UserMessage)) == ({"colour": "red\n"}, [UserMessage("Try red")])

    await user.asks("/fork b2")
    assert shown(user, UserMessage) == [UserMessage("Try blue")]
    assert len({opened.session_id for opened in user.saw(SessionOpened)}) == 2
    assert tree(project) == {"colour": "red\n"}


async def test_a_fork_keeps_its_saved_output_until_it_is_deleted_too(start, turn, model, home):
    user = start()
    await turn(user, "Count", run("seq 100000"))
    await user.asks("/fork")
    await user.asks("/fork")
    (saved,) = home.glob(".tianshu/sessions/*/artifacts/*/output-*")
    *originals, fork = (opened.session_id for opened in user.saw(SessionOpened))

    for original in originals:
        await user.asks(f"/sessions delete {original}")
    await user.asks("/mode default")
    await turn(user, "Look", call("read_file", path=str(saved)))
    assert "1234" in model.requests[-1].last_tool_result

    await user.asks("/clear")
    await user.asks(f"/sessions delete {fork}")
    assert not saved.exists()


async def test_a_fork_can_go_back_by_itself(start, turn, project):
    user = start()
    await turn(user, "Work", run("seq 500000 > numbers"), write("a.txt", "1\n"))

    await user.asks("/fork")
    await user.asks("/rewind 1")

    assert tree(project) == {}


async def test_going_back_to_a_message_that_steered_a_turn_keeps_the_steps_before_it(start, turn, model, project):
    user, loop = start(), asyncio.get_running_loop()
    steer = meanwhile(lambda: loop.call_soon_threadsafe(user.types, "And b"), write("a.txt", "1\n"))
    await turn(user, "Write a", steer, write("b.txt", "2\n"))

    await user.asks("/rewind 2")
    await turn(user, "And c instead")

    assert tree(project) == {"a.txt": "1\n"}
    assert shown(user, TurnEnded) == [TurnEnded("interrupted", "Rewound to here.")] and not model.objections


async def test_the_rewind_tool_asks_and_acts_only_when_its_turn_ends(start, turn, model, project):
    put(project, {"a.txt": "1\n"})
    user, seen = start(), []
    await turn(user, "Set it to 2", edit("a.txt", "1", "2"))
    model.will(call("rewind", prompts_back=2), meanwhile(lambda: seen.append(tree(project)), say("Going back.")))

    user.types("That was wrong")
    question = await user.answers("Go back")
    await user.waits()

    assert "before prompt 1 (Set it to 2)" in question.question
    assert (seen, tree(project)) == ([{"a.txt": "2\n"}], {"a.txt": "1\n"})


async def test_the_rewind_tool_does_nothing_without_the_users_consent(start, turn, project):
    user = start(attended=False)

    await turn(user, "Work", write("a.txt", "1\n"), call("rewind", prompts_back=1))

    assert user.results[-1].status == "failed" and tree(project) == {"a.txt": "1\n"}


async def test_a_wrong_number_is_an_error(start, turn):
    user = start()
    await turn(user, "Only one")

    for command in ("/rewind 0", "/rewind 2", "/rewind two"):
        await user.asks(command)

    assert user.announcements.count("This session has 1 prompt, and no") == 3


async def test_a_command_is_answered_while_going_back_folds_the_log_and_is_not_lost(start, model, never, monkeypatch):
    model.otherwise = lambda request: Scripted("Not yet.", hold=never)
    user = start()
    for prompt in ("/goal Ship it", "Two"):
        user.types(prompt)
        await user.sees(TextStreamed)
        user.does(Interrupt())
        await user.waits()
    folded, may_finish = threading.Event(), threading.Event()

    def slowly(*arguments):
        session = build_session(*arguments)
        folded.set()
        assert threading.current_thread() is not threading.main_thread() and may_finish.wait(60)
        return session

    monkeypatch.setattr("tianshu_tui.engine.state.build_session", slowly)
    user.types("/rewind 2")
    await soon(folded.is_set)
    user.types("/cancel-goal")
    await user.sees(Announced, lambda said: "cancel" in said.text)
    may_finish.set()
    await user.waits()
    await user.asks("/cancel-goal")

    assert "The goal is cancelled" in user.announcements and "There is no goal to cancel" in user.announcements
