"""Picks the model for a resumed session, and warns if its cache has probably gone cold."""

import time

from msgspec.structs import replace

from tianshu_tui.base.text import pluralize
from tianshu_tui.base.threads import defer_cancellation
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.entries import ModelChosen
from tianshu_tui.protocol.events import Announced
from tianshu_tui.protocol.interfaces import MENU_SIZE

LARGE_SESSION_TOKENS = 30_000


async def resume_model(engine: EngineState, wanted: ModelChosen | None = None, effort: str | None = None) -> None:
    """A session goes on with its own model unless another is `wanted`."""
    tally = engine.session.tally
    if tally.turns and engine.options.greets:
        what = f"{engine.session.stored.id} ({pluralize(tally.turns, 'turn')}): {tally.title}"
        engine.emit(Announced(f"Continuing session {what}. /clear starts a new one."))
    choice = engine.choice
    if wanted and wanted.model != choice.model:
        choice = wanted
    elif tally.turns and not wanted and not engine.models.is_configured(choice):
        choice = await _replacement(engine, choice)
    if effort:
        choice = replace(choice, effort=engine.models.choose(choice.model, effort).effort)
    engine.choose(choice)
    await _warn_of_cold_cache(engine)


async def _replacement(engine: EngineState, gone: ModelChosen) -> ModelChosen:
    default = engine.models.choose(None)
    if gone.model == default.model:
        return gone
    others = list(dict.fromkeys([default.model, *(model.name for model in engine.models.ready())]))[:MENU_SIZE]
    problem = f"This session used {gone.model}, which is no longer set up."
    if (answer := await engine.dialogs.ask(f"{problem} Go on with:", others, default=default.model)) is None:
        engine.warn(f"{problem} It goes on with {default.model}.")
    return default if answer in (None, default.model) else engine.models.choose(answer)


async def _warn_of_cold_cache(engine: EngineState) -> None:
    session, model = engine.session, engine.model
    tokens, charges = session.conversation.tokens, session.ledger.charges
    if tokens < LARGE_SESSION_TOKENS or not charges or not model.priced:
        return
    if charges[-1].model == model.name and time.time() - charges[-1].at < model.cache_seconds:
        return
    sent = engine.models.describe_cold_start(model.name, tokens)
    cost = f"This session's cache is probably cold: its next request sends up to {sent}."
    if not engine.options.attended:
        engine.emit(Announced(f"{cost} --new starts anew."))
    elif await engine.dialogs.ask(cost, ("Continue it", "Start anew"), default="Continue it") == "Start anew":
        await defer_cancellation(engine.switch_to(engine.store.create()))
        engine.publish_status()
