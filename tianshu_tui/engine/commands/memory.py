"""/memory: what is remembered, and correcting it."""

import asyncio
from collections.abc import Mapping

from msgspec.structs import replace

from tianshu_tui.base.text import pluralize
from tianshu_tui.engine.commands.command import SlashCommand
from tianshu_tui.engine.state import EngineState
from tianshu_tui.knowledge.memory.facts import Fact
from tianshu_tui.knowledge.memory.memory import Memory
from tianshu_tui.protocol.errors import TianshuError

_USAGE = "[edit ID TEXT | forget ID|all]"
_ACTIONS = {"edit": "Reword a fact", "forget": "Delete a fact"}


async def _memory(engine: EngineState, arguments: str) -> None:
    if (memory := engine.session.memory) is None:
        raise TianshuError("Memory is off, by agent.crossSessionEnabled or TIANSHU_NO_CROSS_SESSION.")
    try:
        engine.say(await asyncio.to_thread(_act, memory, arguments))
    except OSError as error:
        raise TianshuError(str(error)) from None


def _act(memory: Memory, arguments: str) -> str:
    match arguments.split():
        case [] | ["list"]:
            return _listing(memory)
        case ["forget", "all"]:
            with memory.facts.editing() as facts:
                count = len(facts)
                facts.clear()
            return f"Forgot {pluralize(count, 'fact')}."
        case ["forget", fact_id]:
            with memory.facts.editing() as facts:
                return f"Forgot: {facts.pop(_place_of(fact_id, facts)).text}"
        case ["edit", fact_id, *words]:
            with memory.facts.editing() as facts:
                old = facts[at := _place_of(fact_id, facts)]
                facts[at] = replace(memory.fact(" ".join(words) or old.text, list(old.files), "user"), id=old.id)
            return f"Now: {memory.described(facts[at])}"
    raise TianshuError(f"Use /memory {_USAGE}.")


def _listing(memory: Memory) -> str:
    lines = [f"{fact.id}  {memory.described(fact)}" for fact in memory.facts.all()] or ["No fact is remembered yet."]
    if tail := memory.notebook.tail():
        lines += ["", f"The end of {memory.notebook.path}:", *tail]
    return "\n".join(lines)


def _place_of(fact_id: str, facts: list[Fact]) -> int:
    if fact_id not in (ids := [fact.id for fact in facts]):
        raise TianshuError(f"There is no fact {fact_id}. /memory lists them with their ids.")
    return ids.index(fact_id)


def _choices(engine: EngineState) -> Mapping[str, str]:
    facts = engine.session.memory.facts.all() if engine.session.memory else []
    return _ACTIONS | {f"{action} {fact.id}": fact.text for action in _ACTIONS for fact in reversed(facts)}


COMMANDS = (SlashCommand("memory", "List, edit or forget remembered facts", _memory, _USAGE, choices=_choices),)
