"""Converts tool calls and their diffs to the fields that an editor shows."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from acp import schema

from tianshu_tui.base.text import escape_controls
from tianshu_tui.protocol.entries import Json, ToolCall, ToolResult
from tianshu_tui.protocol.events import ApprovalRequested

_KINDS = {
    **dict.fromkeys(("read_file", "ls", "diff"), "read"),
    **dict.fromkeys(("write_file", "edit_file", "apply_patch", "undo"), "edit"),
    **dict.fromkeys(("grep", "glob", "search_code", "lsp"), "search"),
    **dict.fromkeys(("bash", "shell", "job", "git", "run_tests"), "execute"),
    **dict.fromkeys(("web_fetch", "web_search"), "fetch"),
    **dict.fromkeys(("todo", "delegate"), "think"),
}
_HUNK = re.compile(r"@@ -\d+,(\d+) \+(\d+),(\d+) @@")


def title_fields(tool: str, title: str) -> Json:
    return {"title": escape_controls(f"{tool} {title}".strip()), "kind": _KINDS.get(tool, "other")}


def pending_fields(call: ToolCall, folder: Path) -> Json:
    arguments: Any = None
    with suppress(ValueError, RecursionError):
        arguments = json.loads(call.arguments)
    path = arguments.get("path") if isinstance(arguments, dict) else None
    locations = [schema.ToolCallLocation(path=str(folder / path))] if isinstance(path, str) else None
    return {**title_fields(call.name, ""), "status": "pending", "raw_input": arguments, "locations": locations}


def approval_fields(request: ApprovalRequested, folder: Path) -> Json:
    title = title_fields(request.tool, request.command or request.title)
    return title | _content_fields(request, request.reason, folder)


def result_fields(result: ToolResult, folder: Path) -> Json:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", result.output))])  # Editors render Markdown.
    fields = _content_fields(result, result.output and f"{fence}\n{result.output}\n{fence}", folder)
    status = "completed" if result.status == "ok" else "failed"
    return {**title_fields(result.tool, result.title), "status": status, **fields}


def text_content(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=text))


def _content_fields(call: ApprovalRequested | ToolResult, text: str, folder: Path) -> Json:
    edits = list(parse_edits(call.diff, call.title, folder))
    content = {"content": [*(edit for edit, _ in edits), text_content(text)]}
    locations = [schema.ToolCallLocation(path=edit.path, line=line) for edit, line in edits]
    return {**content, "locations": locations} if locations else content


def parse_edits(diff: str, title: str, folder: Path) -> Iterator[tuple[schema.FileEditToolCallContent, int]]:
    """Yields each hunk as an edit, with its line number. The files are not read, because they may be secret."""
    lines = (line for line in diff.split("\n") if not line.startswith("\\"))
    name, is_new = "", False
    for line in lines:
        if line.startswith("--- "):
            name, is_new = line.removeprefix("--- a/"), line == "--- /dev/null"
        elif line.startswith("+++ b/"):
            name = line.removeprefix("+++ b/")
        elif hunk := _HUNK.match(line):
            old_count, first, new_count = map(int, hunk.groups())
            old, new = list[str](), list[str]()
            while (len(old) < old_count or len(new) < new_count) and (row := next(lines, "")):
                if row[0] != "+":
                    old.append(f"{row[1:]}\n")
                if row[0] != "-":
                    new.append(f"{row[1:]}\n")
            before = None if is_new else "".join(old)
            # A diff drops the first slash of a path outside the project, and the title keeps it.
            path = f"/{name}" if f" /{name}" in f" {title}" else str(folder / name)
            yield schema.FileEditToolCallContent(path=path, old_text=before, new_text="".join(new)), first
