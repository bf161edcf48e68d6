"""/cost, /debug and /credits: where the money went, why, and how much is left."""

import json
from collections.abc import Sequence
from itertools import groupby

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.base.text import percent, pluralize
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.engine.commands import mcp
from tianshu_tui.engine.commands.command import SlashCommand, fixed_choices, table
from tianshu_tui.engine.state import EngineState
from tianshu_tui.presentation.status_text import hit_rate_tone
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.prompt.cost_by_kind import cost_by_kind
from tianshu_tui.protocol.entries import Reply, TurnEnded, Usage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import Announced
from tianshu_tui.protocol.interfaces import Request
from tianshu_tui.protocol.panels import Tone
from tianshu_tui.providers.models import Models
from tianshu_tui.session.ledger import WARMING, Charge

ROWS_SHOWN = 30
_NOTHING_YET = "No request has been answered in this session yet."
_MARKS: dict[Tone, str] = {"good": "+", "fair": "~", "poor": "!", "plain": " "}


async def _cost(engine: EngineState, _: str) -> None:
    ledger, models = engine.session.ledger, engine.models
    if not ledger.charges:
        return engine.say(_NOTHING_YET)

    def row(label: str, charges: Sequence[Charge]) -> tuple[object, ...]:
        usage = sum((charge.usage for charge in charges), Usage())
        cost = models.spent(sum(charge.cost for charge in charges), charges[-1].model)
        return label, len(charges), usage.input_tokens, usage.cached_tokens, usage.output_tokens, cost

    turns = [(turn, list(charges)) for turn, charges in groupby(ledger.charges, lambda charge: charge.turn)]
    rows = [row(f"Turn {turn}", charges) for turn, charges in turns[-ROWS_SHOWN:]]
    steps = list(enumerate(turns[-1][1], 1))[-ROWS_SHOWN:]
    rows += [row(f"  {charge.purpose} {number}", [charge]) for number, charge in steps]
    header = ("", "Requests", "Input", "Cached", "Output", "Cost")
    estimated = any(charge.usage.estimated for charge in ledger.charges)
    caveat = "\nWhere the provider sent no counts, they are estimates." if estimated else ""
    by_turn = table([header, *rows, row("Session", ledger.charges)], right=range(1, 6)) + caveat
    return engine.say("\n\n".join(filter(None, [by_turn, _by_kind(engine), _warming(ledger.charges, models)])))


def _by_kind(engine: EngineState) -> str:
    costs = cost_by_kind(engine.session.stored.log.records.values(), engine.models)
    rows = [(kind, percent(cost / sum(costs.values())), engine.models.money(cost)) for kind, cost in costs.items()]
    return table([("Spent on, by estimate", "Share", "Cost"), *rows], right=(1, 2)) if rows else ""


def _warming(charges: Sequence[Charge], models: Models) -> str:
    """Warming saved something where the next request came after the cache's own end, and before its new one."""
    requests = [charge for charge in charges if charge.purpose == WARMING]
    if not requests:
        return ""
    saved = last_at = warmed_at = 0.0
    for charge in charges:
        if charge.purpose == WARMING:
            warmed_at = charge.at
        elif charge.purpose in ("step", "summary"):
            if charge.at - warmed_at <= models.cache_seconds(charge.model) < charge.at - last_at:
                tokens, name = charge.usage.cached_tokens, charge.model
                saved += models.listed_cost(name, Usage(tokens, written_tokens=tokens), charge.at)
                saved -= models.listed_cost(name, Usage(tokens, tokens), charge.at)
            last_at = charge.at
    cost = f"{models.money(sum(charge.cost for charge in requests))} in {pluralize(len(requests), 'request')}"
    return f"Keeping the cache warm cost {cost}, and saved {models.money(saved)} of sending the history anew."


async def _debug(engine: EngineState, what: str) -> None:
    reports = {"cache": _debug_cache, "prompt": _debug_prompt, "mcp": mcp.debug}
    if (report := reports.get(what or "cache")) is None:
        raise TianshuError("Write /debug cache, /debug prompt or /debug mcp.")
    report(engine)


def _debug_cache(engine: EngineState) -> None:
    ledger, models = engine.session.ledger, engine.models
    if not ledger.charges:
        return engine.say(_NOTHING_YET)
    rows: list[tuple[object, ...]] = [("", "N", "Input", "Hit", "Cost", "Miss")]
    tones: list[Tone] = [hit_rate_tone(ledger.usage.hit_rate), "plain", "plain"]
    for number, charge in list(enumerate(ledger.charges, 1))[-ROWS_SHOWN:]:
        tones.append(tone := hit_rate_tone(charge.usage.hit_rate))
        miss = charge.miss and ": ".join(filter(None, [charge.miss.cause, charge.miss.detail]))
        note = miss or ("" if charge.purpose == "step" else f"({charge.purpose})")
        usage, cost = charge.usage, models.spent(charge.cost, charge.model)
        rows.append((_MARKS[tone], number, usage.input_tokens, percent(usage.hit_rate), cost, note))
    saved = sum(models.saving(charge.model, charge.usage, charge.at) for charge in ledger.charges)
    headline = f"Hit rate {percent(ledger.usage.hit_rate)} over {pluralize(len(ledger.charges), 'request')}."
    if ledger.cost:
        headline += f" Spent {models.money(ledger.cost)}; the cache saved {models.money(saved)}."
    text = f"{headline}\n\n{table(rows, right=range(1, 5))}\n\nEvery request is in {engine.session.cache_log.path}"
    return engine.emit(Announced(text, "output", tuple(tones)))


def _debug_prompt(engine: EngineState) -> None:
    """Rebuilds the last request from the log, so it works after a restart too."""
    session = engine.session
    entries = [record.entry for record in session.stored.log.branch()]
    answered = [
        index
        for index, entry in enumerate(entries)
        if isinstance(entry, Reply) or (isinstance(entry, TurnEnded) and entry.outcome == "error")
    ]
    then = Conversation()
    for entry in entries[: answered[-1] if answered else 0]:
        then.apply(entry)
    if then.prefix is None or then.choice is None:
        return engine.say(_NOTHING_YET)
    request = Request(then.prefix, then.messages, session.stored.id, then.choice.effort, then.choice.model)
    body, path = engine.models.connection(request.model).encode(request), session.stored.extras / "last-request.json"
    try:
        write_private(path, body)
    except OSError as error:
        raise TianshuError(f"Cannot write {path}: {error.strerror}.") from None
    readable = json.dumps(json.loads(body), indent=1, ensure_ascii=False)
    note = f"That was the last request to {request.model}. Its {len(body):,} bytes are in {path}"
    return engine.quote(f"{readable}\n\n{note}")


async def _credits(engine: EngineState, _: str) -> None:
    from tianshu_tui.remote.account import open_credits

    engine.say(await open_credits(Credentials(engine.paths.home, engine.masker)))
    engine.balance.refresh()


COMMANDS = (
    SlashCommand("cost", "Show the cost by step, turn and kind of content", _cost, at_once=True),
    SlashCommand(
        "debug",
        "Explain cache misses, or show the last request",
        _debug,
        "[cache|prompt|mcp]",
        choices=fixed_choices(cache="each miss and its cause", prompt="the last request", mcp="each MCP server"),
    ),
    SlashCommand("credits", "Show the balance on your server, and open its page", _credits, at_once=True),
)
