"""After a call, asks the user for what its command needed, and tells the model what is different in the sandbox."""

import json
from collections.abc import Iterator

from msgspec.structs import replace

from tianshu_tui.agent.observers import FinishedCall
from tianshu_tui.agent.permissions import Permissions
from tianshu_tui.base.values import Value
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.protocol.entries import Notice
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import Effects, Output
from tianshu_tui.workspace.sandbox.denials import READ_ONLY_CAUSE, RERUN_HINT
from tianshu_tui.workspace.sandbox.private_paths import temp_files_in
from tianshu_tui.workspace.sandbox.sandbox import Sandbox

_DOTENV_NOTICE = (
    "The sandbox hides .env, and most programs skip it silently. If a command needs it, begin that with "
    "`set -a; . ./.env; set +a;`, which asks the user."
)
_PRIVATE_NOTICE = (
    "What sandboxed commands install or set in {} exists only in this project's sandbox. If the user needs it too, "
    "use outside_sandbox."
)
_MAX_PLACES = 20
_IN_PLAN = "In plan mode the project is read-only and there is no network. A check can write its output to /tmp."


class SandboxFollowUp(Value):
    permissions: Permissions
    conversation: Conversation

    async def after_call(self, call: FinishedCall, output: Output) -> Output:
        if not (sandbox := self.permissions.usual_sandbox()):
            return output
        sent = self.conversation.sent_notices
        # What a read-only command prints, such as a source file, may only look like a complaint.
        if (call.sandboxed and (call.mutating or output.failed)) or (output.job and not call.effects.runs):
            cwd = call.effects.runs.cwd if call.effects.runs else self.permissions.boundary.project
            if notes := await sandbox.ask_about_needs(output.text, cwd, failed=output.failed):
                text = "\n".join([output.text.replace(f" {RERUN_HINT}", ""), *(f"[{note}]" for note in notes)])
                output = replace(output, text=text, facts=(*output.facts, *sandbox.grants.take_decisions()))
            elif sandbox.hidden_dotenvs and "dotenv" not in sent:
                output = replace(output, facts=(*output.facts, Notice("dotenv", _DOTENV_NOTICE)))
            output = replace(output, facts=(*output.facts, *self._private_notices(sandbox)))
        if self.permissions.mode is Mode.PLAN and RERUN_HINT in output.text:
            output = replace(output, text=output.text.replace(f"{READ_ONLY_CAUSE} ", "").replace(RERUN_HINT, _IN_PLAN))
        if "tmp" not in sent and self._uses_temp(call.effects):
            text = (
                "/tmp is this project's own: commands and file tools share it, and it outlasts a restart. For the "
                f"user, and outside the sandbox, it is {self.permissions.boundary.temp}. The machine's own is //tmp."
            )
            output = replace(output, facts=(*output.facts, Notice("tmp", text)))
        return output

    def _private_notices(self, sandbox: Sandbox) -> Iterator[Notice]:
        """The model hears once of each place. A command can make any number, so only the first few are named."""
        for place in sandbox.private_places()[:_MAX_PLACES]:
            if (key := f"private:{place}") not in self.conversation.sent_notices:
                yield Notice(key, _PRIVATE_NOTICE.format(json.dumps(f"~/{place}", ensure_ascii=False)))

    def _uses_temp(self, effects: Effects) -> bool:
        boundary = self.permissions.boundary
        named = effects.runs and temp_files_in(effects.runs.text, boundary)
        return bool(named) or any(map(boundary.is_temp, effects.writes))
