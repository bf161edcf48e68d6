"""The forms of a request that only some servers want. A model's row may name them, and else a refusal teaches them."""

import re
from typing import Literal

Form = Literal[
    "alternating",
    "short ids",
    "signed calls",
    "reasoning field",
    "no reasoning",
    "no system",
    "no extras",
    "max_tokens",
    "max_completion_tokens",
]

_UNKNOWN = r"unsupported|not supported|not permitted|not allowed|extra_forbidden|unknown|unrecognized|unexpected"
# For each form: how servers ask for it, in lower case, and what the user is told.
_FORMS: dict[Form, tuple[str, str]] = {
    "alternating": (r"must alternate|unexpected role|successive user|consecutive user", "with roles that alternate"),
    "short ids": (r"(call.?id|\.id\b).{0,200}(length|too long)", "with shorter ids for calls"),
    "signed calls": (r"missing a .?thought.?signature", "with a signature on every call"),
    "reasoning field": (r"reasoning_content.{0,80}(missing|must be)|missing .?reasoning_content", "with all reasoning"),
    "no reasoning": (
        rf"\A(?=.*({_UNKNOWN}))(?=.*(reasoning_content|reasoning_details|thinking_blocks|messages.{{0,60}}reasoning))",
        "without earlier reasoning",
    ),
    "no system": (r"system role.{0,20}not supported|developer instruction is not enabled", "without a system role"),
    "no extras": (r"stream_options|eager_input_streaming|prompt_cache_(key|breakpoint)", "without optional fields"),
    "max_tokens": (r"(use|mean) \W*max_tokens", "with max_tokens"),
    "max_completion_tokens": (r"(use|mean) \W*max_completion_tokens", "with max_completion_tokens"),
}


def forms_asked_for(report: str) -> list[Form]:
    return [form for form, (pattern, _) in _FORMS.items() if re.search(pattern, report, re.DOTALL)]


def describe_form(form: Form) -> str:
    return _FORMS[form][1]
