"""The loop that every agent runs. It touches no disk and no log; its host does."""

from contextlib import aclosing

from tianshu_tui.protocol.entries import Reply, ToolCall
from tianshu_tui.protocol.errors import ProviderError
from tianshu_tui.protocol.interfaces import Host, Provider


async def run_turn(provider: Provider, host: Host) -> None:
    while request := await host.next_request():
        calls: tuple[ToolCall, ...] = ()
        try:
            async with aclosing(provider.stream(request)) as parts:
                async for part in parts:
                    host.receive(part)
                    if isinstance(part, Reply):
                        calls = part.calls
        except ProviderError as error:
            await host.recover(error)
        else:
            await host.run(calls)
