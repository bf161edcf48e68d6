"""Drives one thread of `codex app-server`. `codex app-server generate-json-schema` describes its messages."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tianshu_tui.base.atomic_write import make_private_folder
from tianshu_tui.protocol.entries import CallStatus, Json, Usage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import ApprovalRequested
from tianshu_tui.protocol.ops import Approve
from tianshu_tui.worker.agents.cli_config import CliConfig
from tianshu_tui.worker.agents.codex_rpc import CodexRpc
from tianshu_tui.worker.agents.discovery import signed_out_message
from tianshu_tui.worker.agents.transcript import CliTranscript, Respond
from tianshu_tui.worker.instructions import TASK_INSTRUCTIONS
from tianshu_tui.worker.json_process import JsonProcess
from tianshu_tui.workspace.files.changes import unified_diff

_DECISIONS = {"allow": "accept", "allow_session": "acceptForSession", "skip": "decline", "cancel": "cancel"}
_STATUSES: dict[str, CallStatus] = {"failed": "failed", "declined": "refused", "interrupted": "interrupted"}
_NO_SUCH_METHOD = -32601
_PROFILE = "tianshu-worker"
_NETWORK_ADVICE = "An escalated command gets no network here. Ask for that with `with_additional_permissions`."


class CodexDriver:
    def __init__(self, config: CliConfig, child: JsonProcess, transcript: CliTranscript) -> None:
        self.session = ""
        self._config = config
        self._child = child
        self._rpc = CodexRpc(child)
        self._transcript = transcript
        self._thread = self._model = ""
        self._turn = ""  # The id of the running turn.
        self._last_ended_turn: Json = {}
        self._unsent: list[str] = []
        self._pending_request = 0  # The id of the request that carries the first unsent prompt.
        self._steered_turn = ""  # The turn which that request steers, or "" if it starts one.
        self._unsteerable_turn = ""  # A turn that has refused to be steered.
        self._must_interrupt = False
        self._edits: dict[str, Json] = {}  # An approval names only its item.

    @staticmethod
    def arguments(config: CliConfig, session: str) -> list[str]:
        return ["app-server"]

    @staticmethod
    def variables(config: CliConfig) -> dict[str, str]:
        make_private_folder(temp := config.session_file.with_name("tmp"))
        return {"TMPDIR": str(temp)}

    async def open(self, session: str) -> None:
        await self._rpc.initialize()
        if not await self._rpc.is_signed_in():
            raise TianshuError(signed_out_message("codex"))
        folder, trust = str(self._config.folder), "trusted" if self._config.scripts else "untrusted"
        settings: Json = {
            "cwd": folder,
            "model": self._config.model or None,
            "developerInstructions": TASK_INSTRUCTIONS,
            "approvalPolicy": "on-request",
            "approvalsReviewer": "user",  # Or else a model may answer in the owner's place.
            "config": {
                # By default codex trusts the folder, and saves that in the user's config.
                "projects": {folder: {"trust_level": trust}},
                "allow_login_shell": False,  # A login shell may reset PATH, and lose the task's `tianshu`.
            },
        }
        _choose_sandbox(settings, self._config.secrets)
        if session:
            opened = await self._rpc.call("thread/resume", {**settings, "threadId": session, "excludeTurns": True})
        else:
            opened = await self._rpc.call("thread/start", settings)
        if self._config.secrets and (opened.get("activePermissionProfile") or {}).get("id") != _PROFILE:
            raise TianshuError("This codex cannot be kept from the worker's secret. Update it, or install bubblewrap.")
        self._thread, self._model = opened["thread"]["id"], opened["model"]

    def prompt(self, text: str) -> None:
        self._unsent.append(text)
        self._send_next()

    def interrupt(self) -> None:
        self._must_interrupt = True
        self._send_next()

    async def handle_next_message(self) -> None:
        match message := await self._rpc.receive():
            case {"id": request_id, "method": method}:
                self._request_approval(request_id, method, message.get("params") or {})
            case {"method": method}:
                self._handle_notification(method, message.get("params") or {})
            case {"id": self._pending_request}:
                self._handle_response(message)

    def _send_next(self) -> None:
        """Prompts go one at a time, because only the answer says whether one was in time to steer."""
        if self._pending_request:
            return
        if self._turn and self._must_interrupt:
            self._must_interrupt = False
            self._rpc.send("turn/interrupt", {"threadId": self._thread, "turnId": self._turn})
            self._unsteerable_turn = self._turn
        elif self._unsent and not (self._turn and self._turn == self._unsteerable_turn):
            params = {"threadId": self._thread, "input": [{"type": "text", "text": self._unsent[0]}]}
            self._steered_turn = self._turn
            if self._turn:
                self._pending_request = self._rpc.send("turn/steer", {**params, "expectedTurnId": self._turn})
            else:
                self._pending_request = self._rpc.send("turn/start", params)
        elif not self._turn:
            self._end_turn()

    def _handle_response(self, response: Json) -> None:
        self._pending_request = 0
        if "error" not in response:
            self._unsent.pop(0)
        elif self._steered_turn:
            self._unsteerable_turn = self._steered_turn
        else:
            raise TianshuError(f"codex refused the prompt: {response['error']['message']}")
        if not self._steered_turn and (turn := response["result"]["turn"]["id"]) != self._last_ended_turn.get("id"):
            self._turn = turn
        self._send_next()

    def _end_turn(self) -> None:
        self._must_interrupt = False
        if self._last_ended_turn["status"] == "failed":
            self._transcript.end_turn("error", f"codex failed: {self._last_ended_turn['error']['message']}")
        else:
            self._transcript.end_turn("interrupted" if self._last_ended_turn["status"] == "interrupted" else "done")

    def _handle_notification(self, method: str, params: Json) -> None:
        is_own = params.get("threadId") == self._thread  # A subagent has a thread of its own.
        match method, params.get("item"):
            case "serverRequest/resolved", _:
                self._transcript.withdraw(params["requestId"])
            case "turn/completed", _ if is_own:
                self._turn, self._last_ended_turn = "", params["turn"]
                self._send_next()
            case "thread/tokenUsage/updated", _ if is_own:
                self._report_usage(params["tokenUsage"])
            case "item/agentMessage/delta", _ if is_own:
                self._transcript.stream(params["delta"])
            case "item/reasoning/summaryTextDelta", _ if is_own:
                self._transcript.think(params["delta"])
            case "item/completed", {"type": "userMessage"}:
                self.session = self._thread  # Before this there is nothing on disk to resume.
            case "item/completed", {"type": "agentMessage", "text": str(text)} if is_own:
                self._transcript.reply(text)
            case "item/completed", {"type": "reasoning", "summary": parts} if is_own:
                self._transcript.reply(thinking="\n\n".join(parts))
            case "item/started" | "item/completed", dict(item):
                self._show_call(item, has_ended=method == "item/completed")

    def _report_usage(self, tokens: Json) -> None:
        total, window = tokens["total"], tokens.get("modelContextWindow") or 0
        usage = Usage(total["inputTokens"], total["cachedInputTokens"], output_tokens=total["outputTokens"])
        self._transcript.report_usage(self._model, usage, tokens["last"]["totalTokens"], window)

    def _show_call(self, item: Json, *, has_ended: bool) -> None:
        for change in item.get("changes", ()):
            change["path"] = self._config.relative_path(change["path"])
            if moved := change["kind"].get("move_path"):
                change["kind"]["move_path"] = self._config.relative_path(moved)
        if has_ended:
            self._edits.pop(item["id"], None)
            status = _STATUSES.get(item.get("status", ""), "ok")
            summary = f"exit {item['exitCode']}" if item.get("exitCode") else ""
            diff = _diff(item) if status == "ok" else ""
            self._transcript.finish_call(item["id"], status, _output(item), summary, diff)
        elif call := _tool_and_title(item):
            self._transcript.start_call(item["id"], *call)
            if item["type"] == "fileChange":
                self._edits[item["id"]] = item

    def _request_approval(self, request_id: object, method: str, params: Json) -> None:
        request = partial(ApprovalRequested, reason=params.get("reason") or "It goes beyond codex's sandbox.")
        respond: Respond = partial(self._send_decision, request_id, method, params)
        match method:
            case "item/commandExecution/requestApproval":
                command, network = params.get("command") or "", params.get("networkApprovalContext")
                title, scope = (f"Connect to {network['host']}", "this host") if network else (command, "this command")
                request = partial(request, tool="bash", title=title, command=command, session_scope=scope)
            case "item/fileChange/requestApproval":
                item = self._edits[params["itemId"]]
                request = partial(request, tool="apply_patch", title=_paths(item), diff=_diff(item))
            case "item/permissions/requestApproval":
                wanted = json.dumps(params["permissions"], ensure_ascii=False)
                request = partial(request, tool="permissions", title="Widen the sandbox for this turn", command=wanted)
            case "mcpServer/elicitation/request":
                request = partial(request, tool="mcp", title=params["serverName"], reason=params["message"])
            case _:
                error = {"code": _NO_SUCH_METHOD, "message": "Tianshu does not support this request."}
                self._child.send({"id": request_id, "error": error})
                return
        self._transcript.ask(request_id, params.get("itemId", ""), request, respond)

    def _send_decision(self, request_id: object, method: str, params: Json, approval: Approve) -> None:
        allowed = approval.verdict in ("allow", "allow_session")
        result: Json = {"decision": _DECISIONS[approval.verdict]}
        if method == "item/permissions/requestApproval":
            result = {"permissions": params["permissions"] if allowed else {}, "scope": "turn"}
        elif method == "mcpServer/elicitation/request":
            result = {"action": "accept" if allowed else "decline", "content": {} if allowed else None}
        if approval.verdict == "skip" and approval.reason:  # A decision has no field for a reason.
            self.prompt(approval.reason)
        self._child.send({"id": request_id, "result": result})
        if approval.verdict == "cancel" and self._turn:
            self.interrupt()


def _choose_sandbox(settings: Json, secrets: Sequence[Path]) -> None:
    """/tmp is not writable, because codex leaves an empty .git in each writable folder when it is ended."""
    if not secrets:
        settings["sandbox"] = "workspace-write"
        settings["config"]["sandbox_workspace_write.exclude_slash_tmp"] = True
        return
    files = {":slash_tmp": "read", **dict.fromkeys(map(str, secrets), "deny")}
    settings["developerInstructions"] += f" {_NETWORK_ADVICE}"
    settings["config"] |= {
        "default_permissions": _PROFILE,
        "permissions": {_PROFILE: {"extends": ":workspace", "filesystem": files}},
        "features.exec_permission_approvals": True,
    }


def _tool_and_title(item: Json) -> tuple[str, str] | None:
    """Returns the tool's name and a title, or None if the item is not a tool call."""
    match item["type"]:
        case "commandExecution":
            return "bash", item["command"]
        case "fileChange":
            return "apply_patch", _paths(item)
        case "mcpToolCall":
            return f"mcp__{item['server']}__{item['tool']}", ""
        case "webSearch":
            return "web_search", item["query"]
        case "collabAgentToolCall":
            return item["tool"], item.get("prompt") or ""
    return None


def _output(item: Json) -> str:
    match item:
        case {"aggregatedOutput": str(text)} | {"error": {"message": str(text)}}:
            return text
        case {"result": {"content": list(blocks)}}:
            return "\n".join(block["text"] for block in blocks if "text" in block)
    return ""


def _paths(item: Json) -> str:
    return ", ".join(change["path"] for change in item["changes"])


def _diff(item: Json) -> str:
    return "".join(map(_diff_of_file, item.get("changes", ())))


def _diff_of_file(change: Json) -> str:
    """For an added or deleted file, codex gives the content instead of a diff."""
    path, text = change["path"], change["diff"]
    match change["kind"]["type"]:
        case "add":
            return unified_diff(path, None, text.encode())
        case "delete":
            return unified_diff(path, text.encode(), None)
    return f"--- a/{path}\n+++ b/{change['kind'].get('move_path') or path}\n{text}"
