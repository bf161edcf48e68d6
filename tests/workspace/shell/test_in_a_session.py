"""The shell as a user meets it: through the engine, with a scripted model."""

import json

from tests.support.model import call, say
from tianshu_tui.protocol.events import TerminalPrinted
from tianshu_tui.protocol.ops import Interrupt


async def test_esc_stops_the_command_and_the_model_goes_on_with_its_output(start, model):
    model.will(call("bash", command="echo building; sleep 600"), say("Stopped, then."))
    user = start()

    user.types("Build it")
    await user.sees(TerminalPrinted)
    user.does(Interrupt())
    await user.waits()

    assert model.requests[-1].last_tool_result == "building\n[Stopped by the user.]"


async def test_stopping_everything_keeps_the_output_for_the_next_turn(start, model):
    model.will(call("bash", command="echo building; sleep 600"), say("It had begun."))
    user = start()

    user.types("Build it")
    await user.sees(TerminalPrinted)
    user.does(Interrupt(everything=True))
    await user.waits()
    await user.asks("How far did it get?")

    assert [result.status for result in user.results] == ["interrupted"]
    assert model.requests[-1].last_tool_result.startswith("building\n")


async def test_the_second_command_of_a_reply_starts_where_the_first_ended(start, model, project):
    model.will(call("bash", command="mkdir src && cd src") + call("bash", command="pwd"), say("There."))

    await start().asks("Go to src")

    assert model.requests[-1].last_tool_result == f"{project}/src"


async def test_the_model_can_read_what_was_left_out_of_long_output(start, model):
    def read_the_middle(request):
        path = request.last_tool_result.split("the whole output is in ")[1].split("]")[0]
        return call("read_file", path=path, offset=1_000_000, limit=3)

    model.will(call("bash", command="seq -f 'n%.0f' 1200000"), read_the_middle, say("Read."))

    await start().asks("Count")

    assert "n1000001" in model.requests[-1].last_tool_result


async def test_the_model_is_reminded_of_a_job_and_stops_it(start, model):
    model.will(call("bash", command="sleep 600", background=True), say("Started."))
    model.will(call("job", id=1, action="stop"), say("Stopped."))
    user = start()

    await user.asks("Start the server")
    await user.asks("Stop it")

    assert "job 1 (running): sleep 600" in json.dumps(model.requests[2].messages)
    assert model.requests[-1].last_tool_result == "[job 1: stopped]"
    assert model.prefix_breaks == 0
