"""/model and /effort."""

from msgspec.structs import replace

from tianshu_tui.engine.commands.command import SlashCommand
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.entries import ModelChosen
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.interfaces import MENU_SIZE
from tianshu_tui.providers.failures import key_advice

_DEFAULT_EFFORT = "default"


async def _model(engine: EngineState, name: str) -> None:
    models, current = engine.models, engine.choice
    if not name:
        names = list(dict.fromkeys([current.model, *(model.name for model in models.ready())]))
        question = "Which model? Pick one, or type PROVIDER/ID."
        answer = await engine.dialogs.ask(question, names[:MENU_SIZE], default=current.model, typed="shown")
        if answer is None:
            engine.say(f"The model is {current.model}. Ready to use: {', '.join(names)}.")
            return
        name = answer
    choice = models.choose(name)
    if not models.has_key(model := models[choice.model]):
        raise TianshuError(f"There is no key for {model.endpoint.label}. {key_advice(model.endpoint)}")
    effort = current.effort if current.effort in model.efforts else None
    await _switch(engine, replace(choice, effort=effort), f"{choice.model} starts with a cold cache")


async def _effort(engine: EngineState, level: str) -> None:
    current, efforts = engine.choice, engine.model.efforts
    if not level and efforts:
        choices, default = (_DEFAULT_EFFORT, *efforts), current.effort or _DEFAULT_EFFORT
        level = await engine.dialogs.ask("How hard should the model think?", choices, default=default) or ""
    if not level:
        engine.say(f"The effort is {current.effort or _DEFAULT_EFFORT}. Levels: {', '.join(efforts) or 'none'}.")
        return
    effort = engine.models.choose(current.model, None if level == _DEFAULT_EFFORT else level).effort
    await _switch(engine, replace(current, effort=effort), "Most providers drop their cache when the effort changes")


async def _switch(engine: EngineState, choice: ModelChosen, why_cold: str) -> None:
    current = engine.choice
    changes = (choice.model, choice.effort) != (current.model, current.effort)
    if changes and (tokens := engine.session.conversation.tokens):
        warning = f"{why_cold}: the next request sends {engine.models.describe_cold_start(choice.model, tokens)}."
        if not engine.options.attended:
            engine.say(warning)
        elif await engine.dialogs.ask(warning, ("Switch", "Stay"), default="Switch") != "Switch":
            choice = current
    engine.choose(choice)
    engine.say(f"The model is {engine.model_label}.")


def _models(engine: EngineState) -> dict[str, str]:
    ready = {model.name: f"{model.context_window:,} tokens" for model in engine.models.ready()}
    return {**ready, engine.choice.model: "in use"}


def _efforts(engine: EngineState) -> dict[str, str]:
    levels = dict.fromkeys((_DEFAULT_EFFORT, *engine.model.efforts), "")
    return {**levels, engine.choice.effort or _DEFAULT_EFFORT: "in use"}


COMMANDS = (
    SlashCommand("model", "Switch the model", _model, "[[PROVIDER/]ID]", choices=_models),
    SlashCommand("effort", "Set how hard the model thinks", _effort, "[LEVEL]", choices=_efforts),
)
