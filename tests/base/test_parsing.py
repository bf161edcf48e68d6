import json
from contextlib import suppress
from typing import Literal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tianshu_tui.agent.toolbox import tool_spec
from tianshu_tui.base.parsing import parse, unknown_keys
from tianshu_tui.config.settings import Settings
from tianshu_tui.protocol.tools import ToolInput
from tianshu_tui.subagents.inputs import TeamInput
from tianshu_tui.tools.bash import BashInput

SECRET = "sk-live-123"


def endpoint(**entry):
    return {"provider": {"providers": {"x": entry}}}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (endpoint(apiKeyEnv=SECRET), "provider.providers.x.apiKeyEnv: Input should be the name of a variable"),
        (endpoint(protocol=SECRET), "x.protocol: Input should be 'openai', 'anthropic' or 'responses'"),
        (endpoint(headers=SECRET), "x.headers: Input should be an object"),
        (endpoint(headers={"Key": [SECRET]}), "x.headers.Key: Input should be text"),
        (endpoint(models=[{"name": SECRET}]), "x.models.0.id: Field required"),
        ({"permissions": {"deny": SECRET}}, "permissions.deny: Input should be a list"),
        ({"keys": {"quit": 1}}, "keys.quit: Input should be text"),
        ({"agent": {"maxTurns": True}}, "agent.maxTurns: Input should be a number"),
        ({"cost": {"maxSessionUsd": "nan"}}, "cost.maxSessionUsd: Input should be greater than 0"),
        ({"workers": {"routing": {"reveiw": "a"}}}, "workers.routing.reveiw: Input should be 'code_search', 'review'"),
        ({"lsp": {"servers": {"a": {"command": [], "extensions": []}}}}, "a.command: The list's length should be at"),
    ],
)
def test_an_error_names_the_key_and_what_it_takes_but_not_the_value(data, message):
    with pytest.raises(ValueError) as raised:
        parse(Settings, data)
    assert message in str(raised.value) and SECRET not in str(raised.value)
    assert raised.value.__context__ is None


def test_a_quoted_number_counts():
    config = parse(Settings, {"agent": {"maxTurns": "5"}, "cost": {"maxSessionUsd": "1.5"}})
    assert (config.agent.max_turns, config.cost.max_session_usd) == (5, 1.5)


def test_a_quoted_null_is_none_only_where_text_is_not_wanted():
    assert parse(BashInput, {"command": "null", "timeout_s": "null"}) == BashInput(command="null")


def test_unknown_keys_are_found_at_every_depth_and_python_names_are_among_them():
    data = {"colour": 1, "agent": {"max_turns": 5}, **endpoint(models=[{"id": "a", "size": 1, "body": {"any": 1}}])}
    assert set(unknown_keys(Settings, data)) == {"colour", "agent.max_turns", "provider.providers.x.models.0.size"}
    assert parse(Settings, data).agent == Settings().agent


def test_a_fault_in_one_item_is_not_reported_as_an_empty_list():
    with pytest.raises(ValueError, match=r"^tasks\.0\.files\.0: Input should be text"):
        parse(TeamInput, {"tasks": [{"id": 1, "objective": "Go", "files": [1]}]})


KEYS = st.sampled_from(["agent", "provider", "providers", "hooks", "Stop", "command", "matcher", "keys", "\ud800"])
VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=3)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.recursive(VALUES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3)))
@example({"agent": {"maxTurns": 5}, "keys": {"quit": ["ctrl+q"]}})
def test_any_json_is_refused_or_reads_back_the_same_without_unknown_keys(data):
    parsed = None
    with suppress(ValueError):
        parsed = parse(Settings, data)
    if parsed:
        assert parse(Settings, parsed.as_json()) == parsed and not unknown_keys(Settings, parsed.as_json())


def test_a_schema_holds_only_what_a_model_needs():
    class Point(ToolInput):
        """This is not sent."""

        title: str

    class Draw(ToolInput):
        """Draw
        points."""

        points: list[Point]
        shape: Literal["dot"] = "dot"
        size: int | None = None

    spec = tool_spec("draw", Draw)

    point = {"type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"]}
    properties = {
        "points": {"type": "array", "items": point},
        "shape": {"enum": ["dot"], "type": "string"},
        "size": {"type": "integer"},
    }
    assert spec.description == "Draw points."
    assert json.dumps(spec.schema) == json.dumps({"type": "object", "properties": properties, "required": ["points"]})
