"""The `remember` tool."""

import asyncio

from tianshu_tui.knowledge.memory.memory import Memory
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, ToolInput


class RememberInput(ToolInput):
    """Keep a lasting, non-obvious fact for later sessions, with the files it rests on."""

    fact: str
    files: tuple[str, ...] = ()


def remember(memory: Memory, args: RememberInput) -> Action:
    async def run(_: CallContext) -> Output:
        fact = await asyncio.to_thread(memory.fact, args.fact, args.files, "remember")
        await asyncio.to_thread(memory.keep, fact)
        return Output("Remembered.", f"kept as {fact.id}")

    return Action(args.fact, Effects(), run)
