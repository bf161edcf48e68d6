"""The loop that every agent runs. It touches no disk and no log; its host does."""

from contextlib import aclosing

from tianshu_tui.protocol.entries import Reply
from tianshu_tui.protocol.seams import Host, Provider


async def run_turn(provider: Provider, host: Host) -> None:
    while request := await host.next_request():
        reply = Reply()
        async with aclosing(provider.stream(request)) as parts:
            async for part in parts:
                host.receive(part)
                if isinstance(part, Reply):
                    reply = part
        await host.run(reply.calls)
