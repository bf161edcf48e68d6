"""Picking an earlier session up again: its model, and what its cold cache will cost."""

import time

from msgspec.structs import replace

from tianshu_tui.base.text import counted
from tianshu_tui.base.threads import to_the_end
from tianshu_tui.engine.dialogs import MENU_SIZE
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.entries import ModelChosen
from tianshu_tui.protocol.events import Announced

LARGE_SESSION_TOKENS = 30_000


async def settle_in(engine: EngineState, wanted: ModelChosen | None = None, effort: str | None = None) -> None:
    """A session goes on with its own model unless another is `wanted`."""
    services, tally = engine.services, engine.session.tally
    if tally.turns and services.options.greets:
        what = f"{engine.session.stored.id} ({counted(tally.turns, 'turn')}): {tally.title}"
        services.emit(Announced(f"Continuing session {what}. /clear starts a new one."))
    choice = engine.choice
    if wanted and wanted.model != choice.model:
        choice = wanted
    elif tally.turns and not wanted and not services.models.is_configured(choice):
        choice = await _replacement(engine, choice)
    if effort:
        choice = replace(choice, effort=services.models.choose(choice.model, effort).effort)
    engine.choose(choice)
    await _warn_of_cold_cache(engine)


async def _replacement(engine: EngineState, gone: ModelChosen) -> ModelChosen:
    services = engine.services
    default = services.models.choose(None)
    if gone.model == default.model:
        return gone
    others = list(dict.fromkeys([default.model, *(model.name for model in services.models.ready())]))[:MENU_SIZE]
    problem = f"This session used {gone.model}, which is no longer set up."
    if (answer := await services.dialogs.ask(f"{problem} Go on with:", others, default=default.model)) is None:
        services.warn(f"{problem} It goes on with {default.model}.")
    return default if answer in (None, default.model) else services.models.choose(answer)


async def _warn_of_cold_cache(engine: EngineState) -> None:
    services, session, model = engine.services, engine.session, engine.model
    tokens, charges = session.conversation.tokens, session.ledger.charges
    if tokens < LARGE_SESSION_TOKENS or not charges or not model.priced:
        return
    if charges[-1].model == model.name and time.time() - charges[-1].at < model.cache_seconds:
        return
    sent = services.models.cold_start(model.name, tokens)
    cost = f"This session's cache is probably cold: its next request sends {sent}."
    if not services.options.attended:
        services.emit(Announced(f"{cost} --new starts anew."))
    elif await services.dialogs.ask(cost, ("Continue it", "Start anew"), default="Continue it") == "Start anew":
        await to_the_end(engine.switch_to(engine.store.create()))
        engine.publish_status()
