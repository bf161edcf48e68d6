"""/btw and /init, which ask the model for something in words of their own."""

from tianshu_tui.agent.side_question import ask_aside
from tianshu_tui.engine.commands.command import SlashCommand
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import Announced
from tianshu_tui.protocol.ops import Prompt

_INIT = """\
{task}

It is sent with every request, so keep it under 40 lines, and write only what a newcomer could not guess:
- the commands that build, lint and test, and how to run a single test
- where the main parts are, if their names do not say it
- conventions and pitfalls that are particular to this project
Take each from the manifests, the CI configuration, the README and other agents' instruction files, and name no \
command or path that you have not seen. Leave out general advice, lists of files and secrets. Change no other file."""


async def _btw(engine: EngineState, question: str) -> None:
    if not question:
        raise TianshuError("Write /btw QUESTION. Neither it nor its answer becomes part of the conversation.")
    if engine.options.full_screen:
        engine.emit(Announced("Asking on the side."))
    engine.emit(Announced(await ask_aside(engine.session.requests, question), "output", is_markdown=True))


async def _init(engine: EngineState, wishes: str) -> Prompt:
    file = engine.paths.project / "AGENTS.md"
    name = engine.session.files.label(file)
    task = f"Improve {name}, and keep what in it still holds." if file.exists() else f"Write {name} for this project."
    return Prompt(f"{_INIT.format(task=task)}\n\n{wishes}".strip(), queued=True)


BTW = SlashCommand("btw", "Ask a side question, even during a turn", _btw, "QUESTION", at_once=True, replaceable=True)
INIT = SlashCommand("init", "Write a short AGENTS.md", _init, "[WISHES]", replaceable=True)
