"""After a call, tells the model what is different in the sandbox."""

from msgspec.structs import replace

from tianshu_tui.agent.observers import FinishedCall
from tianshu_tui.agent.permissions import Permissions
from tianshu_tui.base.values import Value
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.protocol.entries import Notice
from tianshu_tui.protocol.tools import Effects, Output
from tianshu_tui.workspace.sandbox.private_paths import temp_files_in


class SandboxFollowUp(Value):
    permissions: Permissions
    conversation: Conversation

    async def after_call(self, call: FinishedCall, output: Output) -> Output:
        if not self.permissions.usual_sandbox():
            return output
        if "tmp" not in self.conversation.sent_notices and self._uses_temp(call.effects):
            text = (
                "/tmp is this project's own: commands and file tools share it, and it outlasts a restart. For the "
                f"user, and outside the sandbox, it is {self.permissions.boundary.temp}. The machine's own is //tmp."
            )
            output = replace(output, facts=(*output.facts, Notice("tmp", text)))
        return output

    def _uses_temp(self, effects: Effects) -> bool:
        boundary = self.permissions.boundary
        named = effects.runs and temp_files_in(effects.runs.text, boundary)
        return bool(named) or any(map(boundary.is_temp, effects.writes))
