"""/agents lists the kinds of subagent, and chooses the model that searches."""

from tianshu_tui.base.text import shorten_line
from tianshu_tui.config.saving import save_settings
from tianshu_tui.engine.commands.command import SlashCommand, fixed_choices, table
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.subagents.definitions import usable
from tianshu_tui.subagents.search_model import small_model_for

_BUILT_IN = {
    "code_search": "Finds code, and quotes the lines that matter",
    "review": "Reports faults",
    "verify": "Runs checks in a copy of the project",
    "patch_proposal": "Makes a change in a copy of the project",
    "plan": "Works out a plan",
}
_CHOICES = {"small": "Search on the provider's small model", "same": "Search on the session's model"}


async def _agents(engine: EngineState, choice: str) -> None:
    small = small_model_for(engine.model)
    if choice and choice not in _CHOICES:
        raise TianshuError("Write /agents, /agents small or /agents same.")
    if choice == "small" and not small:
        raise TianshuError(f"{engine.model.endpoint.label} has no smaller model. Name one in its `smallModel` setting.")
    if choice:
        save_settings(engine.paths, {"workers": {"searchOnSmallModel": choice == "small"}})
        engine.search_model.is_small = choice == "small"
        engine.say(f"Searches now go to {small if choice == 'small' else engine.choice.model}.")
        return
    await engine.skill_catalog.refresh()
    router = engine.session.subagents().router
    searcher = router.route("code_search").model or ""
    rows = [(kind, about, searcher if kind == "code_search" else "") for kind, about in _BUILT_IN.items()]
    rows += [
        (name, shorten_line(own.description, 60), own.model)
        for name, own in usable(engine.skill_catalog.agents).items()
    ]
    hints = [f"Add your own as {engine.paths.home / 'agents'}/NAME.md."]
    if small and not engine.search_model.is_small:
        hints.append(f"/agents small sends searches to {small}, which costs less and may find less.")
    engine.say("\n".join([table(rows), "", *hints]))


COMMANDS = (
    SlashCommand(
        "agents",
        "List the kinds of subagent, or pick the model that searches",
        _agents,
        "[small|same]",
        at_once=True,
        choices=fixed_choices(**_CHOICES),
    ),
)
