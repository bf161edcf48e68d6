import pytest

from tests.support.model import call, fail, say
from tests.support.received import PROTOCOLS


def states(done):
    return dict(line.split()[:2] for line in done.stdout.split("\n\n")[1].splitlines())


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_working_model_passes_every_row_for_a_fraction_of_a_cent(tianshu, model, configure, protocol):
    configure(provider={"providers": {"scripted": {"protocol": protocol}}})
    model.will(say("", thinking="Hm.") + call("get_code", name="door"), lambda request: say(request.last_tool_result))

    done = tianshu("doctor", "--live")

    assert states(done) == dict.fromkeys(("stream", "call", "result", "reasoning", "cache", "price"), "ok")
    assert done.returncode == 0 and "cost $0.00" in done.stdout and not model.objections


def test_each_failure_names_its_fix_and_no_key(tianshu, model):
    model.will(say("<tool_call>get_code</tool_call>"), fail(401, "Bad key sk-scripted-0123456789abcdef"))

    done = tianshu("doctor", "--live")

    assert done.returncode == 1 and (states(done)["call"], states(done)["result"]) == ("problem", "problem")
    assert "--jinja" in done.stdout and "SCRIPTED_KEY" in done.stdout and "sk-scripted" not in done.stdout
