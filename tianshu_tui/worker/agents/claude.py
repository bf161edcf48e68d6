"""Drives Claude Code through its stream-json input and output, as its Agent SDK does."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from uuid import uuid4

from tianshu_tui.protocol.entries import CallStatus, Json, Usage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import ApprovalRequested
from tianshu_tui.protocol.ops import Approve
from tianshu_tui.worker.agents.cli_config import CliConfig
from tianshu_tui.worker.agents.discovery import signed_out_message
from tianshu_tui.worker.agents.transcript import CliTranscript
from tianshu_tui.worker.instructions import TASK_INSTRUCTIONS
from tianshu_tui.worker.json_process import JsonProcess
from tianshu_tui.workspace.files.changes import unified_diff

_TOOL_NAMES = {"Bash": "bash", "Read": "read_file", "Edit": "edit_file", "Write": "write_file"}
_TITLE_FIELDS = ("command", "pattern", "file_path", "url", "query", "description")
_PROMPT_TOKENS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_MAX_PROMPTS_LISTED = 64


class ClaudeDriver:
    def __init__(self, config: CliConfig, child: JsonProcess, transcript: CliTranscript) -> None:
        self.session = ""
        self._config = config
        self._child = child
        self._transcript = transcript
        self._unanswered: set[str] = set()
        self._result: Json | None = None
        self._model, self._context_tokens = "", 0
        self._is_working = False
        self._was_interrupted = False

    @staticmethod
    def arguments(config: CliConfig, session: str) -> list[str]:
        """Each value is joined to its flag, so that none can be taken for another flag."""
        return [
            "--print",
            "--input-format=stream-json",
            "--output-format=stream-json",
            "--verbose",
            "--include-partial-messages",
            "--permission-mode=acceptEdits",
            "--permission-prompt-tool=stdio",
            "--disallowedTools=AskUserQuestion",
            f"--settings={json.dumps({'permissions': {'deny': list(_deny_rules(config.secrets))}})}",
            f"--append-system-prompt={TASK_INSTRUCTIONS}",
            *([f"--model={config.model}"] if config.model else []),
            *([f"--resume={session}"] if session else []),
            *([] if config.scripts else ["--setting-sources=user", "--strict-mcp-config"]),
        ]

    @staticmethod
    def variables(config: CliConfig) -> dict[str, str]:
        """Asks for state events, because a background subagent may still be working after a result."""
        return {"CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS": "1"}

    async def open(self, session: str) -> None:
        self._request("initialize")
        while (message := await self._child.receive())["type"] != "control_response":
            if message["type"] == "result":
                raise TianshuError(_error_message(message))
        if message["response"]["subtype"] == "error":
            raise TianshuError(f"claude refused to start: {message['response']['error']}")

    def prompt(self, text: str) -> None:
        """`client_composed` keeps claude from running a slash command or attaching an @ mention."""
        self._unanswered.add(uuid := str(uuid4()))
        self._result, self._was_interrupted = None, False
        envelope = {"type": "user", "uuid": uuid, "parent_tool_use_id": None, "client_composed": True}
        self._child.send({**envelope, "session_id": "default", "message": {"role": "user", "content": text}})

    def interrupt(self) -> None:
        self._was_interrupted = True
        self._request("interrupt")

    async def handle_next_message(self) -> None:
        match message := await self._child.receive():
            case {"type": "system", "subtype": "init"}:
                self.session, self._model = message["session_id"], message.get("model", "")
            case {"type": "system", "subtype": "session_state_changed"}:
                self._change_state(message["state"])
            case {"type": "stream_event", "event": {"delta": delta}} if not message.get("parent_tool_use_id"):
                self._stream(delta)
            case {"type": "assistant", "error": "authentication_failed"}:
                raise TianshuError(signed_out_message("claude"))
            case {"type": "assistant"}:
                self._show_reply(message)
            case {"type": "user", "message": {"content": list(blocks)}}:
                self._show_results(blocks, message.get("tool_use_result"))
            case {"type": "result"}:
                self._handle_result(message)
            case {"type": "control_request", "request": {"subtype": "can_use_tool"}}:
                self._request_approval(message["request_id"], message["request"])
            case {"type": "control_request"}:
                self._respond(message["request_id"], subtype="error", error="Tianshu does not support this request.")
            case {"type": "control_cancel_request"}:
                self._transcript.withdraw(message["request_id"])

    def _request(self, subtype: str) -> None:
        self._child.send({"type": "control_request", "request_id": uuid4().hex, "request": {"subtype": subtype}})

    def _respond(self, request_id: str, **response: object) -> None:
        self._child.send({"type": "control_response", "response": {"request_id": request_id, **response}})

    def _change_state(self, state: str) -> None:
        self._is_working = state != "idle"
        if state == "running" and not self._transcript.in_turn:  # A background command woke it between turns.
            self._request("interrupt")
        self._end_if_finished()

    def _handle_result(self, result: Json) -> None:
        """A prompt that came too late to steer is not listed, and gets a result of its own."""
        began_by_itself = (result.get("origin") or {}).get("kind", "human") != "human"
        listed = result.get("user_message_uuids") or []
        if self._was_interrupted or not (began_by_itself or 0 < len(listed) < _MAX_PROMPTS_LISTED):
            self._unanswered.clear()  # The list may lack some.
        self._unanswered.difference_update(listed)
        self._result = result
        if by_model := result.get("modelUsage"):
            usage = sum(map(_usage, by_model.values()), Usage())
            window = by_model.get(self._model, {}).get("contextWindow", 0)
            self._transcript.report_usage(self._model, usage, self._context_tokens, window)
        self._end_if_finished()

    def _end_if_finished(self) -> None:
        if self._result is None or self._unanswered or self._is_working:
            return
        result, self._result = self._result, None
        if self._was_interrupted:
            self._transcript.end_turn("interrupted")
        elif result["is_error"]:
            raise TianshuError(_error_message(result))  # It may exit after one, so the next prompt gets a new process.
        else:
            self._transcript.end_turn("done")

    def _stream(self, delta: Json) -> None:
        match delta:
            case {"type": "text_delta", "text": str(text)}:
                self._transcript.stream(text)
            case {"type": "thinking_delta", "thinking": str(text)}:
                self._transcript.think(text)

    def _show_reply(self, message: Json) -> None:
        blocks = message["message"]["content"]
        if not message.get("parent_tool_use_id") and not message.get("error"):
            self._transcript.reply(_joined(blocks, "text"), _joined(blocks, "thinking"))
            usage = message["message"].get("usage") or {}
            self._context_tokens = sum(usage.get(name) or 0 for name in _PROMPT_TOKENS)
        for block in blocks:
            if block["type"] == "tool_use":
                name = block["name"]
                self._transcript.start_call(block["id"], _TOOL_NAMES.get(name, name), self._title(block["input"]))

    def _show_results(self, blocks: list[Json], details: object) -> None:
        for block in blocks:
            if block["type"] == "tool_result":
                content = block.get("content") or ""
                output = content if isinstance(content, str) else _joined(content, "text")
                failed: CallStatus = "interrupted" if self._was_interrupted else "failed"
                status, diff = failed if block.get("is_error") else "ok", _applied_diff(details, self._config)
                self._transcript.finish_call(block["tool_use_id"], status, output, diff=diff)

    def _title(self, tool_input: Json) -> str:
        name = next((name for name in _TITLE_FIELDS if name in tool_input), "")
        return self._config.relative_path(tool_input[name]) if name == "file_path" else str(tool_input.get(name, ""))

    def _request_approval(self, request_id: str, request: Json) -> None:
        name, tool_input = str(request["tool_name"]), request["input"]
        diff = _proposed_diff(tool_input) if name in ("Edit", "Write") else ""
        shown_input = "" if diff else json.dumps(tool_input, ensure_ascii=False)
        rules = [
            rule
            for suggestion in request.get("permission_suggestions") or ()
            if suggestion["type"] == "addRules" and suggestion["behavior"] == "allow"
            for rule in suggestion["rules"]
        ]
        approval = partial(
            ApprovalRequested,
            tool=_TOOL_NAMES.get(name, name),
            title=self._title(tool_input),
            reason=str(request.get("decision_reason") or f"claude asks before it uses {name}."),
            command=str(tool_input["command"]) if name == "Bash" else shown_input,
            diff=diff,
            session_scope=", ".join(f"{rule['toolName']}({rule.get('ruleContent') or '*'})" for rule in rules),
        )
        decide = partial(self._send_decision, request_id, tool_input, rules)
        self._transcript.ask(request_id, request.get("tool_use_id", ""), approval, decide)

    def _send_decision(self, request_id: str, tool_input: Json, rules: list[Json], approval: Approve) -> None:
        decision: Json = {"behavior": "allow", "updatedInput": tool_input}
        if approval.verdict == "allow_session" and rules:  # claude may suggest saving them in the repository.
            update = {"type": "addRules", "behavior": "allow", "rules": rules, "destination": "session"}
            decision["updatedPermissions"] = [update]
        elif approval.verdict in ("skip", "cancel"):
            self._was_interrupted |= (stops := approval.verdict == "cancel")
            decision = {"behavior": "deny", "message": f"The user declined. {approval.reason}", "interrupt": stops}
        self._respond(request_id, subtype="success", response=decision)


def _deny_rules(files: Iterable[Path]) -> Iterator[str]:
    """A rule holds a gitignore pattern, in which two slashes begin at the root, and drive C is `/c`."""
    for file in files:
        path = re.sub(r"^(\w):", lambda drive: f"/{drive[1].lower()}", file.as_posix())
        pattern = re.sub(r"[][*?]", r"\\\g<0>", path)
        yield from (f"{tool}(/{pattern})" for tool in ("Read", "Edit"))


def _joined(blocks: list[Json], kind: str) -> str:
    return "\n\n".join(block[kind] for block in blocks if block["type"] == kind)


def _usage(tokens: Json) -> Usage:
    cached, written = tokens["cacheReadInputTokens"], tokens["cacheCreationInputTokens"]
    return Usage(tokens["inputTokens"] + cached + written, cached, written, tokens["outputTokens"])


def _error_message(result: Json) -> str:
    return f"claude failed: {' '.join(result.get('errors') or ()) or result.get('result') or result['subtype']}"


def _proposed_diff(tool_input: Json) -> str:
    old, new = tool_input.get("old_string"), str(tool_input.get("new_string", tool_input.get("content", "")))
    return unified_diff(tool_input["file_path"], None if old is None else old.encode(), new.encode())


def _applied_diff(details: object, config: CliConfig) -> str:
    match details:
        case {"type": "create", "filePath": str(path), "content": str(content)}:
            return unified_diff(config.relative_path(path), None, content.encode())
        case {"filePath": str(path), "structuredPatch": list(hunks)}:
            head = "@@ -{oldStart},{oldLines} +{newStart},{newLines} @@"
            lines = [line for hunk in hunks for line in (head.format_map(hunk), *hunk["lines"])]
            return "\n".join([f"--- a/{config.relative_path(path)}", f"+++ b/{config.relative_path(path)}", *lines, ""])
    return ""
