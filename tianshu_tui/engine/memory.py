"""Gives a session its memory, unless that is turned off."""

import os
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import TYPE_CHECKING

from tianshu_tui.knowledge.memory.memory import Memory
from tianshu_tui.knowledge.memory.tool import RememberInput, remember
from tianshu_tui.protocol.tools import AnyTool, Tool
from tianshu_tui.session.log import SessionLog
from tianshu_tui.workspace.files.known_files import Files

if TYPE_CHECKING:
    from tianshu_tui.engine.services import Services


def memory_from(services: "Services", log: SessionLog, files: Files) -> Memory | None:
    if not services.settings.agent.cross_session_enabled or os.environ.get("TIANSHU_NO_CROSS_SESSION") == "1":
        return None
    return Memory(log, files, services.permissions.reads_freely, services.masker, cache(services.warn))


def notebook_following(memory: Memory | None) -> AbstractContextManager[None]:
    return memory.following_a_rewind() if memory else nullcontext()


def memory_tools(memory: Memory | None) -> list[AnyTool]:
    return [Tool("remember", RememberInput, partial(remember, memory))] if memory else []
