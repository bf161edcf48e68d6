from functools import partial

from hypothesis import given
from hypothesis import strategies as st

from tianshu_tui.protocol.entries import ToolResult, TurnEnded
from tianshu_tui.protocol.events import ApprovalRequested, RequestWithdrawn, ToolStarted
from tianshu_tui.protocol.ops import Approve
from tianshu_tui.worker.agents.transcript import CliTranscript

STEPS = st.tuples(st.sampled_from(["start", "finish", "ask", "answer", "withdraw"]), st.integers(0, 5))


@given(st.lists(STEPS, min_size=5))
def test_in_any_order_each_call_gets_one_result_and_one_approval_is_open_at_a_time(steps):
    events, answers = [], []
    transcript = CliTranscript(events.append, lambda: None)
    transcript.in_turn = True

    def seen(kind):
        return [event for event in events if isinstance(event, kind)]

    def open_approvals():
        closed = {event.request_id for event in (*answers, *seen(RequestWithdrawn))}
        return [event.request_id for event in seen(ApprovalRequested) if event.request_id not in closed]

    for place, (step, number) in enumerate(steps):
        if step == "start":
            transcript.start_call(str(number), "bash", "")
        elif step == "finish":
            transcript.finish_call(str(number), "ok", "")
        elif step == "ask":
            transcript.ask(place, "", partial(ApprovalRequested, tool="bash", title="", reason=""), answers.append)
        elif step == "withdraw":
            transcript.withdraw(number)
        else:
            for request in seen(ApprovalRequested)[-number:]:
                transcript.answer(Approve(request.request_id, "allow"))
        assert len(open_approvals()) <= 1
    transcript.end_turn("done")

    assert sorted(call.call_id for call in seen(ToolStarted)) == sorted(call.call_id for call in seen(ToolResult))
    assert len(set(answers)) == len(answers)
    assert not open_approvals()
    assert events[-1] == TurnEnded("done")
