"""Says in plain words what tool calls did, and separates a command's output from the notes behind it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.entries import USER_COMMAND_TOOL, CallStatus

COMMAND_TOOLS = ("bash", "run_tests", USER_COMMAND_TOOL)


class _Verb(NamedTuple):
    plain: str
    running: str
    done: str
    kind: Literal["read", "search", "command", ""] = ""


_RUN, _EDIT = _Verb("run", "Running", "Ran", "command"), _Verb("edit", "Editing", "Edited")
_READ = _Verb("read", "Reading", "Read", "read")
_SEARCH = _Verb("search for", "Searching for", "Searched for", "search")
_VERBS = {
    "bash": _RUN,
    "run_tests": _RUN,
    USER_COMMAND_TOOL: _Verb("run", "Running", "You ran"),
    "edit_file": _EDIT,
    "apply_patch": _EDIT,
    "write_file": _Verb("write", "Writing", "Wrote"),
    "read_file": _READ,
    "ls": _Verb("list", "Listing", "Listed", "search"),
    "grep": _SEARCH,
    "search_code": _SEARCH,
    "glob": _Verb("look for", "Looking for", "Looked for", "search"),
    "web_fetch": _Verb("fetch", "Fetching", "Fetched"),
    "web_search": _Verb("search the web for", "Searching the web for", "Searched the web for"),
    "ask_user": _Verb("ask", "Asking", "Asked"),
    "plan_submit": _Verb("propose", "Proposing", "Proposed"),
    "delegate": _Verb("delegate", "Delegating", "Delegated"),
    "team": _Verb("have the team do", "Having the team do", "Had the team do"),
    "council_convene": _Verb("ask the council:", "Asking the council:", "Asked the council:"),
    "git": _Verb("run git", "Running git", "Ran git", "command"),
    "diff": _Verb("read the diff", "Reading the diff", "Read the diff"),
    "undo": _Verb("undo the edit of", "Undoing the edit of", "Undid the edit of"),
    "rewind": _Verb("offer to go back to", "Offering to go back to", "Offered to go back to"),
    "todo": _Verb("update the todo list", "Updating the todo list", "Updated the todo list"),
    "skill": _Verb("use the skill", "Using the skill", "Used the skill"),
    "remember": _Verb("remember", "Remembering", "Remembered"),
    "deliver_task": _Verb("hand in the work", "Handing in the work", "Handed in the work"),
    "mcp": _Verb("read from the MCP server", "Reading from the MCP server", "Read from the MCP server"),
    "use_tool": _Verb("call a tool", "Calling a tool", "Called a tool"),
    "job": _Verb("check a job", "Checking a job", "Checked a job"),
    "lsp": _Verb("ask the language server", "Asking the language server", "Asked the language server"),
}
# These tools do several things, and the first word of a call's title says which.
_ACTION_VERBS = {
    ("job", "list"): _Verb("list the jobs", "Listing the jobs", "Listed the jobs"),
    ("job", "read"): _Verb("check job", "Checking job", "Checked job"),
    ("job", "wait"): _Verb("wait for job", "Waiting for job", "Waited for job"),
    ("job", "stop"): _Verb("stop job", "Stopping job", "Stopped job"),
    ("lsp", "definition"): _Verb("look up", "Looking up", "Looked up"),
    ("lsp", "references"): _Verb("look for uses of", "Looking for uses of", "Looked for uses of"),
    ("lsp", "hover"): _Verb("look up the type of", "Looking up the type of", "Looked up the type of"),
    ("lsp", "symbols"): _Verb("list the symbols", "Listing the symbols", "Listed the symbols"),
    ("lsp", "rename"): _Verb("rename", "Renaming", "Renamed"),
}
_USE = _Verb("use", "Using", "Used")
LOOKUP_TOOLS = frozenset(tool for tool, verb in _VERBS.items() if verb.kind in ("read", "search"))

_STATUS_NOTE = r"exit \d+|no output|Stopped by the user\.|job \d+: (?:running|stopped|ended|exit \d+)"
_NOTE = re.compile(rf"\[(?:{_STATUS_NOTE}|(exit \d+ \(\w+\)|job \d+: .*|[A-Z/][^\] ]* .*[.?]))\]")
_MCP_TOOL = re.compile(r"mcp__(.+?)__(.+)")
_TOOL_ARGUMENT = re.compile(r"\b(outside_sandbox|timeout_s)\b")


def call_words(tool: str, title: str, status: CallStatus | None) -> tuple[str, str]:
    """Returns a verb and what follows it. `status` is None while the call runs."""
    verb, subject = _verb_and_subject(tool, title)
    if status is None:
        return verb.running, subject
    if status == "refused":
        return f"Did not {verb.plain}", subject
    has_run = status == "ok" or tool in COMMAND_TOOLS or verb.kind == "command"
    return verb.done if has_run else f"Could not {verb.plain}", subject


def _verb_and_subject(tool: str, title: str) -> tuple[_Verb, str]:
    action, _, rest = title.partition(" ")
    if verb := _ACTION_VERBS.get((tool, action)):
        return verb, rest
    if verb := _VERBS.get(tool):
        return verb, title
    # Any other tool comes from an MCP server, a plugin or another agent, so only its name is known.
    name = f"{mcp[2]} ({mcp[1]})" if (mcp := _MCP_TOOL.fullmatch(tool)) else tool
    return _USE, f"{name.replace('_', ' ')} {title}".rstrip()


def count_calls(calls: Iterable[tuple[str, str]]) -> list[str]:
    """Takes tools with their titles, and returns phrases such as "read 3 files" and "ran 1 command"."""
    titles: defaultdict[str, list[str]] = defaultdict(list)
    for tool, title in calls:
        titles[_VERBS[tool].kind if tool in _VERBS else ""].append(title)
    phrases = {
        "read": f"read {pluralize(len(set(titles['read'])), 'file')}",
        "search": "searched once" if len(titles["search"]) == 1 else f"searched {len(titles['search'])} times",
        "command": f"ran {pluralize(len(titles['command']), 'command')}",
        "": f"made {pluralize(len(titles['']), 'other call')}",
    }
    return [phrase for kind, phrase in phrases.items() if titles[kind]]


def split_notes(output: str) -> tuple[str, list[str]]:
    """Returns what a command printed, and what a person needs of the bracketed notes that follow it for the model.

    That leaves out how the command ended, which its summary says, and advice on how to call the tool.
    """
    output, notes = output.rstrip("\n"), []
    while note := _NOTE.fullmatch(output, start := output.rfind("\n") + 1):
        sentences = re.split(r"(?<=\.) ", note[1] or "")
        notes.append(" ".join(sentence for sentence in sentences if not _TOOL_ARGUMENT.search(sentence)))
        output = output[:start].rstrip("\n")
    return output, [note for note in reversed(notes) if note]
