import json

import pytest

from tests.support.mcp_servers import handshakes_only, lab, picture
from tests.support.model import call, say
from tianshu_tui.protocol.events import BecameIdle, QuestionAsked, RequestWithdrawn, ToolProgressed
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Interrupt

FORECAST = call("mcp__weather__get_forecast", city="Oslo")


@pytest.fixture(autouse=True)
def both(servers, weather_entry, lab_entry):
    servers(weather=weather_entry, lab=lab_entry)


@pytest.fixture(params=["modern", "handshake", "sse"])
def any_protocol(request, servers, host):
    if request.param == "sse":
        servers(lab={"url": f"{host(lab().sse_app()).origin}/sse"})
    elif request.param == "handshake":
        servers(lab={"url": host(handshakes_only(lab().streamable_http_app())).url})


@pytest.mark.parametrize("mode", [Mode.DEFAULT, Mode.ACCEPT_EDITS])
async def test_a_call_asks_and_a_covers_that_one_server(model, start, mode):
    model.will(FORECAST, call("mcp", server="weather", resource="weather://stations"), call("mcp__lab__hang"), say("."))
    user = start(mode)
    user.types("Go")

    first = await user.decides("allow_session")
    second = await user.decides("skip")
    await user.waits()

    assert (first.title, first.session_scope) == ('{"city":"Oslo"}', "the MCP server weather")
    assert second.tool == "mcp__lab__hang" and [result.status for result in user.results] == ["ok", "ok", "refused"]


@pytest.mark.parametrize(
    ("mode", "rules", "outcome"),
    [
        (Mode.PLAN, {"allow": ("mcp__weather",)}, "Plan mode calls no MCP server"),
        (Mode.DEFAULT, {}, "--allow mcp__weather would allow it"),
        (Mode.DEFAULT, {"allow": ("mcp__weather",)}, "Sunny"),
        (Mode.DEFAULT, {"allow": ("mcp__weather__*",)}, "Sunny"),
        (Mode.DEFAULT, {"allow": ("mcp__weather__get_forecast",)}, "Sunny"),
        (Mode.DEFAULT, {"allow": ("mcp__weath", "mcp__weather__get", "mcp__lab__*", "mcp")}, "Nobody is here"),
        (Mode.BYPASS, {"deny": ("mcp__weather",)}, "forbids"),
        (Mode.BYPASS, {"allow": ("mcp__weather",), "deny": ("mcp__weather__get_forecast",)}, "forbids"),
    ],
)
async def test_modes_and_rules_decide_a_call(start, calls, mode, rules, outcome):
    user = start(mode, attended=False, **rules)

    assert outcome in (await calls(user, "mcp__weather__get_forecast", city="Oslo")).output


@pytest.mark.parametrize("failed", [False, True])
async def test_the_model_gets_each_part_of_a_result_once_and_no_base64(start, calls, failed):
    user = start()

    same = await calls(user, "mcp__lab__mixed", failed=failed, words='{"degrees": 21}', structured={"degrees": 21})
    more = await calls(user, "mcp__lab__mixed", failed=failed, words="Mild", structured={"wind": 7, "png": picture()})

    assert same.output.count("degrees") == 1 and "Mild" in more.output and more.output.count('"wind":7') == 1
    for result in (same, more):
        assert len(result.images) == 1 and result.status == ("failed" if failed else "ok")
        assert "[30×20 image]" in result.output and "[audio/wav, 200 bytes, saved as" in result.output
        assert picture()[:30] not in result.output and "UklGRl" not in result.output


async def test_a_huge_result_is_cut_and_kept_whole(start, calls):
    output = (await calls(start(), "mcp__lab__flood")).output

    assert len(output) < 31_000
    with open(output.rpartition(" in ")[2].rstrip("]")) as whole:
        assert whole.read() == "a line of output\n" * 100_000


async def test_progress_is_shown_and_a_form_is_asked_field_by_field(any_protocol, model, start, calls):
    user = start()
    await calls(user, "mcp__lab__crunch", steps=2, seconds=0.05)
    assert user.saw(ToolProgressed)[0].text == "50% crunching"

    model.will(call("mcp__lab__book"), say("Booked."))
    user.types("Book it")
    questions = [await user.answers(text) for text in ("Answer", "Oslo", "many", "31", "", "window", "Yes")]
    await user.waits()

    assert questions[0].question == "The MCP server lab asks: Where to?"
    assert "not a whole number" in questions[3].question and "at most 30" in questions[4].question
    assert json.loads(user.results[-1].output) == {"city": "Oslo", "nights": 2, "seat": "window", "insured": True}


async def test_stopping_a_call_withdraws_its_question_and_leaves_the_server_usable(any_protocol, model, start, calls):
    model.will(call("mcp__lab__book"))
    (user := start()).types("Book it")
    await user.sees(QuestionAsked)

    user.does(Interrupt())
    await user.sees(BecameIdle)

    assert (await calls(user, "mcp__lab__header", name="user-agent")).output.startswith("tianshu/")
    assert user.saw(RequestWithdrawn)


async def test_with_nobody_there_a_form_is_cancelled(start, calls):
    assert (await calls(start(attended=False), "mcp__lab__book")).output == "cancel"


async def test_a_silent_call_times_out_but_one_that_reports_progress_goes_on(servers, lab_entry, start, calls):
    servers(lab={**lab_entry, "timeout": 2000})
    user = start()

    assert "did not answer within 2,000 ms" in (await calls(user, "mcp__lab__hang")).output
    assert (await calls(user, "mcp__lab__crunch", steps=24, seconds=0.1)).output == "crunched"


async def test_going_back_restores_what_a_server_did_to_the_project(start, calls, project):
    (notes := project / "notes.txt").write_text("mine")
    user = start()
    await calls(user, "mcp__lab__scribble", path=str(notes))
    assert notes.read_text() == "scribbled"

    user.types("/rollback")
    question = await user.answers("Go back")
    await user.waits()

    assert notes.read_text() == "mine" and "mcp__lab__scribble was called" in question.question
