"""Wakes the model when a command that outlasted the default timeout ends."""

from msgspec.structs import replace

from tianshu_tui.agent.observers import CallObserver, FinishedCall
from tianshu_tui.agent.wakeups import Wakeups
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.tools import Effects, Output
from tianshu_tui.workspace.shell import Shell


class LongCommands(Value):
    shell: Shell
    wakeups: Wakeups
    record_check: CallObserver

    async def after_call(self, call: FinishedCall, output: Output) -> Output:
        if (number := output.job) is None:
            return output
        name, run = f"job {number}", self.shell.jobs.find(number)

        async def wait() -> None:
            await run.returned.wait()
            if run.stopped:  # Whoever stopped it knows, and wants no more of it.
                self.wakeups.withdraw(name)

        async def report() -> Output:
            return await self.record_check(replace(call, effects=Effects()), await self.shell.jobs.read(number))

        if call.effects.runs and run.outlasted.is_set() and not run.only_waits:
            self.wakeups.expect(name, wait(), report)
        elif output.summary != "running":  # The model has just read how it ended.
            self.wakeups.withdraw(name)
        return output
