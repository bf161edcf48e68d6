"""The kinds of reply that neither call a tool nor answer."""

import re
from typing import NamedTuple

from tianshu_tui.protocol.entries import Prefix, Reply


class BadReply(NamedTuple):
    """What the model is told, and what the user is told if it keeps happening."""

    max_in_a_row: int
    nudge: str
    ending: str


_CUT = BadReply(
    3,
    "Your reply hit the output limit, and none of its calls ran. Go on, in smaller pieces.",
    "The model keeps hitting its output limit. Ask for less, or raise its maxTokens.",
)
_EMPTY = BadReply(2, "Your reply was empty. Go on, or give your answer.", "The model sent empty replies. Try again.")
_REPEATING = BadReply(
    2,
    "Your reply kept repeating itself, so it was cut off. Take the next step, or give your answer briefly.",
    "The model keeps repeating itself. Rephrase the prompt, or switch with /model.",
)
_CALL_AS_TEXT = BadReply(
    3,
    "You wrote a tool call as text, so nothing ran. Make it again as a real tool call, outside your text and thinking.",
    "The model writes its tool calls as text, which never runs. Turn on tool calling in its server (--jinja in "
    "llama.cpp, --tool-call-parser in vLLM), or switch with /model.",
)
_CODE = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
# The markup in which the chat templates of open-weight models write a call.
_CALL_MARKUP = re.compile(
    r"<(?:\w+:)?(?:tool_call|function_calls)>\s*(?:[<{\[]|\w+\s*[<({])|<function=[\w.-]+>|<invoke name="
    r"|\[TOOL_CALLS\]\S|<[|\uff5c](?:tool.?call|DSML|python_tag)|\bto=functions\.\w"
)
_CALL_OBJECT = re.compile(r'\s*(?:```\w*\s*)?(?:\[\s*)?\{\s*"name":\s*"([\w.-]+)",\s*"(?:arguments|parameters)":')


def problem_with(reply: Reply, prefix: Prefix | None) -> BadReply | None:
    if reply.stop == "output_limit":
        return _REPEATING if reply.was_repeating else _CUT
    if reply.calls:
        return None
    written = reply.text.strip() or reply.thinking
    named = _CALL_OBJECT.match(written)
    names_a_tool = named and prefix and any(tool.name == named[1] for tool in prefix.tools)
    if names_a_tool or _CALL_MARKUP.search(_CODE.sub("", written)):
        return _CALL_AS_TEXT
    return None if reply.text.strip() else _EMPTY
