"""/subagents lists, shows and stops subagents."""

import asyncio

from tianshu_tui.engine.commands.command import SlashCommand, table
from tianshu_tui.engine.panels.subagents import SubagentsPanel, state_of
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.entries import Delegated
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.ops import OpenPanel
from tianshu_tui.session.markdown import markdown_blocks
from tianshu_tui.subagents.subagent import subagent_store

_USAGE = "[N | stop N]"


async def _subagents(engine: EngineState, arguments: str) -> OpenPanel | None:
    match arguments.split():
        case [] if engine.options.full_screen:
            return OpenPanel("subagents")
        case []:
            engine.say(_listing(engine) or "No subagent has worked in this session.")
        case ["stop", which]:
            entry = _find(engine, which)
            if entry.state not in ("queued", "running") or entry.number not in engine.session.subagents().active:
                raise TianshuError(f"{entry.name} has ended already.")
            engine.session.subagents().active[entry.number].cancel("The user stopped it.")
        case [which] if which != "stop":
            engine.quote(await _transcript(engine, _find(engine, which)))
        case _:
            raise TianshuError(f"Write /subagents {_USAGE}.")
    return None


def _latest(engine: EngineState) -> dict[int, Delegated]:
    entries = (record.entry for record in engine.session.stored.log.branch())
    return {entry.number: entry for entry in entries if isinstance(entry, Delegated)}


def _find(engine: EngineState, which: str) -> Delegated:
    for entry in _latest(engine).values():
        if which in (str(entry.number), entry.name):
            return entry
    raise TianshuError(f"There is no subagent {which}. /subagents lists them.")


def _listing(engine: EngineState) -> str:
    panel, spent = SubagentsPanel(), engine.models.spent
    for record in engine.session.stored.log.branch():
        panel.add(record)
    entries = panel.latest.values()
    rows = [(e.name, state_of(e, engine), e.model, spent(panel.cost(e, engine), e.model), e.title) for e in entries]
    return table(rows)


async def _transcript(engine: EngineState, entry: Delegated) -> str:
    store = subagent_store(engine.session)
    if entry.session_id not in store.ids():
        raise TianshuError(f"{entry.name} has no transcript: it has not started, or it worked before a fork.")
    history = await asyncio.to_thread(store.history, entry.session_id)
    return "\n\n".join([f"{entry.name} · {entry.state} · {entry.model} ({entry.reason})", *markdown_blocks(history)])


def _choices(engine: EngineState) -> dict[str, str]:
    entries = list(_latest(engine).values())[::-1]
    stops = {f"stop {entry.number}": entry.title for entry in entries if entry.state in ("queued", "running")}
    return {str(entry.number): f"{entry.name}: {entry.title}" for entry in entries} | stops


COMMANDS = (
    SlashCommand("subagents", "List, open or stop subagents", _subagents, _USAGE, at_once=True, choices=_choices),
)
